"""What the policies of each fabric know of one another, kept in memory so that a pass need not list them all."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from trimtab.api.qos.spec import QoSPolicy
from trimtab.api.qos.table import Row
from trimtab.common.errors import InputError
from trimtab.controllers.runtime.settings import Settings
from trimtab.kube.conditions import Reason
from trimtab.kube.ownership import Key
from trimtab.qos.fabric import Claim, name_of, refusals
from trimtab.qos.neighbours import MAX_POLICIES, OtherPolicy
from trimtab.qos.table import clashes, table_of

Rows = tuple[Row, ...]


class Member(NamedTuple):
    """One policy on one fabric: the one that its spec names, or that its last result did."""

    age: tuple[datetime | None, bool, str]
    """Times are in whole seconds; within one, whoever has published came first."""
    wanted: Rows
    published: Rows
    allowed: bool
    refused: bool
    is_neighbour: bool
    """Its spec names this fabric and has a job, and it is not stalled."""
    policy: QoSPolicy

    @property
    def seniority(self) -> tuple[datetime | None, str]:
        """The order among neighbours, which publishing must not change."""
        return self.policy.metadata.creation_timestamp, name_of(self.policy)

    @property
    def claim(self) -> Claim:
        return Claim(name_of(self.policy), self.wanted, self.published)


class _Fabric:
    def __init__(self) -> None:
        self.members: dict[Key, Member] = {}
        self.alike = defaultdict[tuple[bool, Rows, Rows], dict[Key, Member]](dict)
        """By whether they are allowed, and by their two tables. There are few such groups, however many members."""
        self.with_jobs: dict[Key, Member] = {}
        self.is_listed = False
        """Until then, it lacks the policies that have had no pass since the operator started."""

    def replace(self, key: Key, member: Member | None) -> None:
        if before := self.members.pop(key, None):
            del (group := self.alike[before.allowed, before.wanted, before.published])[key]
            if not group:
                del self.alike[before.allowed, before.wanted, before.published]
            self.with_jobs.pop(key, None)
        if member:
            self.members[key] = self.alike[member.allowed, member.wanted, member.published][key] = member
            if member.is_neighbour:
                self.with_jobs[key] = member

    def leaders(self) -> list[Member]:
        """The oldest allowed member of each group, oldest first. The others decide nothing that these do not."""
        groups = (group for (allowed, _, _), group in self.alike.items() if allowed)
        return sorted((min(group.values(), key=_age) for group in groups), key=_age)

    def holders(self) -> set[tuple[Rows, str]]:
        """Each table, with the oldest member that wants or has published it, unless that is refused it."""
        first: dict[Rows, str] = {}
        for member in self.leaders():
            for table in (member.published, () if member.refused else member.wanted):
                first.setdefault(table, name_of(member.policy))
        return set(first.items())

    def oldest_jobs(self) -> list[Member]:
        """Enough for any member to find its neighbours among them, and to know whether there are more."""
        return sorted(self.with_jobs.values(), key=lambda member: member.seniority)[: MAX_POLICIES + 2]


class Fabrics:
    """Thread-safe. It is told of every policy after each pass, and wakes those whose result may then differ."""

    def __init__(self, settings: Settings, wake: Callable[[Key], None]) -> None:
        self._settings, self._wake = settings, wake
        self._lock = threading.RLock()
        self._fabrics = defaultdict[str, _Fabric](_Fabric)
        self._joined: dict[Key, set[str]] = {}

    def note(self, key: Key, policy: QoSPolicy | None, stall: str | None = None, *, at_work: bool = False) -> None:
        """`policy` is None if it is gone or not valid; `stall` is the reason why it is stalled, if it is.

        A stalled policy that is `at_work` on another try is no neighbour until that succeeds. Otherwise two that always
        fail would change each other's inputs with each try, for ever.
        """
        names = _fabrics_of(policy) if policy else set()
        with self._lock:
            for name in names | self._joined.pop(key, set()):
                member = self._member(policy, name, stall) if policy and name in names else None
                if member and at_work and (before := self._fabrics[name].members.get(key)) and not before.is_neighbour:
                    member = member._replace(is_neighbour=False)
                self._update(self._fabrics[name], key, member)
                if not self._fabrics[name].members:
                    del self._fabrics[name]
            if names:
                self._joined[key] = names

    def may_name(self, policy: QoSPolicy, fabric: str) -> bool:
        return fabric not in self._settings.fabrics or policy.metadata.namespace in self._settings.fabrics[fabric]

    def refusal(self, policy: QoSPolicy, name: str, listed: Callable[[], Iterable[QoSPolicy]]) -> str | None:
        """Says why the policy may not publish its table, if so.

        Before a table that no policy has published goes onto a fabric, all policies are `listed`: an older one may not
        have had its first pass yet.
        """
        own = self._member(policy, name, None)
        with self._lock:
            fabric = self._fabrics[name]
            is_new = all(published != own.wanted for _, _, published in fabric.alike)
            if not fabric.is_listed or (is_new and not self._refusal(own, fabric)):
                for other in listed():
                    known = fabric.members.get(Key.of(other))
                    if not known or (known.policy.metadata.generation or 0) < (other.metadata.generation or 0):
                        self.note(Key.of(other), other, _stall_of(other))
                fabric.is_listed = True
            return self._refusal(own, self._fabrics[name])

    def outdated(self, policy: QoSPolicy, name: str) -> list[str]:
        """The other policies whose published tables contradict this one's."""
        wanted, key = table_of(policy.spec), Key.of(policy)
        with self._lock:
            groups = [group for (_, _, table), group in self._fabrics[name].alike.items() if clashes(wanted, table)]
            return sorted(name_of(member.policy) for group in groups for other, member in group.items() if other != key)

    def neighbours(self, policy: QoSPolicy, name: str) -> list[OtherPolicy]:
        """The oldest other policies that have a job."""
        with self._lock:
            members = self._fabrics[name].oldest_jobs()
        own = self._member(policy, name, None).seniority
        return [
            OtherPolicy(member.policy, _levels(member) if member.seniority < own else None)
            for member in members
            if member.seniority != own
        ]

    def _refusal(self, own: Member, fabric: _Fabric) -> str | None:
        older = [member for member in fabric.leaders() if member.age < own.age and member.age[2] != own.age[2]]
        return refusals(member.claim for member in (*older, own)).get(own.claim.policy)

    def _update(self, fabric: _Fabric, key: Key, member: Member | None) -> None:
        before, holders, jobs = fabric.members.get(key), fabric.holders(), _seen_by_neighbours(fabric)
        fabric.replace(key, member)
        held = {table for table, _ in holders ^ fabric.holders()}
        published = (
            {one.published for one in (before, member) if one} if _published(before) != _published(member) else set()
        )
        woken: set[Key] = set()
        if jobs != _seen_by_neighbours(fabric):
            woken = {other for other, theirs in fabric.members.items() if theirs.policy.spec.training}
        for (_, wanted, _), group in fabric.alike.items():
            if any(clashes(wanted, table) for table in held):
                woken |= group.keys()
            elif any(clashes(wanted, table) for table in published):  # for the warning that names outdated policies
                woken |= {other for other, theirs in group.items() if not theirs.refused}
        for other in woken - {key}:
            self._wake(other)

    def _member(self, policy: QoSPolicy, fabric: str, stall: str | None) -> Member:
        summary = policy.status.summary
        published = tuple(summary.table) if summary and summary.fabric == fabric else ()
        sound = policy.spec.fabric == fabric and stall in (None, Reason.FABRIC_CONFLICT, Reason.NOT_ALLOWED)
        wanted: Rows = ()
        with suppress(InputError):  # a broken policy keeps nobody out, and its own pass reports it
            wanted = tuple(table_of(policy.spec)) if sound else ()
        age = (policy.metadata.creation_timestamp, not published, name_of(policy))
        allowed = self.may_name(policy, fabric)
        is_neighbour = sound and allowed and stall is None and policy.spec.training is not None
        return Member(age, wanted, published, allowed, stall == Reason.FABRIC_CONFLICT, is_neighbour, policy)


def _fabrics_of(policy: QoSPolicy) -> set[str]:
    summary = policy.status.summary
    return set(filter(None, (policy.spec.fabric, summary.fabric if summary else None)))


def _stall_of(policy: QoSPolicy) -> str | None:
    current = (one for one in policy.status.conditions if one.observed_generation == policy.metadata.generation)
    return next((one.reason for one in current if one.type == "Stalled"), None)


def _age(member: Member) -> tuple[datetime | None, bool, str]:
    return member.age


def _published(member: Member | None) -> Rows:
    return member.published if member else ()


def _levels(member: Member) -> Mapping[str, str] | None:
    summary = member.policy.status.summary
    return summary.priorities if summary else None


def _seen_by_neighbours(fabric: _Fabric) -> list[object]:
    return [(one.policy.metadata.uid, one.policy.metadata.generation, _levels(one)) for one in fabric.oldest_jobs()]
