"""Finds the actors, channels and links that must behave alike, so that one of each kind can stand for the rest.

This is colour refinement. Two things keep one colour only while they have, for every colour and kind of connection,
the same number of such neighbours. Nothing in the simulation can then tell them apart, so folding them is exact.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Colours = NDArray[np.uint64]


class Classes(NamedTuple):
    of: Ints
    """The class of each thing."""
    first: Ints
    """The first thing of each class."""

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.of, minlength=len(self.first))


def colour(*columns: NDArray[np.generic]) -> Colours:
    """A hash of each row. Floats that differ only by rounding get the same one, nearly always."""
    mixed = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        if column.dtype.kind == "f":
            column = (column.astype(np.float64).view(np.uint64) + (1 << 11)) >> 12
        mixed = (mixed ^ column.astype(np.uint64)) + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):  # splitmix64
            mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    return mixed


def classes_of(colours: Colours) -> Classes:
    """Groups equal colours into classes, numbered in order of appearance."""
    _, first, of = np.unique(colours, return_index=True, return_inverse=True)
    return Classes(np.argsort(np.argsort(first))[of], np.sort(first))


def summed(colours: Colours, owners: Ints, count: int) -> Colours:
    """For each owner, a hash of the multiset of its colours."""
    total = np.zeros(count, np.uint64)
    np.add.at(total, owners, colours)
    return total


def refine(colours: Colours, ends: tuple[Ints, Ints], labels: Colours) -> Colours:
    """Splits the colours of a graph's nodes until they are stable; edge e joins `ends[0][e]` and `ends[1][e]`."""
    count = 0
    while count < (count := len(np.unique(colours))):
        for near, far in ends, ends[::-1]:
            colours = colour(colours, summed(colour(labels ^ colours[far]), near, len(colours)))
    return colours
