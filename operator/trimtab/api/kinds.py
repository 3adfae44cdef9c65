"""The kinds that Trimtab serves. Tasks, controllers, CRDs and watches all follow from this list."""

from typing import Any

from trimtab.api.analysis.spec import ProfileAnalysis
from trimtab.api.placement.spec import ExpertPlacement
from trimtab.api.qos.spec import QoSPolicy
from trimtab.api.resource import Resource
from trimtab.api.simulation.spec import SimulationRun

# A kind refers only to kinds before it, so this is also the order in which `trimtab run` runs them.
KINDS: dict[str, type[Resource]] = {
    kind.__name__: kind for kind in (ExpertPlacement, QoSPolicy, SimulationRun, ProfileAnalysis)
}


def parse_resource(manifest: dict[str, Any], source: object) -> Resource:
    return KINDS[manifest["kind"]].parse(manifest, source)
