"""Reads AIOB profiles: kernel times that AICB measured on a GPU."""

import re
from pathlib import Path
from typing import NamedTuple

from trimtab.common.errors import InputError
from trimtab.common.lines import read_lines

MAX_FILE_BYTES = 1 << 20


class AiobProfile(NamedTuple):
    """Mean seconds of one forward pass, or of one optimizer step. 0 stands for a part that was not profiled."""

    attention: float = 0
    mlp: float = 0
    embedding: float = 0
    output: float = 0
    optimizer: float = 0


def read_profile(path: Path) -> AiobProfile:
    means = _section_means(path)

    def total(pattern: str) -> float:
        return sum(seconds for name, seconds in means.items() if re.fullmatch(pattern, name))

    if not (total("atten.*") and total("mlp.*|moe.*")):
        raise InputError(f"{path} has no time_gpu_avg for an atten* and an mlp* section; give an AIOB profile.")
    return AiobProfile(
        attention=total("layernorm|atten.*"),
        mlp=total("layernorm2|mlp.*|moe.*"),
        embedding=total("emb"),
        output=total("layernorm_post|logit_time"),
        optimizer=total("param_time"),
    )


def _section_means(path: Path) -> dict[str, float]:
    means: dict[str, float] = {}
    section, opened = "", 0
    for number, line in read_lines(path, MAX_FILE_BYTES):
        key, colon, value = (word.strip() for word in line.lower().replace("\uff1a", ":").partition(":"))
        if colon and not value and not key.startswith("time_gpu"):
            _require_mean(means, section, opened, path)
            section, opened = key, number
        elif key == "time_gpu_avg":
            if not section or not re.fullmatch(r"[0-9]{1,12}(\.[0-9]*)?", value):
                raise InputError(f"{path}, line {number}: time_gpu_avg must be microseconds, inside a section.")
            means[section] = float(value) * 1e-6
    _require_mean(means, section, opened, path)
    return means


def _require_mean(means: dict[str, float], section: str, line: int, path: Path) -> None:
    if section and section not in means:
        raise InputError(f"{path}, line {line}: section {section!r:.40} has no time_gpu_avg; copy the file again.")
