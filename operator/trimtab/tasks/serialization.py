"""How a task travels to a Job, and its result back through the Job's log, so that a Job needs no API access."""

import base64
import gzip
import hashlib
import json
import zlib
from pathlib import Path
from typing import Any

from trimtab.api.config_map import MAX_BYTES
from trimtab.api.kinds import parse_resource
from trimtab.api.resource import Resource, Summary
from trimtab.common.errors import InputError, TrimtabError
from trimtab.common.reading import refuse_newer
from trimtab.tasks.task import Inputs, Result

FORMAT_VERSION = 1
TASK_VARIABLE = "TRIMTAB_TASK"
MOUNTS = Path("/inputs")

_LINE, _END = "trimtab-result ", "trimtab-result-sha256 "
_GZIP_FORMAT = 16 + zlib.MAX_WBITS
_MAX_LOG_BYTES = 6 << 20  # well below the 10 MiB at which a kubelet rotates a log
_MAX_JSON_BYTES = 16 << 20
_MAX_UNPACKED_BYTES = 256 << 20  # of all files, which the operator holds in memory


class DamagedLogError(Exception):
    """A log holds no message with a right checksum, or one that no Job would write."""


def config_map_mount(root: Path, name: str) -> Path:
    return root / "configmap" / name


def claim_mount(root: Path, name: str) -> Path:
    return root / "claim" / name


def previous_mount(root: Path) -> Path:
    return root / "previous"


def shards_mount(root: Path) -> Path:
    """Holds a file for each shard, named by its index."""
    return root / "shards"


def encode_task(resource: Resource, previous: Summary | None) -> str:
    """In base64, because the kubelet would expand any `$(NAME)` in a user's text."""
    manifest = {"kind": resource.kind, "metadata": {"name": resource.name}, "spec": resource.spec.dump()}
    return _encode({"resource": manifest, "previous": previous and previous.dump()})


def decode_task(text: str, root: Path) -> tuple[Resource, Inputs]:
    try:
        task = _decode(text)
    except DamagedLogError as error:
        raise TrimtabError(f"{TASK_VARIABLE} is not a task; only the operator starts `trimtab job`.") from error
    resource = parse_resource(task["resource"], "The Job's task")
    previous = None
    if task["previous"]:
        files = {file.name: file.read_bytes() for file in previous_mount(root).iterdir() if file.is_file()}
        previous = Result(resource.summary_type.from_stored(task["previous"]), files)
    config_maps = {name: config_map_mount(root, name) for name in resource.config_map_names()}
    claims = {name: claim_mount(root, name) for name in resource.claim_names()}
    shards = None
    if shards_mount(root).is_dir():
        shards = [gzip.decompress((shards_mount(root) / str(index)).read_bytes()) for index in range(resource.shards)]
    return resource, Inputs(config_maps, claims, previous=previous, shards=shards)


def encode_result(result: Result[Summary]) -> str:
    return _for_log(_within_log_limit(result))


def encode_shard(shard: bytes) -> str:
    return _for_log({"shard": _pack(shard)})


def encode_error(error: InputError) -> str:
    return _for_log({"error": str(error)})


def decode_result(log: str, summary_type: type[Summary]) -> Result[Summary]:
    message = _from_log(log)
    files, room = {}, _MAX_UNPACKED_BYTES
    for name, text in message["files"].items():
        files[name] = _unpack(text, room)
        room -= len(files[name])
    summary = summary_type.from_stored(message["summary"])
    return Result(summary, files, tuple(message["warnings"]), tuple(message["leftOut"]))


def decode_shard(log: str) -> bytes:
    """Still gzipped, as the file that the last Job reads it from."""
    return base64.b64decode(_from_log(log)["shard"])


def _for_log(message: dict[str, Any]) -> str:
    text = _encode(message)
    lines = [_LINE + text[start : start + 4000] for start in range(0, len(text), 4000)]
    return "\n".join([*lines, _END + hashlib.sha256(text.encode()).hexdigest()])


def _from_log(log: str) -> Any:
    """The message in a log, whatever else is in it. Raises the Job's InputError if that is what it holds."""
    lines = log.splitlines()
    text = "".join(line.removeprefix(_LINE) for line in lines if line.startswith(_LINE))
    if _END + hashlib.sha256(text.encode()).hexdigest() not in lines:
        raise DamagedLogError
    message = _decode(text)
    if "error" in message:
        raise InputError(message["error"])
    return message


def _within_log_limit(result: Result[Summary]) -> dict[str, Any]:
    packed = {name: _pack(content) for name, content in result.files.items()}
    files, room, memory = {}, _MAX_LOG_BYTES, _MAX_UNPACKED_BYTES
    for name, text in sorted(packed.items(), key=lambda item: len(item[1])):
        if len(text) <= min(room, MAX_BYTES * 4 / 3) and len(result.files[name]) <= memory:
            files[name] = text
            room -= len(text)
            memory -= len(result.files[name])
    left_out = sorted(packed.keys() - files.keys())
    return {"summary": result.summary.dump(), "files": files, "warnings": result.warnings, "leftOut": left_out}


def _pack(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, 6, mtime=0)).decode()


def _unpack(text: str, limit: int) -> bytes:
    inflater = zlib.decompressobj(_GZIP_FORMAT)
    try:
        content = inflater.decompress(base64.b64decode(text), limit + 1)
    except (ValueError, zlib.error) as error:
        raise DamagedLogError from error
    if len(content) > limit or not inflater.eof:
        raise DamagedLogError
    return content


def _encode(document: dict[str, Any]) -> str:
    return _pack(json.dumps({"formatVersion": FORMAT_VERSION} | document).encode())


def _decode(text: str) -> Any:
    try:
        document = json.loads(_unpack(text, _MAX_JSON_BYTES))
    except (ValueError, RecursionError) as error:
        raise DamagedLogError from error
    refuse_newer(document, FORMAT_VERSION, "A Job's task or result")
    return document
