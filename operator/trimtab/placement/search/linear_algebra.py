"""The little linear algebra that traffic models need. BLAS is avoided, since its sums depend on its thread count."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trimtab.common.compiled import kernel
from trimtab.placement.search.layer import Float32s


def product(left: NDArray[Any], right: NDArray[Any]) -> Float32s:
    """The matrix product, in single precision."""
    return _product(np.ascontiguousarray(left, np.float32), np.ascontiguousarray(right, np.float32))


def principal_axes(rows: NDArray[Any], count: int, rounds: int) -> Float32s:
    """Orthonormal combinations [count, rows] of `rows` that hold most of their variance, by orthogonal iteration.

    Past the rank of `rows`, they are 0.
    """
    return _principal_axes(product(rows, rows.T), min(count, len(rows)), rounds)


@kernel
def _product(left: Float32s, right: Float32s) -> Float32s:
    result = np.zeros((len(left), right.shape[1]), np.float32)
    for row in range(len(left)):
        for inner in range(len(right)):
            factor = left[row, inner]
            for column in range(right.shape[1]):
                result[row, column] += factor * right[inner, column]
    return result


@kernel
def _principal_axes(gram: Float32s, count: int, rounds: int) -> Float32s:
    size, trace = len(gram), 0.0
    axes = np.zeros((count, size), np.float32)
    for column in range(size):
        trace += gram[column, column]
        for axis in range(count):  # start from a cosine basis
            axes[axis, column] = np.cos(np.pi * (axis + 1) * (column + 0.3) / size)
    for _ in range(rounds):
        axes = _product(axes, gram)
        for axis in range(count):
            for earlier in range(2 * axis):  # Gram-Schmidt twice, which single precision needs
                overlap = _dot(axes[axis], axes[earlier % axis])
                for column in range(size):
                    axes[axis, column] -= overlap * axes[earlier % axis, column]
            length = np.sqrt(_dot(axes[axis], axes[axis]))
            for column in range(size):
                axes[axis, column] = axes[axis, column] / length if length > 1e-6 * trace else 0.0
    return axes


@kernel
def _dot(one: Float32s, other: Float32s) -> np.float32:
    total = np.float32(0)
    for index in range(len(one)):
        total += one[index] * other[index]
    return total
