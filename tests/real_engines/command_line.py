"""Trimtab itself, which runs in its own environment as it would in its own container."""

import subprocess

from tests.real_engines.instance import ROOT

BIN = ROOT / ".venv" / "bin"
ENGINE_FLAGS = {"SGLang": "sglang", "VLLM": "vllm", "VLLMAscend": "vllm-ascend"}


def trimtab(*arguments):
    done = subprocess.run([BIN / "trimtab", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def place(instance, folder, *flags):
    """The table that `trimtab place` solves from the instance's dump folder."""
    setup = instance.setup
    shape = "--devices", setup.ranks, "--redundant", setup.ranks * setup.slots - setup.experts
    engine = "--engine", ENGINE_FLAGS[instance.engine]
    trimtab("place", instance.dump, *engine, *shape, "--algorithm=level1", "-o", folder, *flags)
    (file,) = folder.glob("*_global_deployment.*")
    return file.read_bytes()
