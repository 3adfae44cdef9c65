"""A plan as files. Only numbers and words of our own go into them, never text from a resource."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence

import yaml

from trimtab.api.qos.summary import ServingPlan
from trimtab.qos.levels import HOST, QOS_VALUE, Levels, format_schedule
from trimtab.qos.table import ENGINES, Table

_PEERS = ("cpu", "npu", "sw")
_INGRESS_LANES = (0, 1)  # cacheable and not; any traffic may arrive on either
_TEMPLATE_HEADER = """\
# UB Switch template in Trimtab's own format, version 1. No switch loads it: use switch-apply.txt.
# Lanes are served in strict priority, 3 first. It is also a valid `template` of a QoSPolicy's spec.
"""
_TAKE_THE_LARGER = 1
"""How a device fuses its own QoS value with the one that a group was marked with."""
_HOST_MPAM_ID = 20


def job_variables(levels: Levels, roce: bool) -> dict[str, str]:
    """Returns MindSpeed's flags as variables, with no line feed at the end, which `envFrom` would keep."""
    schedule = format_schedule(levels)
    words = ["--aiqos", "--aiqos-mode", "manual", "--aiqos-schedule", schedule, *["--aiqos-enable-roce"] * roce]
    return {"AIQOS_ARGS": " ".join(words), "AIQOS_SCHEDULE": schedule}


def switch_files(table: Table) -> dict[str, str]:
    """Returns the switch commands and the template, which are empty where there is no switch."""
    commands = sorted(set(_commands(table)))
    rows = yaml.safe_dump({"template": [row.dump() for row in table]}, sort_keys=False, default_flow_style=None)
    return {
        "switch-apply.txt": _session(commands),
        "switch-undo.txt": _session([f"undo {command}" for command in commands]),
        "switch-template.yaml": _TEMPLATE_HEADER + rows if table else "",
    }


def _commands(table: Table) -> Iterator[str]:
    for row in table:
        yield from (f"hccs sp peer-type {peer} {row.lane} {row.priority}" for peer in _PEERS)
        for ingress in _INGRESS_LANES:
            yield f"hccs qos remap {row.qos} {ingress} {row.mapped}"
            yield from (f"hccs vl remap peer-type {peer} {row.mapped} {ingress} {row.lane}" for peer in _PEERS)


def _session(commands: Sequence[str]) -> str:
    return "\n".join(["system-view", *commands, "commit", ""]) if commands else ""


def device_settings(levels: Levels | None, serving: Sequence[ServingPlan]) -> dict[str, str]:
    """What the driver of every device must be told. `levels` is None if no training job runs over UB."""
    settings: dict[str, object] = {"format": "Trimtab's own", "formatVersion": 1}
    if levels is not None:
        calls: dict[str, dict[str, object]] = {
            "set_gbl_qos": {"mode": _TAKE_THE_LARGER},
            "set_bw": {"target": 0, "bw_low": 10, "bw_high": 50, "hardlimit": 0},  # keeps the device's own value low
        }
        if HOST in levels:
            calls["set_h2d_qos"] = {"mpamid": _HOST_MPAM_ID, "qos": QOS_VALUE[levels[HOST]], "bitmap": [1, 0, 0, 0]}
        settings["training"] = {"cards": 8, "devicesPerCard": 2, "calls": calls}
    if serving:
        masters = [
            {"master": master, "engine": ENGINES[plan.name].name, "qos": plan.qos}
            for plan in serving
            for master in ENGINES[plan.name].masters
        ]
        settings["serving"] = {"fuseMode": _TAKE_THE_LARGER, "masters": masters}
    return {"device-settings.json": json.dumps(settings, indent=2) + "\n"}


def content_hash(files: Mapping[str, str]) -> str:
    return hashlib.sha256(json.dumps(files, sort_keys=True).encode()).hexdigest()[:12]
