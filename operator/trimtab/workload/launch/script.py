"""Reads a Megatron or MindSpeed launch script as the `training` field."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from trimtab.api.training import Training
from trimtab.common.errors import InputError
from trimtab.common.reading import read_text
from trimtab.workload.launch.flags import CommandFlags
from trimtab.workload.launch.megatron import Fields, training_fields
from trimtab.workload.launch.shell import ShellScript
from trimtab.workload.launch.words import UNKNOWN

MAX_FILE_BYTES = 1 << 20
_TELLING_FLAGS = re.compile(
    r"--(num.layers|hidden.size|seq.length|(micro|global).batch.size|\w+.model.parallel.size)\b"
)
_CHOSEN_IN_TRAINING = ("draft_layers", "nodes_per_token")
"""What a script still says of a model that is given as a preset or a config.json."""


class ScriptSettings(NamedTuple):
    path: Path
    fields: Fields
    """Of `Training`. None stands for a value that the script does not give."""
    devices: int | None
    """Nodes times processes on each, if the script says both."""
    warnings: tuple[str, ...]


def read_script(path: Path, more_flags: Sequence[str] = (), layers: int | None = None) -> ScriptSettings:
    """`layers` are the model's, if they are known from elsewhere."""
    script = ShellScript(read_text(path, MAX_FILE_BYTES), path).run()
    launches = [words for words in script.commands if _TELLING_FLAGS.search(" ".join(words))]
    if not launches:
        raise InputError(
            f"{path} runs no command with flags such as --num-layers; give a Megatron or MindSpeed launch script."
        )
    launches = [words for words in launches if words[0] not in ("echo", "printf", *script.functions)] or launches
    warnings = script.warnings
    if len(launches) > 1:
        warnings.append(f"It launches {len(launches)} jobs, of which the last is simulated.")
    flags = CommandFlags(_arguments([*launches[-1], *more_flags]), path)
    fields, devices = training_fields(flags, layers, warnings.append), _devices(flags)
    if unknown := flags.not_modelled():
        warnings.append(f"These flags are not modelled, and may change the time or the memory: {', '.join(unknown)}.")
    if unseen := flags.before_unknown_words():
        warnings.append(
            f"Only running it would tell the words after {', '.join(unseen)}; any flags there are not seen."
        )
    return ScriptSettings(path, fields, devices, tuple(f"{path.name}: {warning}" for warning in warnings))


def _arguments(words: Sequence[str]) -> Iterator[str]:
    """Opens a word that holds a command, or a flag and its value, and drops quotes left for `bash -c` or `eval`."""
    for word in words:
        if re.search(r"\s--|^--\S+\s", word):
            yield from (one.strip("'\"") for one in word.split() if one != "\\")
        else:
            yield word.strip("'\"")


def _devices(flags: CommandFlags) -> int | None:
    nodes, each = ((flags.values(name) or [UNKNOWN])[0] for name in ("nnodes", "nproc-per-node"))
    nodes = nodes if flags.has("nnodes") else "1"
    return int(nodes) * int(each) or None if all(re.fullmatch(r"[0-9]{1,7}", one) for one in (nodes, each)) else None


def with_script(training: Training, script: ScriptSettings, layers: int | None) -> Training:
    """The script's settings under the fields that stand beside it. `layers` are the model's, if those describe one."""
    given = training.model_dump(
        by_alias=False, exclude_none=True, exclude_unset=True, exclude_defaults=_is_filled_in(training)
    )
    given.pop("script", None)
    fields = dict(script.fields)
    if training.model.preset or training.model.config:
        fields["model"] = {name: fields["model"].get(name) for name in _CHOSEN_IN_TRAINING}
    if "recompute" in given:
        fields |= {"recompute_modules": None, "recompute_layers": None}
    relaid = {"pp", "virtual_stages", "schedule"} & given.get("parallelism", {}).keys()
    resized = (layers or training.model.layers) not in (None, script.fields["model"]["layers"])
    if fields["parallelism"].get("stage_layers") and (relaid or resized):
        fields["parallelism"] = fields["parallelism"] | {"stage_layers": None, "uneven_stages": True}
    merged = _merged(fields, given)
    if not training.model.is_described and not {"layers", "hidden", "heads"} <= merged["model"].keys():
        raise InputError(
            f"{script.path} lacks --num-layers, --hidden-size or --num-attention-heads; add them, or give the model "
            "beside the script."
        )
    return Training.parse(merged, script.path)


def _is_filled_in(training: Training) -> bool:
    """Whether every field that has a default is present, as when the spec has been through an API server."""
    parts = (training, training.batch, training.parallelism)
    return all(value is None or name in part.model_fields_set for part in parts for name, value in part)


def _merged(under: Fields, over: Fields) -> Fields:
    merged: dict[str, Any] = {name: value for name, value in (under | over).items() if value is not None}
    for name, value in merged.items():
        if isinstance(value, dict):
            merged[name] = _merged(under.get(name) or {}, over.get(name) or {})
    return merged
