"""The flags of examples/live, through the engines' own parsers."""

import pytest
import yaml

from tests.real_engines.command_line import ENGINE_FLAGS
from tests.real_engines.instance import ROOT


def example(name):
    placement, deployment = yaml.safe_load_all((ROOT / "examples" / "live" / f"{name}.yaml").read_text())
    return placement["spec"], deployment["spec"]["template"]["spec"]["containers"][0]["args"]


@pytest.mark.only("sglang")
def test_sglang_takes_its_examples_flags(start):
    def parse(rank, arguments):
        import argparse

        from sglang.srt.server_args import ServerArgs

        ServerArgs.add_cli_args(parser := argparse.ArgumentParser(allow_abbrev=False))
        parsed, unknown = parser.parse_known_args(arguments)
        return unknown, parsed.enable_eplb, parsed.ep_size, parsed.ep_num_redundant_experts

    spec, arguments = example("sglang")
    (parsed,) = start(ranks=1, slots=16).call(parse, arguments)
    assert parsed == ([], True, spec["topology"]["devices"], spec["redundantExperts"])


@pytest.mark.only("vllm-sync", "ascend-stair")
def test_vllm_takes_its_examples_flags(start, variant):
    def parse(rank, arguments):
        from vllm.engine.arg_utils import EngineArgs
        from vllm.utils.argparse_utils import FlexibleArgumentParser

        parser = EngineArgs.add_cli_args(FlexibleArgumentParser())
        parser.add_argument("model_tag")
        parsed = parser.parse_args(arguments)
        devices, config = parsed.tensor_parallel_size * parsed.data_parallel_size, parsed.eplb_config
        return parsed.enable_expert_parallel, parsed.enable_eplb, devices, config.num_redundant_experts

    spec, arguments = example(ENGINE_FLAGS[variant.engine])
    (parsed,) = start(ranks=1, slots=16).call(parse, arguments)
    assert parsed == (True, True, spec["topology"]["devices"], spec["redundantExperts"])
