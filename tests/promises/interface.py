"""Every public name, as lines of text. `python -m tests.promises.interface` adds the new ones to interface.txt."""

import hashlib
import inspect
import json
import tempfile
from functools import partial
from pathlib import Path

import click
import yaml
from click.testing import CliRunner
from prometheus_client import REGISTRY

import trimtab
from tests.hotness.builders import Mindie, traffic
from trimtab.api import labels
from trimtab.api.codegen import crd
from trimtab.api.kinds import KINDS, parse_resource
from trimtab.cli.main import main
from trimtab.controllers.runtime import metrics
from trimtab.controllers.runtime.controller import controller_of
from trimtab.hotness.collector.sidecar import Collector
from trimtab.kube.conditions import Reason
from trimtab.kube.ownership import Key

ROOT = Path(__file__).parents[2]
SNAPSHOT = Path(__file__).with_name("interface.txt")

_TERMS = ("type", "default", "required", "pattern", "minimum", "maximum", "maxLength", "minItems", "maxItems")
_DUMP = "{root}/tests/data/dumps/mindie-raw"
_TABLE = "{scratch}/place/decode_global_deployment.json"
# In an order in which each finds its input. `{out}` is a folder of its own.
_RUNS = {
    "hotness show": f"hotness show {_DUMP}",
    "place": f"place {_DUMP} --devices 4 --redundant 4 --algorithm level1 --advise -o {{out}}",
    "elb": f"elb -icp {_DUMP} -dt a2 -nn 4 -nre 4 -al 1 --phase decode -o {{out}}",
    "backtest": f"backtest {_DUMP} --devices 4 --redundant 4 --every 3 --previous {_TABLE} -o {{out}}",
    "score": f"score {_TABLE} {_DUMP}",
    "check": f"check {_TABLE}",
    "check -f": "check -f {root}/examples/serving/placement.yaml -f {root}/examples/serving/deployment.yaml",
    "qos": "qos --schedule tp:high -o {out}",
    "simulate": "simulate -w {root}/examples/simai/workload.txt -g 64 -v 1 -o {out}",
    "simulate --flows": "simulate -g 16 --flows {root}/examples/simai/incast.txt -v 1 -o {out}",
    "collective": "collective all-reduce --hardware h100 --ranks 16 --bytes 1M",
    "diagnose": "diagnose {scratch}/traces -o {out}",
    "diagnose --baseline": "diagnose {scratch}/traces --baseline {scratch}/traces --compare 4 5 -o {out}",
    "run": "run -f {root}/examples/simulation/gpt-175b.yaml -o {out}",
}


def current():
    with tempfile.TemporaryDirectory() as scratch:
        parts = (_resources(), _commands(main, "trimtab"), _results(scratch), _metrics(scratch), _chart(), _constants())
        return {line for part in parts for line in part}


def promised():
    return set(SNAPSHOT.read_text().splitlines())


def _resources():
    for name, kind in KINDS.items():
        definition = crd.definition(kind)["spec"]
        yield f"kind {name} {json.dumps(definition['names'])}"
        yield from _fields(f"field {name}", crd.root_schema(kind))


def _fields(path, schema):
    """What narrows a field stands on its one line, so that adding such a thing shows as a loss."""
    terms = [f"{term}={json.dumps(schema[term])}" for term in _TERMS if term in schema]
    if "properties" in schema:  # its default is that of its fields, which may grow
        terms = [term for term in terms if not term.startswith("default=")]
    if rules := [rule["rule"] for rule in schema.get("x-kubernetes-validations", [])]:
        terms.append(f"rules={hashlib.sha256(repr(rules).encode()).hexdigest()[:8]}")
    yield " ".join([path, *terms])
    yield from (f"{path} may be {value}" for value in schema.get("enum", []))
    for name, part in schema.get("properties", {}).items():
        yield from _fields(f"{path}.{name}", part)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            yield from _fields(f"{path}[]", schema[key])


def _commands(command, path):
    needed = [each.opts[0] for each in command.params if each.required]
    yield " ".join(["command", path, *needed])
    for option in (each for each in command.params if isinstance(each, click.Option)):
        default = option.to_info_dict()["default"]
        terms = "" if default is None else f" default={default}"
        yield from (f"flag {path} {name}{terms}" for name in option.opts + option.secondary_opts)
        choices = getattr(option.type, "choices", None) or getattr(option.type, "enum", ())
        yield from (f"flag {path} {option.opts[0]} may be {choice}" for choice in choices)
    if isinstance(command, click.Group):
        for name in command.list_commands(click.Context(command)):
            yield from _commands(command.get_command(None, name), f"{path} {name}")


def _results(scratch):
    CliRunner().invoke(main, ["profiles", "generate", "-o", f"{scratch}/traces"])
    for name, line in _RUNS.items():
        out = Path(scratch, name)
        words = [word.format(root=ROOT, scratch=scratch, out=out) for word in line.split()]
        done = CliRunner().invoke(main, [*words, "--json"], catch_exceptions=False)
        yield from _keys(f"json {name} ", json.loads(done.stdout))
        yield from (f"file {name} {file.name}" for file in out.glob("*"))


def _keys(path, value):
    if isinstance(value, dict):
        for key, part in value.items():
            yield from _keys(f"{path}.{key}", part)
    elif isinstance(value, list) and value:
        for item in value:
            yield from _keys(f"{path}[]", item)
    else:
        yield f"{path} {'number' if type(value) in (int, float) else type(value).__name__}"


def _metrics(scratch):
    stored = json.loads((ROOT / "tests/data/stored/v1/cluster.json").read_text())["resources"]
    for resource in (parse_resource(each, "sample") for each in stored):
        controller = controller_of(type(resource))
        metrics.RESOURCE_GAUGES.update(controller.gauges)
        metrics.remember(Key.of(resource), resource.status, partial(controller.samples, resource.status, {}))
    metrics.count_reconcile("QoSPolicy", "retrying", 0)
    metrics.count_task("QoSPolicy", 0)
    metrics.count_failure("QoSPolicy", Reason.INVALID_INPUT)
    Mindie(Path(scratch, "dump")).serve(traffic(3))
    collector = Collector(Path(scratch, "dump"), None, None, None)
    collector.poll()
    families = [*REGISTRY.collect(), *collector.collect()]
    collector.close()
    yield from (f"metric {name} gauge" for name in metrics.RESOURCE_GAUGES)
    for family in (each for each in families if each.name.startswith("trimtab")):
        yield f"metric {family.name} {family.type}"
        yield from (f"metric {family.name} label {label}" for sample in family.samples for label in sample.labels)


def _chart():
    def leaves(path, value):
        if isinstance(value, dict) and value:
            return [line for key, part in value.items() for line in leaves(f"{path}.{key}", part)]
        return [f"{path} default={json.dumps(value)}"]

    return leaves("value ", yaml.safe_load((ROOT / "charts/trimtab/values.yaml").read_text()))


def _constants():
    yield from (f"label {value}" for name, value in vars(labels).items() if name.isupper() and "/" in value)
    yield from (f"reason {reason}" for reason in Reason)
    for name in trimtab.__all__:
        yield f"python trimtab.{name}({', '.join(inspect.signature(getattr(trimtab, name)).parameters)})"


if __name__ == "__main__":
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(promised() | current())))
