"""Who gets a fabric's switches when policies disagree: the oldest, and all that agree with those before them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from trimtab.api.qos.spec import QoSPolicy
from trimtab.api.qos.table import Row
from trimtab.common.errors import InputError
from trimtab.qos.table import Table, clashes, table_of


class Claim(NamedTuple):
    """One policy's stake in a fabric. Either table may be empty."""

    policy: str
    wanted: Table
    """What its spec asks for."""
    published: Table = ()
    """What its ConfigMap says, which stays in force until `wanted` replaces it."""


def refusals(oldest_first: Iterable[Claim]) -> dict[str, str]:
    """The policies that must wait, each with the clash spelt out. A table that is refused keeps nobody else out."""
    refused = {}
    held: dict[tuple[Row, ...], str] = {}  # each table once, with the first policy that holds it
    for claim in oldest_first:
        if clash := _first_clash(claim.wanted, held):
            refused[claim.policy] = clash
        for table in [table for table in (claim.wanted, claim.published) if not _first_clash(table, held)]:
            held.setdefault(tuple(table), claim.policy)
    return refused


def refuse_clashes(policies: Sequence[QoSPolicy]) -> None:
    """Raises if two policies of one fabric clash. Outside a cluster, their order stands for their age."""
    for fabric in sorted({policy.spec.fabric for policy in policies if policy.spec.fabric}):
        claims = (Claim(name_of(policy), table_of(policy.spec)) for policy in policies if policy.spec.fabric == fabric)
        for policy, clash in refusals(claims).items():
            raise InputError(f"QoSPolicy {policy}, fabric {fabric}: {clash}")


def name_of(policy: QoSPolicy) -> str:
    return f"{policy.metadata.namespace}/{policy.name}"


def _first_clash(table: Table, held: Mapping[tuple[Row, ...], str]) -> str | None:
    for theirs, holder in held.items():
        if found := clashes(table, theirs):
            return (
                f"the switch table contradicts that of QoSPolicy {holder}, which came first: {'; '.join(found)}. "
                "Give both the same template, or name another fabric."
            )
    return None
