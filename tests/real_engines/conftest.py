from dataclasses import replace
from typing import NamedTuple

import pytest

from tests.real_engines.balancers import Setup
from tests.real_engines.instance import Instance, Launcher


class Variant(NamedTuple):
    engine: str
    version: str
    launcher: tuple
    setup: Setup


VARIANTS = {
    "sglang": Variant("SGLang", "1.0.1", ("sglang",), Setup(dense_rows=2)),
    "sglang-chunked": Variant("SGLang", "1.0.1", ("sglang",), Setup(dense_rows=2, stepwise=True)),
    "vllm-sync": Variant("VLLM", "0.36.0", ("vllm",), Setup()),
    "vllm-async": Variant("VLLM", "0.36.0", ("vllm",), Setup(stepwise=True)),
    "vllm-0.30-sync": Variant("VLLM", "0.30.0", ("vllm", "vllm-0.30"), Setup()),
    "vllm-0.30-async": Variant("VLLM", "0.30.0", ("vllm", "vllm-0.30"), Setup(stepwise=True, interval=16)),
    "ascend-stair": Variant("VLLMAscend", "0.35.0rc1", ("vllm_ascend", "vllm-ascend"), Setup(stepwise=True)),
    "ascend-default": Variant(
        "VLLMAscend", "0.35.0rc1", ("vllm_ascend", "vllm-ascend"), Setup(stepwise=True, options={"policy": "default"})
    ),
}


@pytest.fixture(scope="session")
def launcher():
    started = {}

    def launcher(*arguments):
        if arguments not in started:
            started[arguments] = Launcher(*arguments)
        return started[arguments]

    yield launcher
    for each in started.values():
        each.close()


@pytest.fixture
def variant(request):
    return VARIANTS[request.param]


@pytest.fixture
def start(variant, launcher, tmp_path):
    """Starts an instance. Keywords are fields of `Setup`, or arguments of `Instance`."""
    instances = []

    def start(**keywords):
        fields = {name: keywords.pop(name) for name in Setup.__dataclass_fields__ if name in keywords}
        setup = replace(variant.setup, **fields)
        instances.append(Instance(launcher(*variant.launcher), tmp_path, variant.engine, setup, **keywords))
        return instances[-1]

    yield start
    for instance in instances:
        instance.close()


def pytest_generate_tests(metafunc):
    """A test runs on every variant, or on those of its `only` mark."""
    if "variant" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("only")
        metafunc.parametrize("variant", only.args if only else list(VARIANTS), indirect=True)
