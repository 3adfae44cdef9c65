"""A fabric as nodes and cables."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

SCALE_UP, SCALE_OUT, HOST = range(3)


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes are the devices, then one host port for each, then the switches. Only switches forward.

    Cables are full duplex: cable c is link 2c from its first end to its second, and link 2c + 1 back.
    """

    devices: int
    switches: tuple[str, ...]
    """Their names."""
    ends: NDArray[np.int64]
    """[cables, 2], the lower node first."""
    planes: NDArray[np.int64]
    """[cables]: SCALE_UP, SCALE_OUT or HOST."""
    bandwidths: NDArray[np.float64]
    """[cables]: line rates, less the share that is lost."""
    delays: NDArray[np.float64]
    """[cables]: seconds, one way."""
    losses: NDArray[np.float64]
    """[cables]: the share of packets that is lost."""

    @property
    def first_switch(self) -> int:
        return 2 * self.devices

    @property
    def nodes(self) -> int:
        return self.first_switch + len(self.switches)

    @cached_property
    def links(self) -> NDArray[np.int64]:
        """[links, 2]: from which node to which."""
        return np.stack([self.ends, self.ends[:, ::-1]], axis=1).reshape(-1, 2)

    def name(self, node: int) -> str:
        if node >= self.first_switch:
            return self.switches[node - self.first_switch]
        return f"device {node}" if node < self.devices else f"host of device {node - self.devices}"

    def islands(self) -> NDArray[np.int64]:
        """[nodes]: a number that switches share if cables between switches join them."""
        return connected(self.ends[self.ends[:, 0] >= self.first_switch], self.nodes)

    def switches_of(self, plane: int) -> NDArray[np.int64]:
        """The plane's switches: first those that devices are plugged into, then the others."""
        ends, access = self.ends[self.planes == plane], self.access_switches(plane)
        return np.concatenate([access, np.setdiff1d(ends[ends >= self.first_switch], access)])

    def access_switches(self, plane: int) -> NDArray[np.int64]:
        """The plane's switches that devices are plugged into, in order."""
        lower, upper = self.ends[self.planes == plane].T
        return np.unique(upper[(lower < self.devices) & (upper >= self.first_switch)])


def connected(edges: NDArray[np.int64], nodes: int) -> NDArray[np.int64]:
    """[nodes]: the connected component of each, given `edges[count, 2]`, numbered in order of their first nodes."""
    from scipy.sparse import coo_array, csgraph  # slow to load, and few runs need it

    matrix = coo_array((np.ones(len(edges), bool), tuple(edges.T)), shape=(nodes, nodes))
    return np.asarray(csgraph.connected_components(matrix, directed=False)[1], np.int64)
