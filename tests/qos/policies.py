"""Policies that state only what a test varies."""

from trimtab.api.qos.spec import QoSPolicy
from trimtab.tasks import qos
from trimtab.tasks.task import Inputs

MODEL = {"layers": 4, "hidden": 4096, "heads": 32, "vocab": 32000, "gatedMLP": True}


def manifest(name="job", kind="QoSPolicy", **spec):
    return {"apiVersion": "trimtab.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def render(**spec):
    return qos.run(QoSPolicy.parse(manifest(**spec), "The policy"), Inputs())


def job(devices=32, cluster=None, model=None, **training):
    """The `cluster` and `training` of a small job whose traffic collides."""
    defaults = {"parallelism": {"tp": 4, "pp": 2}, "overlap": ["DP"], "swap": ["Activations"], "sequenceLength": 8192}
    return {
        "cluster": {"hardware": "a3", "devices": devices} | (cluster or {}),
        "training": {"model": MODEL | (model or {})} | defaults | training,
    }


def template(*rows):
    """From rows of qos, mappedQos, lane and priority."""
    return [dict(zip(("qos", "mappedQos", "lane", "priority"), row, strict=True)) for row in rows]
