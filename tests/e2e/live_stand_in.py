"""Stands in for an engine's balancer, around the real plugin: it rebalances twice a second, on generated traffic.

The tests steer and observe it through files in /stage:
    traffic      a seed, which decides which experts are hot
    idle-<pod>   while present, that pod serves nothing, and so does not rebalance
    map-<pod>    the experts that each device holds now, as JSON [layers, devices, slots]
"""

import json
import os
import signal
import socket
import sys
import time
from pathlib import Path

import numpy as np

from trimtab_engine import DUMP_PATH, TABLE
from trimtab_engine.dump import DumpFolder, Engine
from trimtab_engine.leader import Leader
from trimtab_engine.table import ModelMap

LAYERS, EXPERTS, DEVICES, SLOTS = 4, 64, 8, 10
STAGE, POD = Path("/stage"), socket.gethostname()


def device_loads(counts, slots):
    """[layers, devices], with each expert's tokens shared evenly among its replicas."""
    shares = [row[held] / np.bincount(held.ravel())[held] for row, held in zip(counts, slots, strict=True)]
    return np.sum(shares, axis=2).astype(np.int64)


def main():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    dump = DumpFolder(Path(os.environ[DUMP_PATH]), Engine("VLLM", "0.36.0"), following=True)
    plugin = Leader(dump, Path(os.environ[TABLE]))
    plugin.start()
    slots = np.tile(np.arange(DEVICES * SLOTS, dtype=np.int32) % EXPERTS, LAYERS).reshape(LAYERS, DEVICES, SLOTS)
    plugin.load((ModelMap(slots, EXPERTS),))
    noise = np.random.default_rng(0)
    with socket.create_server(("", 8000), backlog=1024):
        while True:
            (STAGE / f"next-{POD}").write_text(json.dumps(np.sort(slots).tolist()))
            (STAGE / f"next-{POD}").replace(STAGE / f"map-{POD}")
            time.sleep(0.5)
            if (STAGE / f"idle-{POD}").exists():
                continue
            popularity = np.random.default_rng(int((STAGE / "traffic").read_text())).lognormal(size=(LAYERS, EXPERTS))
            counts = noise.poisson(3000 * popularity)
            plugin.export([counts], device_loads(counts, slots))
            if offer := plugin.offer():
                plugin.observe((ModelMap(slots := offer[0], EXPERTS),))


if __name__ == "__main__":
    main()
