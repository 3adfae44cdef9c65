import ast
from collections import Counter
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "operator" / "trimtab"


def test_each_class_name_is_used_once():
    nodes = (node for file in SOURCE.rglob("*.py") for node in ast.parse(file.read_text()).body)
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, times in names.items() if times > 1] == []
