"""The ranks that findings blame: their pods and nodes, and for how many captures they have been blamed."""

from collections.abc import Callable
from datetime import datetime
from itertools import takewhile

from trimtab.api.analysis.spec import AnalysisSummary, BlamedRank, FindingKind, Location, PastCapture, Suspect
from trimtab.kube.client import Object

REPEATS = 2
MAX_SUSPECTS = 8
MAX_HISTORY = 10

_OF_THE_NODE = (FindingKind.SLOW_COMPUTE, FindingKind.HOST_BOUND, FindingKind.SLOW_LINK)
_OF_A_RANK = (*_OF_THE_NODE, FindingKind.LATE_RANK, FindingKind.OPERATOR_JITTER)


def suspects_of(
    summary: AnalysisSummary, list_pods: Callable[[], list[Object]], history: list[PastCapture]
) -> list[Suspect]:
    """Costliest first. Of a link's ends both are suspects, but of a rank's several slow links only that rank."""
    blamed = {
        (finding.kind, rank): next((at for at in finding.locations or () if at.rank == rank), None)
        for finding in summary.findings
        if finding.kind in _OF_A_RANK and not finding.job_wide
        for rank in finding.ranks[: 1 if len(finding.ranks) > 2 else 2]
    }
    pods = list_pods() if any(blamed.values()) else []
    # A capture of fewer or more ranks may be this one, read while it was being written or deleted.
    earlier = [
        past
        for past in reversed(history)
        if past.capture_id != summary.capture_id and past.profiled_ranks == summary.profiled_ranks
    ]
    suspects = []
    for (kind, rank), location in list(blamed.items())[:MAX_SUSPECTS]:
        pod, node = _pod_and_node(location, pods) if location else (None, None)
        who = BlamedRank(kind=kind, rank=rank, host=location.node if location else None, node=node)
        command = f"kubectl cordon {node}" if node and kind in _OF_THE_NODE else None
        suspects.append(Suspect(**dict(who), pod=pod, captures=1 + _in_a_row(who, earlier), command=command))
    return suspects


def _in_a_row(who: BlamedRank, earlier: list[PastCapture]) -> int:
    """A pod that has moved to another node starts again, and a new pod on the same node goes on."""

    def is_same(other: BlamedRank) -> bool:
        same_place = other.node == who.node if other.node and who.node else other.host == who.host
        return (other.kind, other.rank) == (who.kind, who.rank) and same_place

    return len(list(takewhile(lambda past: any(map(is_same, past.blamed)), earlier)))


def _pod_and_node(location: Location, pods: list[Object]) -> tuple[str | None, str | None]:
    """Find the name or address in the profile among the pods' own, and then among those of their nodes."""
    names = {name for name in (location.host, location.node) if name}
    names |= {name.partition(".")[0] for name in names if not name.replace(".", "").isdecimal()}
    placed = [pod for pod in pods if pod["spec"].get("nodeName")]
    running = [pod for pod in placed if pod["status"].get("phase") not in ("Succeeded", "Failed")]
    for candidates in (running, placed):
        if own := [pod for pod in candidates if names & _own_names(pod)]:
            nodes = {pod["spec"]["nodeName"] for pod in own}
            return own[0]["metadata"]["name"] if len(own) == 1 else None, nodes.pop() if len(nodes) == 1 else None
    on_node = (pod for pod in placed if names & {pod["spec"]["nodeName"], pod["status"].get("hostIP")})
    return None, next((pod["spec"]["nodeName"] for pod in on_node), None)


def _own_names(pod: Object) -> set[str | None]:
    """What a process in the pod takes for its host's name and address."""
    spec = pod["spec"]
    hostname = spec["nodeName"] if spec.get("hostNetwork") else spec.get("hostname") or pod["metadata"]["name"][:63]
    return {hostname, pod["status"].get("podIP")}


def extended(
    history: list[PastCapture], summary: AnalysisSummary, suspects: list[Suspect], now: datetime
) -> list[PastCapture]:
    """The history with this capture as its last entry."""
    entry = PastCapture(
        capture_id=summary.capture_id or "",
        analysed_at=now,
        verdict=summary.verdict,
        step_seconds=summary.step_seconds,
        profiled_ranks=summary.profiled_ranks,
        blamed=[BlamedRank(kind=one.kind, rank=one.rank, host=one.host, node=one.node) for one in suspects],
    )
    return [*(past for past in history if past.capture_id != entry.capture_id), entry][-MAX_HISTORY:]
