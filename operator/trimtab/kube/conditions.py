"""How a pass over a resource ends, and the conditions that say so in the way that kstatus reads them."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Literal

from trimtab.api.resource import Condition


class Reason(StrEnum):
    SUCCEEDED = "Succeeded"
    SUSPENDED = "Suspended"
    COMPUTING = "Computing"
    ROLLING_OUT = "RollingOut"
    WAITING_FOR_TRAFFIC = "WaitingForTraffic"
    WAITING_FOR_INPUT = "WaitingForInput"
    JOB_PENDING = "JobPending"
    RETRYING = "Retrying"
    INVALID_INPUT = "InvalidInput"
    INPUT_MISSING = "InputMissing"
    NOT_ALLOWED = "NotAllowed"
    NAME_TAKEN = "NameTaken"
    WORKER_FAILED = "WorkerFailed"
    JOB_FAILED = "JobFailed"
    OUT_OF_MEMORY = "OutOfMemory"
    DEADLINE_EXCEEDED = "DeadlineExceeded"
    AWAITING_APPROVAL = "AwaitingApproval"
    REVISION_MISSING = "RevisionMissing"
    TABLE_MISMATCH = "TableMismatch"
    WAITING_TO_ROLL_OUT = "WaitingToRollOut"
    WAITING_FOR_DEVICES = "WaitingForDevices"
    ROLLOUT_REFUSED = "RolloutRefused"
    ROLLOUT_FAILED = "RolloutFailed"
    FABRIC_CONFLICT = "FabricConflict"


@dataclass(frozen=True)
class Verdict:
    state: Literal["ready", "working", "retrying", "stalled"]
    reason: str
    message: str


class Unfinished(Exception):  # noqa: N818 - not an error: it ends a pass early, with a verdict
    def __init__(self, verdict: Verdict) -> None:
        super().__init__(verdict.message)
        self.verdict = verdict


class Working(Unfinished):
    """Nothing is wrong; something else has to finish first."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(Verdict("working", reason, message))


class Stalled(Unfinished):
    """Nothing will change until a person acts."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(Verdict("stalled", reason, message))


class Failed(Stalled):
    """The work was done and failed. It is remembered, so that it is not done again for the same inputs."""


def ready(message: str, reason: str = Reason.SUCCEEDED) -> Verdict:
    return Verdict("ready", reason, message)


_MAX_MESSAGE = 4000
_CONDITIONS: dict[str, dict[str, Literal["True", "False", "Unknown"]]] = {
    "ready": {"Ready": "True"},
    "working": {"Ready": "Unknown", "Reconciling": "True"},
    "retrying": {"Ready": "False", "Reconciling": "True"},
    "stalled": {"Ready": "False", "Stalled": "True"},
}


def conditions(verdict: Verdict, before: list[Condition], generation: int, now: datetime) -> list[Condition]:
    since = {(condition.type, condition.status): condition.last_transition_time for condition in before}
    return [
        Condition(
            type=type_,
            status=status,
            reason=verdict.reason,
            message=verdict.message[:_MAX_MESSAGE],
            observed_generation=generation,
            last_transition_time=since.get((type_, status), now),
        )
        for type_, status in _CONDITIONS[verdict.state].items()
    ]
