"""`trimtab check -f`: whether each placement's table will fit its workloads."""

from collections.abc import Sequence
from pathlib import Path

from trimtab.api import labels
from trimtab.api.placement.spec import ExpertPlacement
from trimtab.cli.terminal import print_json, say, warn
from trimtab.common.errors import InputError
from trimtab.controllers.placement.offline import check_manifests
from trimtab.tasks.manifests import read_manifests


def check_files(paths: Sequence[Path], as_json: bool) -> None:
    manifests = read_manifests(paths)
    placements = [each for each in manifests.resources if isinstance(each, ExpertPlacement)]
    if not placements:
        raise InputError("These manifests hold no ExpertPlacement; add its file with -f.")
    results = list(check_manifests(manifests))
    errors = [
        f"{each.workload}, placement {each.placement}: {text}" for each in results for text in each.fit.mismatches
    ]
    warnings = [f"{each.workload}, placement {each.placement}: {text}" for each in results for text in each.fit.unknown]
    warnings += [
        f"Placement {placement.name} is live, so it is checked in the cluster, against its plugins' reports."
        if placement.spec.rollout.strategy == "Live"
        else f"No workload here has the label {labels.PLACEMENT}={placement.name}, so nothing was checked for it."
        for placement in placements
        if not any(each.placement == placement.name for each in results)
    ]
    warn(warnings)
    if as_json:
        checked = [
            {"placement": each.placement, "workload": each.workload, "fits": not each.fit.mismatches}
            for each in results
        ]
        print_json({"valid": not errors, "errors": errors, "warnings": warnings, "workloads": checked})
    else:
        for each in results:
            if not each.fit.mismatches:
                extent = ", as far as can be told" if each.fit.unknown else ""
                say(f"The table of {each.placement} fits {each.workload}{extent}.")
    if errors:
        raise InputError("\n  ".join(["A table would not fit:", *errors]))
