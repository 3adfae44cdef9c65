"""Reads the SQLite form: the main database, such as ascend_pytorch_profiler_N.db, and the summaries in analysis.db."""

import json
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from trimtab.profiles.capture import SHORTEST_KEPT, Capture, HostCall, KernelList, NotifyWait, RankTimeline
from trimtab.profiles.names import group_hash, hccl_call, is_hccl_helper
from trimtab.profiles.readers.ascend.summaries import MatrixCell, add_metadata, add_steps, operator_of, transfers_of
from trimtab.profiles.readers.files import gunzip, is_gzipped, rank_of, reading, time_of

_SPAN = "startNs / 1e3, (endNs - startNs) / 1e3"
_TIMED = "endNs - startNs >= 0 AND startNs - 0 >= 0"
_LONG = f"endNs - startNs >= {SHORTEST_KEPT * 1e3}"


class _Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}

    def select(self, columns: str, *tables: str, using: str = "", where: str = "1") -> Iterator[Any]:
        """No rows if a table is absent: which ones exist depends on the level and the version."""
        if not self._tables.issuperset(tables):
            return iter(())
        source = " JOIN ".join(tables) + (f" USING ({using})" if using else "")
        return self._connection.execute(f"SELECT {columns} FROM {source} WHERE {where}")

    def strings(self) -> dict[int, str]:
        return dict(self.select("id, value", "STRING_IDS"))


@contextmanager
def _opened(path: Path) -> Iterator[_Database]:
    with reading(path), ExitStack() as stack:
        if is_gzipped(path):
            plain = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "profile.db"
            gunzip(path, plain)
            path = plain
        # Immutable: takes no locks and leaves no journal, so it works on a read-only volume.
        connection = stack.enter_context(closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)))
        connection.text_factory = lambda raw: raw.decode(errors="replace")
        yield _Database(connection)


def add_identity(capture: Capture, path: Path) -> None:
    with _opened(path) as database:
        _add_identity(capture, database)


def _add_identity(capture: Capture, database: _Database) -> None:
    for (host,) in database.select("hostName", "HOST_INFO"):
        capture.host = str(host)
    for rank, device in database.select("rankId, deviceId", "RANK_DEVICE_MAP"):
        capture.device = int(device) if int(device) >= 0 else capture.device
        if capture.rank is None and int(rank) >= 0:
            capture.rank = rank_of(rank)
    wanted = "name IN ('parallel_group_info', 'distributed_args')"
    add_metadata(
        capture, {key: json.loads(text) for key, text in database.select("name, value", "META_DATA", where=wanted)}
    )


def add_tasks(capture: Capture, path: Path) -> None:
    with _opened(path) as database:
        _add_identity(capture, database)
        text = database.strings()
        columns = f"{_SPAN}, name, opType, inputShapes, inputDataTypes, outputShapes"
        kernels = KernelList.of(
            (operator_of(text[name], *map(text.get, details)), time_of(start), time_of(duration))
            for start, duration, name, *details in database.select(
                columns, "COMPUTE_TASK_INFO", "TASK", using="globalTaskId", where=_TIMED
            )
        )
        capture.kernels = kernels[~kernels.named(is_hccl_helper)]
        calls = (
            hccl_call(text[name], time_of(start), time_of(elapsed), group_hash(text[group]))
            for start, elapsed, name, group in database.select(
                f"{_SPAN}, opName, groupName", "COMMUNICATION_OP", where=_TIMED
            )
        )
        capture.calls = list(filter(None, calls))
        untimed = f"({_TIMED}) IS NOT 1"
        lost = (
            *database.select("1", "COMPUTE_TASK_INFO", "TASK", using="globalTaskId", where=untimed),
            *database.select("1", "COMMUNICATION_OP", where=untimed),
        )
        capture.lost_tasks = len(lost)
        marks = database.select("id, startNs / 1e3, coalesce(endNs, 1e20) / 1e3", "STEP_TIME")
        capture.marks = {str(step): (float(start), float(end)) for step, start, end in marks}
        if capture.marks:  # torch's own times, since CANN launches from a queue and may do so after the step's end
            capture.launches = _launches(database, _cann_launches(database) | _torch_launches(database))


def add_step_times(capture: Capture, path: Path) -> None:
    with _opened(path) as database:
        columns = "step, computing, communication_not_overlapped, overlapped, free"
        add_steps(capture, database.select(columns, "StepTraceTime"))


def add_calls(capture: Capture, path: Path) -> None:
    with _opened(path) as database:
        rows = database.select("hccl_op_name, start_timestamp, elapse_time, group_name", "CommAnalyzerTime")
        calls = (hccl_call(name, time_of(start), time_of(ms) * 1e3, str(group)) for name, start, ms, group in rows)
        capture.calls = list(filter(None, calls)) or capture.calls


def add_matrix(capture: Capture, path: Path) -> None:
    with _opened(path) as database:
        columns = "hccl_op_name, group_name, src_rank, dst_rank, transport_type, transit_size, transit_time"
        capture.transfers = transfers_of(
            MatrixCell(key, str(group), int(source), int(target), str(transport), time_of(size), time_of(time))
            for key, group, source, target, transport, size, time in database.select(columns, "CommAnalyzerMatrix")
        )


def read_timeline(path: Path) -> RankTimeline:
    with _opened(path) as database:
        text = database.strings()
        waits = database.select(
            f"{_SPAN}, dstRank, COMMUNICATION_TASK_INFO.taskType",
            "COMMUNICATION_TASK_INFO",
            "TASK",
            using="globalTaskId",
            where=_LONG,
        )
        return RankTimeline(
            launches=_launches(database, _cann_launches(database) or _torch_launches(database)),
            host_calls=[
                HostCall(time_of(start), time_of(duration), text.get(name, "?"))
                for table in ("PYTORCH_API", "CANN_API")
                for start, duration, name in database.select(f"{_SPAN}, name", table, where=_LONG)
            ],
            notify_waits=[
                NotifyWait(time_of(start), time_of(duration), int(peer))
                for start, duration, peer, kind in waits
                if text.get(kind) == "Notify_Wait"
            ],
            clock=[
                (time_of(at), time_of(mhz)) for at, mhz in database.select("timestampNs / 1e3, freq", "AICORE_FREQ")
            ],
        )


def _launches(database: _Database, issued: dict[int, float]) -> dict[float, float]:
    """When each task was issued, by its start."""
    return {
        time_of(start): time_of(issued[launch])
        for table in ("TASK", "COMMUNICATION_OP")
        for launch, start in database.select("connectionId, startNs / 1e3", table, where=_TIMED)
        if launch in issued
    }


def _cann_launches(database: _Database) -> dict[int, float]:
    return dict(database.select("connectionId, startNs / 1e3", "CANN_API"))


def _torch_launches(database: _Database) -> dict[int, float]:
    where = "PYTORCH_API.connectionId = CONNECTION_IDS.id AND type = 50001"
    return dict(
        database.select("CONNECTION_IDS.connectionId, startNs / 1e3", "PYTORCH_API", "CONNECTION_IDS", where=where)
    )
