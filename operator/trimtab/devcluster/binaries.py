"""Real Kubernetes programs for the demo and the tests: conda-forge's builds, fetched once and cached."""

import asyncio
import fcntl
import hashlib
import os
from pathlib import Path

import rattler

from trimtab.common.errors import TrimtabError

CONTROL_PLANE = ("etcd=3.4", "kubernetes-server=1.34", "kubernetes-client=1.34")
NODE = ("kubernetes-node=1.34",)
HELM = ("kubernetes-helm=4",)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "trimtab"


def install(*packages: str) -> Path:
    """The folder that holds these packages' programs."""
    prefix = cache_folder() / "programs" / hashlib.sha256(" ".join(sorted(packages)).encode()).hexdigest()[:12]
    prefix.mkdir(parents=True, exist_ok=True)
    with prefix.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            asyncio.run(_fetch(packages, prefix))
            (prefix / "complete").touch()
    return prefix / "bin"


async def _fetch(packages: tuple[str, ...], prefix: Path) -> None:
    try:
        records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, cache_dir=cache_folder() / "packages", show_progress=False)
    except Exception as error:  # rattler's errors share no base class
        raise TrimtabError(f"Cannot fetch {', '.join(packages)} from conda-forge: {error}") from error
