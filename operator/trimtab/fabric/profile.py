"""Reads a hardware profile."""

from pathlib import Path

from trimtab.api.hardware_profile import FORMAT_VERSION, HardwareProfile
from trimtab.common.errors import InputError
from trimtab.common.reading import read_json, refuse_newer

MAX_FILE_BYTES = 1 << 20


def read_profile(path: Path, hardware: str) -> HardwareProfile:
    document = read_json(path, MAX_FILE_BYTES)
    if not isinstance(document, dict) or "formatVersion" not in document:
        raise InputError(f"{path} is not a hardware profile; make one with `trimtab calibrate`.")
    refuse_newer(document, FORMAT_VERSION, path)
    profile = HardwareProfile.parse(document, path)
    if profile.hardware != hardware:
        raise InputError(f"{path} was fitted for {profile.hardware}, not {hardware}; name the same hardware.")
    return profile
