"""Builds the real Dockerfile without a container registry: the base comes from debootstrap, the wheels from pip."""

import hashlib
import shutil
import sys
import tempfile
import tomllib
from pathlib import Path

from tests.e2e.shell import run
from trimtab.devcluster.binaries import cache_folder

ROOT = Path(__file__).parents[2]
CACHE = cache_folder() / "e2e"

BASE = "localhost/debian-python:bookworm"
BASE_PYTHON = "3.11"
PAUSE = "localhost/pause:e2e"
TRIMTAB = "localhost/trimtab:e2e"
EARLIER_TRIMTAB = "localhost/trimtab:earlier"


def build_archives(folder):
    """Write the images that the node needs into `folder`. Layers are cached between runs."""
    if BASE not in _buildah("images", "--format", "{{.Name}}:{{.Tag}}").split():
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            run("debootstrap", "--variant=minbase", "--include=python3,python3-venv", "bookworm", f"{scratch}/root")
            shutil.rmtree(f"{scratch}/root/var/cache/apt")
            _from_scratch(BASE, f"{scratch}/root", "/", "--env", "PATH=/usr/local/bin:/usr/sbin:/usr/bin")
    _from_scratch(PAUSE, Path(shutil.which("catatonit")).resolve(), "/pause", "--entrypoint", '["/pause", "-P"]')
    _buildah(
        *("build", "--layers", "--isolation=chroot", "--pull-never", f"--volume={_wheels(ROOT)}:/wheels:ro"),
        *(f"--build-arg=BASE_IMAGE={BASE}", "--build-arg=PIP_OPTIONS=--no-index --find-links /wheels"),
        *("--tag", TRIMTAB, ROOT),
    )
    _buildah("rmi", "--prune")
    return [_archive(PAUSE, folder / "pause.tar"), _archive(TRIMTAB, folder / "trimtab.tar")]


def build_earlier_archive(source, archive):
    """An earlier release, with the dependencies that it pinned, as a layer over the present image."""
    (source / "Dockerfile").write_text(f"""
        FROM {TRIMTAB}
        USER 0
        RUN rm -r /opt/trimtab/kernels \\
         && /opt/trimtab/venv/bin/pip install --no-index --find-links /wheels -c /source/constraints.txt /source \\
         && diff -rq -x __pycache__ /source/operator/trimtab /opt/trimtab/venv/lib/*/site-packages/trimtab
        USER 65532:65532
    """)
    volumes = (f"--volume={_wheels(source)}:/wheels:ro", f"--volume={source}:/source:ro")
    _buildah("build", "--isolation=chroot", "--pull-never", *volumes, "--tag", EARLIER_TRIMTAB, source)
    return _archive(EARLIER_TRIMTAB, archive)


def _archive(image, path):
    _buildah("push", image, f"docker-archive:{path}:{image}")
    return path


def _from_scratch(image, source, target, *settings):
    container = _buildah("from", "scratch").strip()
    _buildah("copy", container, source, target)
    _buildah("config", *settings, container)
    _buildah("commit", "--rm", container, image)


def _wheels(source):
    project = tomllib.loads((source / "pyproject.toml").read_text())
    requirements = project["project"]["dependencies"] + project["build-system"]["requires"]
    requirements += project["project"]["optional-dependencies"]["mpi"]
    constraints = source / "constraints.txt"
    folder = CACHE / "wheels"
    done = folder / hashlib.sha256(repr(requirements).encode() + constraints.read_bytes()).hexdigest()
    if not done.exists():
        run(
            *(sys.executable, "-m", "pip", "download", "--only-binary=:all:", f"--python-version={BASE_PYTHON}"),
            *("--dest", folder, "--constraint", constraints, *requirements),
        )
        done.touch()
    return folder


def _buildah(*arguments):
    CACHE.mkdir(parents=True, exist_ok=True)
    storage = ("--storage-driver=overlay", f"--root={CACHE}/storage", f"--runroot={CACHE}/run")
    # The storage driver leaves a mount behind, so it gets a mount namespace that ends with the command.
    return run("unshare", "--mount", "buildah", *storage, *arguments)
