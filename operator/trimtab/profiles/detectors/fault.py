"""What each check of the method returns."""

from dataclasses import dataclass

from trimtab.api.analysis.spec import FindingKind


@dataclass
class Fault:
    """A finding in the making: later checks add to its evidence."""

    kind: FindingKind
    ranks: list[int]
    lost: float
    """Microseconds a step."""
    cause: str
    evidence: list[str]
    advice: str
    slowdown: float | None = None
    """For a slow chip: its kernels' time over its peers'."""
