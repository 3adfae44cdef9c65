import json

import numpy as np
import pytest

from tests.engines.support import document, save_counts, save_json

REPLICATED = [[0, 1], [0, 2], [3, 4]]
LOADS = [60, 10, 10, 20, 20]


@pytest.fixture
def score(trimtab, tmp_path):
    def run(content, counts, *options):
        return trimtab(
            "score", save_json(tmp_path / "t.json", content), save_counts(tmp_path / "c.npz", counts), *options
        )

    return run


@pytest.mark.parametrize(
    ("content", "options", "imbalance"),
    [
        (document([REPLICATED]), "", 1.25),  # ranks 0 and 2 both use the first replica
        (document([REPLICATED]), "--split even", 1),
        (document([REPLICATED, [[4, 3], [2, 1], [0, 1]]]), "--split even", 1),  # the second is a draft layer
        (document([[[0], *REPLICATED]]), "", 1),  # a shared-expert device is a fourth sender
        (document([[[0, 0], [1, 2], [3, 4]]]), "", 1.5),
        (document([[[0, 5], [1, 2], [3, 4]]]), "--top-k 4", 1.8),  # the shared expert gets 120 / 4
        ({"physical_to_logical_map": [[0, 1, 2, 3, 4, 0], [0, 1, 0, 2, 3, 4]]}, "--devices 3", 1),  # a dense row first
    ],
)
def test_any_engines_table_gets_its_imbalance(score, content, options, imbalance):
    assert json.loads(score(content, LOADS, "--json", *options.split()).stdout)["imbalance"] == pytest.approx(imbalance)


def test_deepseeks_draft_layer_does_not_shift_the_rows_of_sglangs_table(score):
    counts = np.full((59, 256), 100)
    counts[0, :2] = 12_900
    table = np.tile(np.arange(256), (61, 1))
    table[3, [1, 255]] = 255, 1  # parts the two hot experts of the first MoE layer
    done = score({"physical_to_logical_map": table.tolist()}, counts, "--devices", 2, "--json")
    assert json.loads(done.stdout)["imbalance"] == 1
    assert "draft layer" in done.stderr


def test_the_text_states_the_assumption_and_the_alternatives(score):
    lines = score(document([REPLICATED] * 2), [LOADS, [0] * 5]).stdout.splitlines()
    assert lines[0] == "Imbalance 1.2500 on this traffic, assuming that rank r sends to replica r mod n."
    assert lines[1] == "   1.0000  if replicas share tokens evenly"
    assert lines[-1] == "Worst layers: 0 (1.250)."


@pytest.mark.parametrize(
    ("content", "counts", "options", "message"),
    [
        (document([REPLICATED]), [LOADS, LOADS], "", "has 1 layers, but the hotness has 2"),
        (document([REPLICATED]), [*LOADS, 5], "", "lacks expert 5"),
        (document([REPLICATED]), LOADS[:3], "", "holds expert 4, but the hotness has only 3"),
        (document([REPLICATED]), LOADS, "--devices 4", "is for 3 devices"),
        (document([REPLICATED]), LOADS, "--device-speed 3=50", "has devices 0 to 2"),
        ({"physical_to_logical_map": [[0, 1, 2, 3, 4, 0]]}, LOADS, "", "add --devices"),
    ],
)
def test_a_table_that_does_not_match_the_traffic_is_refused(score, content, counts, options, message):
    done = score(content, counts, *options.split())
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr
