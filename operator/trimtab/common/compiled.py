"""The one way that hot loops are compiled."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_IMPORT = re.compile(r"^from ([\w.]+) import (\([^)]*|.*)", re.MULTILINE)


def kernel(function: Function) -> Function:
    """Compile with numba: cached on disk, and free of the GIL so that plain threads run it in parallel."""
    return _cached(function)


def inner_kernel(function: Function) -> Function:
    """A kernel that allocates nothing, and so need not count references to the many arrays that it is passed."""
    return _cached(function, _nrt=False)


# The two below are for kernels that pass many arrays around, where counting references would take most of the time.
# They cannot allocate, and only other kernels can call them: they are cached as part of those.
_UNMANAGED = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}


def kernel_unmanaged(function: Function) -> Function:
    """Compile with no reference counting."""
    return cast(Function, numba.njit(forceinline=False, **_UNMANAGED)(function))


def kernel_inlined(function: Function) -> Function:
    """Compile with no reference counting, into each caller."""
    return cast(Function, numba.njit(forceinline=True, **_UNMANAGED)(function))


def _cached(function: Function, **options: bool) -> Function:
    # numba checks only a kernel's own file, though callees and constants from other files are compiled into it. It
    # names cache files after the function, so with this name an edit or an upgrade never loads old code.
    root = Path(function.__code__.co_filename).parents[function.__module__.count(".")]
    function.__qualname__ += f"_{_digest_of_sources(root, function.__module__)}"
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function))


@cache
def _digest_of_sources(root: Path, module: str) -> str:
    """Identifies a module's source, and that of all the modules of its package that it imports, however indirectly."""
    package, digest, modules = module.partition(".")[0], hashlib.sha256(), [module]
    for name in modules:  # which grows
        source = _source(root, name)
        digest.update(source.encode())
        for parent, names in _IMPORT.findall(source):
            if parent.partition(".")[0] == package:
                imported = [parent, *(f"{parent}.{child}" for child in re.findall(r"\w+", names))]
                modules += [other for other in imported if other not in modules]
    return digest.hexdigest()[:12]


@cache
def _source(root: Path, module: str) -> str:
    """Empty if the name is not a module's."""
    path = root.joinpath(*module.split("."))
    files = path.with_suffix(".py"), path / "__init__.py"
    return "".join(file.read_text("utf-8") for file in files if file.is_file())
