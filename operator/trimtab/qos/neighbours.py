"""Turns the other policies of a fabric into the jobs that a policy is planned beside.

A policy sees the levels that older policies have published, and only the `priorities` of newer ones. So no plan is its
own input, however indirectly, and each is made again at most once for each older one that changes.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from trimtab.api.base import parts
from trimtab.api.network import MAX_OTHER_JOBS
from trimtab.api.qos.spec import Level, NeighbourJob, QoSPolicy, SharedFabric
from trimtab.api.references import Reference, VolumeRef
from trimtab.qos.fabric import name_of

MAX_POLICIES = 3
"""The oldest this many are a policy's neighbours, which bounds the cost of a crowded fabric."""


class OtherPolicy(NamedTuple):
    policy: QoSPolicy
    levels: Mapping[str, str] | None
    """Those that it has published, if it is the older of the two."""


def with_neighbours(policy: QoSPolicy, oldest_first: Iterable[OtherPolicy]) -> tuple[QoSPolicy, list[str]]:
    """Adds the first of the other policies that have a job to `network.jobs`; returns warnings too."""
    spec, shared = policy.spec, policy.spec.network or SharedFabric()
    if not (spec.fabric and spec.training and spec.cluster):
        return policy, []
    jobs, warnings = list(shared.jobs), []
    for count, (other, levels) in enumerate(one for one in oldest_first if one.policy.spec.training):
        if count == MAX_POLICIES or len(jobs) == MAX_OTHER_JOBS:
            warnings.append(
                f"The plan does not see QoSPolicy {name_of(other)} or any newer one of fabric {spec.fabric}: it looks "
                f"at the {MAX_POLICIES} oldest others, and at {MAX_OTHER_JOBS} jobs in all. "
                "Add those that matter to network.jobs."
            )
            break
        if obstacle := _obstacle(policy, other):
            warnings.append(f"The plan does not see QoSPolicy {name_of(other)}, {obstacle}; add it to network.jobs.")
        else:
            jobs.append(_job_of(other, levels, {job.name for job in jobs}))
    if len(jobs) == len(shared.jobs):
        return policy, warnings
    network = shared.model_copy(update={"jobs": jobs})
    return policy.model_copy(update={"spec": spec.model_copy(update={"network": network})}), warnings


class LocalFabrics:
    """The policies of manifest files, whose order stands for their age."""

    def __init__(self, policies: Iterable[QoSPolicy]) -> None:
        self._with_jobs = [policy for policy in policies if policy.spec.training]
        self.levels: dict[tuple[str, str], Mapping[str, str]] = {}
        """Of those that have been planned, by namespace and name."""

    def with_neighbours(self, policy: QoSPolicy) -> tuple[QoSPolicy, list[str]]:
        others = (one for one in self._with_jobs if one is not policy and one.spec.fabric == policy.spec.fabric)
        return with_neighbours(
            policy, (OtherPolicy(one, self.levels.get((one.metadata.namespace, one.name))) for one in others)
        )


def _obstacle(policy: QoSPolicy, other: QoSPolicy) -> str | None:
    assert policy.spec.cluster
    assert other.spec.cluster
    if other.spec.cluster.hardware != policy.spec.cluster.hardware:
        return f"whose hardware is {other.spec.cluster.hardware}"
    elsewhere = other.metadata.namespace != policy.metadata.namespace
    if any(parts(other.spec.training, VolumeRef)) or (elsewhere and any(parts(other.spec.training, Reference))):
        return "whose job is described in files of its own"
    return None


def _job_of(other: QoSPolicy, levels: Mapping[str, str] | None, taken: set[str]) -> NeighbourJob:
    assert other.spec.cluster
    assert other.spec.training
    stem = other.name.replace(".", "-")[:36].rstrip("-")
    names = (stem, *(f"{stem}-{number}" for number in range(2, MAX_OTHER_JOBS + 3)))
    published = {group: Level(level.title()) for group, level in (levels or {}).items()}
    return NeighbourJob(
        name=next(name for name in names if name not in {*taken, "main"}),
        devices=other.spec.cluster.devices,
        training=other.spec.training,
        priorities=published or other.spec.priorities,
        policy=name_of(other),
    )
