"""How to start Hydra, MPICH's own launcher.

On one machine it forks the ranks. In a cluster it waits on a port, with its `manual` launcher, for its proxy to call
from each pod, and starts that pod's ranks through it. That needs no ssh, DNS, Service or token.
"""

import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
import time
from typing import NamedTuple

from trimtab.api.simulation.replay import MAX_RANKS_PER_HOST
from trimtab.common.errors import InputError, TrimtabError
from trimtab.common.machine import available_cores

PORT_VARIABLE = "TRIMTAB_REPLAY_PORT"
"""Set in the first pod of a Replay that has several: where the others call."""
HOST_FILE_VARIABLE = "HYDRA_HOST_FILE"
LOOPBACK = "127.0.0.1"
LISTENING = "HYDRA_LAUNCH_END"
"""What mpiexec prints once proxies may call. One that calls sooner gives up, as its `--retries` have no pause."""
_NO_ANSWER = "unable to connect to server"
# With CMA a rank reads large messages straight from its neighbour's memory, which a restricted container forbids.
_ALWAYS = {"MPIR_CVAR_CH4_CMA_ENABLE": "0", "OPENBLAS_NUM_THREADS": "1"}
# Between pods. MPICH's default, UCX, cannot use TCP on loopback.
_OVER_TCP = {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp"}


class HydraLaunch(NamedTuple):
    mpiexec: list[str]
    environment: dict[str, str]
    proxy: list[str] | None
    """To be started once mpiexec listens, for the ranks of this pod."""
    crowded: bool
    """This machine gets more ranks than it has cores."""


def launch_of(ranks: int, pods: int) -> HydraLaunch:
    """What the user's environment sets wins over the defaults here."""
    options, defaults, proxy = ["-n", str(ranks)], dict(_ALWAYS), None
    hosts = ["-hosts", ",".join(f"pod-{index}:{ranks // pods}" for index in range(pods))]
    crowded = ranks_here(ranks, pods) > available_cores()
    if (port := os.environ.get(PORT_VARIABLE)) is not None:
        options += ["-launcher", "manual", "-localhost", LOOPBACK, *hosts]
        defaults |= _OVER_TCP | {"MPIEXEC_PORT_RANGE": f"{port}:{port}"}
        proxy = _proxy_command(f"{LOOPBACK}:{port}", 0)
    elif HOST_FILE_VARIABLE in os.environ:
        options += ["-ppn", str(ranks // pods), "-wdir", "/"]  # the other hosts may lack this one's folder
    else:
        options += ["-launcher", "fork", "-localhost", LOOPBACK, *hosts]
        defaults |= _OVER_TCP | {"FI_TCP_IFACE": "lo"}
    if crowded:
        defaults["MPIR_CVAR_CH4_PROGRESS_THROTTLE"] = "1"  # a waiting rank naps, where it would spin
    return HydraLaunch([_program("mpiexec.hydra"), *options], defaults | dict(os.environ), proxy, crowded)


def join(address: str, pod: int, patience_seconds: int = 60) -> int:
    """Run a further pod's ranks, and return the proxy's exit status. The first pod may not be listening yet."""
    deadline = time.monotonic() + patience_seconds
    while time.monotonic() < deadline:
        proxy = subprocess.run(
            _proxy_command(address, pod), stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, errors="replace"
        )
        if _NO_ANSWER not in proxy.stderr:
            sys.stderr.write(proxy.stderr)
            return proxy.returncode
        time.sleep(0.5)
    raise TrimtabError(
        f"The first pod did not answer at {address} within {patience_seconds} s; "
        "check that it runs, and that no NetworkPolicy blocks the port."
    )


def _proxy_command(address: str, pod: int) -> list[str]:
    """As `mpiexec -launcher manual` prints it."""
    options = "--rmk user --launcher manual --demux poll --pgid 0 --retries 10 --usize -1 --pmi-port 0"
    no_gpus = "--gpus-per-proc -2 --gpu-subdevs-per-proc -2"
    return [_program("hydra_pmi_proxy"), "--control-port", address, *f"{options} {no_gpus} --proxy-id {pod}".split()]


def ranks_here(ranks: int, pods: int) -> int:
    """How many of the ranks this machine runs."""
    if PORT_VARIABLE in os.environ or HOST_FILE_VARIABLE in os.environ:
        return ranks // pods
    if ranks > MAX_RANKS_PER_HOST:
        raise InputError(
            f"cluster.devices is {ranks:,}, and one machine runs at most {MAX_RANKS_PER_HOST} ranks; "
            f"apply the manifest to a cluster, or list hosts in a file named by {HOST_FILE_VARIABLE}."
        )
    return ranks


def _program(name: str) -> str:
    path = shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name)
    if path is None or importlib.util.find_spec("mpi4py") is None:
        raise TrimtabError("Replay mode needs MPI, which is not installed; run `pip install mpi4py mpich`.")
    return path
