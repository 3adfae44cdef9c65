"""Reads an HCCL rank table, to give ranks as node and device."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trimtab.api.analysis.spec import Location
from trimtab.common.errors import InputError
from trimtab.common.printable import printable
from trimtab.common.reading import read_json
from trimtab.profiles.readers.files import rank_of

MAX_FILE_BYTES = 64 << 20


def read_rank_table(path: Path) -> dict[int, Location]:
    table = read_json(path, MAX_FILE_BYTES)
    try:
        locations = list(_locations(table))
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not an HCCL rank table: each entry of server_list needs a server_id, and a list `device` "
            "with a whole rank_id and device_id in each."
        ) from error
    if not locations:
        raise InputError(f"{path} lists no devices; give the rank table of the running job, with status completed.")
    by_rank = {location.rank: location for location in locations}
    if len(by_rank) < len(locations):
        raise InputError(f"{path} gives one rank_id to several devices; give the rank table of one job.")
    return by_rank


def _locations(table: Any) -> Iterator[Location]:
    for server in table["server_list"]:
        node = printable(str(server.get("server_name") or server["server_id"]))[:253]
        host = printable(str(server.get("container_ip") or ""))[:253] or None
        for device in server["device"]:
            yield Location(rank=rank_of(device["rank_id"]), node=node, device=rank_of(device["device_id"]), host=host)
