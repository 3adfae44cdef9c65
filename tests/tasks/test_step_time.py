import json

import numpy as np
import pytest

from trimtab.engines.mindie import MindIE
from trimtab.engines.table import Table

SKEWED = np.where(np.arange(16) < 4, 5000, 1000)  # the default layout has all hot experts on device 0
CONFIG = {
    "model_type": "qwen3_moe",
    "num_hidden_layers": 2,
    "hidden_size": 4096,
    "num_attention_heads": 32,
    "num_experts": 16,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 4096,
    "intermediate_size": 4096,
    "vocab_size": 1000,
}


@pytest.fixture
def place(trimtab, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    (tmp_path / "old.json").write_bytes(MindIE().format.encode(Table(np.array([np.arange(16).reshape(4, 4)] * 2))))

    def place(*options, popularity=SKEWED, model=True):
        np.savez(tmp_path / "traffic.npz", counts=np.tile(popularity, (2, 2, 1)))
        known = ["--model", tmp_path / "config.json"] if model else []
        common = ["--devices", 4, "--algorithm", "level1", "-o", tmp_path, "--json"]
        return trimtab("place", tmp_path / "traffic.npz", *common, *known, *options)

    return place


def serving(batch):
    return "--serving", f"{{decode: {{batch: {batch}, contextLength: 128}}}}"


def test_a_gain_is_given_in_step_time_and_tokens_a_second(place):
    gain = json.loads(place(*serving(2048)).stdout)["serving"]
    assert gain["gainPercent"] > 10
    assert gain["tokensPerSecondPerDevice"] == pytest.approx(2048 / gain["after"]["seconds"], rel=1e-5)
    assert "uncalibrated" in gain["basis"]
    assert "serving" not in json.loads(place().stdout)


def test_a_restart_is_held_back_unless_it_pays_in_time(place, tmp_path):
    def kept_because(batch, most, popularity=SKEWED):
        options = "--previous", tmp_path / "old.json", "--max-payback", most
        return json.loads(place(*serving(batch), *options, popularity=popularity).stdout).get("keptBecause")

    assert kept_because(2048, "2h") is None
    assert "to make up for a restart, and --max-payback is 1m" in kept_because(2048, "1m")
    assert "would never pay" in kept_because(16, "100h", SKEWED + 10_000)


def test_a_slow_device_counts_in_step_time(place):
    gain = json.loads(place(*serving(2048), "--device-speed", "0=25", "--redundant", 8, popularity=SKEWED[::-1]).stdout)
    assert gain["serving"]["gainPercent"] > 0


def test_advice_buys_slots_only_where_steps_get_shorter(place):
    small, large = (
        json.loads(place(*serving(batch), "--advise", popularity=[8000] + [600] * 15).stdout)["advice"]
        for batch in (16, 4096)
    )
    assert small["recommended"] == 0 < large["recommended"]
    assert small["options"][0]["imbalance"] > 1.5


def test_what_the_config_says_beyond_the_model_is_named_beside_step_times(place, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(CONFIG | {"linear_num_key_heads": 16}))
    assert "linear_num_key_heads are not modelled" in place(*serving(16)).stderr


def test_without_a_model_the_settings_are_named_as_ignored(place):
    assert "--max-payback is ignored, as step times need --model" in place("--max-payback", "1h", model=False).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--serving", "{decode"), "not YAML"),
        (("--serving", "{batch: 3}"), "batch"),
        (("--max-payback", "soon"), "ayback"),
    ],
)
def test_bad_settings_are_refused(place, options, message):
    done = place(*options)
    assert done.exit_code
    assert message in done.stderr
