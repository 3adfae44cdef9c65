"""The one way that hot loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile with numba: cached on disk, and free of the GIL so that plain threads run it in parallel."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


# The two below are for kernels that pass many arrays around, where counting references would take most of the time.
# They cannot allocate, and only other kernels can call them: they are cached as part of those.
_UNMANAGED = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}


def kernel_unmanaged(function: Function) -> Function:
    """Compile with no reference counting."""
    return cast(Function, numba.njit(forceinline=False, **_UNMANAGED)(function))


def kernel_inlined(function: Function) -> Function:
    """Compile with no reference counting, into each caller."""
    return cast(Function, numba.njit(forceinline=True, **_UNMANAGED)(function))
