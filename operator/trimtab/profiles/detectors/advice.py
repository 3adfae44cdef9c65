"""The parts of the advice that depend on whose devices a job runs on."""

from typing import NamedTuple

from trimtab.profiles.capture import Platform


class PlatformAdvice(NamedTuple):
    check_chip: str
    software: str
    profile_fully: str
    check_links: str


def _advice(monitor: str, software: str, profile_fully: str, link_test: str) -> PlatformAdvice:
    check_chip = f"Check the device's temperature, power cap and ECC errors ({monitor}), and drain or replace it"
    return PlatformAdvice(check_chip, software, profile_fully, f"test the links with {link_test}")


_KINETO = "with the CPU and CUDA activities and record_shapes=True"

ADVICE = {
    Platform.ASCEND: _advice("npu-smi info", "CANN", "at Level1, with the CPU and NPU activities", "hccl_test"),
    Platform.CUDA: _advice("nvidia-smi -q", "CUDA", _KINETO, "nccl-tests"),
    Platform.ROCM: _advice("amd-smi metric", "ROCm", _KINETO, "rccl-tests"),
}
