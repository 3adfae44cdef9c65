"""Reads text, JSON and YAML as people really save them. Every reader of users' files starts here."""

import io
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import yaml

from trimtab.common import yaml_check
from trimtab.common.errors import InputError

MAX_FILE_BYTES = 1 << 30
MAX_JSON_COLLECTIONS = 5_000_000  # each takes over 60 bytes of memory, for as little as three in the file
_BLOCK_BYTES = 1 << 20


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    too_large = InputError(f"{path} is larger than the limit of {limit >> 20} MiB; give a smaller file.")
    try:
        with path.open("rb") as file:
            if path.stat().st_size > limit:
                raise too_large
            if path.is_file():
                return file.read()
            piped = bytearray()
            while block := file.read(_BLOCK_BYTES):
                piped += block
                if len(piped) > limit:
                    raise too_large
            return bytes(piped)
    except OSError as error:
        raise unreadable(path, error) from error


def read_at(path: Path, offset: int, size: int) -> bytes:
    """Up to `size` bytes from `offset`, which counts from the end if it is negative."""
    try:
        with path.open("rb") as file:
            file.seek(offset if offset >= 0 else max(0, os.fstat(file.fileno()).st_size + offset))
            return file.read(size)
    except OSError as error:
        raise unreadable(path, error) from error


def unreadable(path: Path, error: OSError) -> InputError:
    fix = (
        "run as its owner (in a Job: set spec.job.runAsUser)"
        if isinstance(error, PermissionError)
        else "check the path"
    )
    return InputError(f"Cannot read {path}: {error.strerror or error}; {fix}.")


def encoding_of(head: bytes) -> str:
    """The Unicode encoding that a file's first four bytes show; plain `utf-8` if there is no byte-order mark."""
    return json.detect_encoding(head)


def open_text(file: IO[bytes], errors: str = "strict") -> IO[str]:
    """A seekable file as a stream of text, with plain line feeds and no byte-order mark."""
    encoding = encoding_of(file.read(4))
    file.seek(0)
    return io.TextIOWrapper(file, encoding, errors)


def decode(raw: bytes, source: object) -> str:
    """Text with plain line feeds, from Unicode or from GBK, which Chinese spreadsheets save."""
    for encoding in (encoding_of(raw), "gb18030"):
        with suppress(UnicodeDecodeError):
            return io.TextIOWrapper(io.BytesIO(raw), encoding).read()
    raise InputError(f"{source} is not text in UTF-8, UTF-16 or GBK; save it as UTF-8.")


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    return decode(read_bytes(path, limit), path)


def parse_json(text: str, source: object) -> Any:
    if text.count("[") + text.count("{") > MAX_JSON_COLLECTIONS:
        raise InputError(
            f"{source} holds over {MAX_JSON_COLLECTIONS:,} lists and objects, which is the limit; give a smaller file."
        )
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{source} is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}. "
            "Mend it there, or copy the file again if it was cut off."
        ) from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{source} is nested too deeply or holds an endless number; check the file.") from error


def read_json(path: Path, limit: int = MAX_FILE_BYTES) -> Any:
    return parse_json(read_text(path, limit), path)


def parse_yaml(text: str, source: object) -> list[Any]:
    """The documents of a YAML stream, less the empty ones."""
    try:
        yaml_check.check_yaml(text, source)
        return [document for document in yaml.load_all(text, yaml.CSafeLoader) if document is not None]
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, OverflowError) as error:  # as from `!!bool maybe`
        problem = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise InputError(f"{source} is not valid YAML: {problem:.300}; mend it there.") from error


def read_yaml(path: Path) -> list[Any]:
    return parse_yaml(read_text(path, yaml_check.MAX_BYTES), path)


def refuse_newer(document: object, newest: int, source: object, key: str = "formatVersion") -> None:
    """Refuses a version above `newest`, so that what a later release wrote is never taken for damage."""
    version = document.get(key) if isinstance(document, dict) else None
    if isinstance(version, int) and version > newest:
        raise InputError(f"{source} has {key} {version!r:.20}, and this release reads up to {newest}; upgrade Trimtab.")
