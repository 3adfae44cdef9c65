import subprocess
import sys

FILES = {
    "constants": "STEP = 1",
    "callee": "from sample.constants import STEP\n@kernel\ndef step(): return STEP",
    "caller": "from sample import (\n    callee,\n)\n@kernel\ndef twice(): return 2 * callee.step()",
}
REPORT = "from sample.caller import twice; print(twice(), len(twice.stats.cache_hits))"


def test_a_cached_kernel_is_used_until_a_module_that_it_depends_on_changes(tmp_path):
    def write(name, source):
        (tmp_path / "sample" / f"{name}.py").write_text(f"from trimtab.common.compiled import kernel\n{source}\n")

    def result_and_hits():
        return subprocess.check_output([sys.executable, "-B", "-c", REPORT], cwd=tmp_path, text=True).split()

    (tmp_path / "sample").mkdir()
    for name, source in FILES.items():
        write(name, source)
    assert result_and_hits() == ["2", "0"]
    write("unrelated", "STEP = 3")
    assert result_and_hits() == ["2", "1"]
    write("constants", "STEP = 5")
    assert result_and_hits() == ["10", "0"]
