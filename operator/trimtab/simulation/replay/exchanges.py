"""Four ways for ranks to gather their partners' blocks, and to sum the blocks that come back."""

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from trimtab.api.simulation.collectives import Strategy

Floats = NDArray[np.float32]

_GATHER, _SUM = 1, 2  # message tags


class BlockExchange:
    """Call `gather`, write `parts[part_rows]` from `gathered[gathered_rows]`, and call `sum`.

    Those rows stand for `sources`: this rank and its partners, ascending.
    """

    def __init__(self, strategy: Strategy, world: MPI.Intracomm, partners: list[list[int]], elements: int) -> None:
        self.strategy, self.world, self.partners = strategy, world, partners[world.rank]
        self.readers = [rank for rank, theirs in enumerate(partners) if world.rank in theirs]
        self.sources = sorted([world.rank, *self.partners])
        own_rows = list(range(len(self.sources)))
        gathers_all = strategy in (Strategy.COLLECTIVES, Strategy.HYBRID)
        sums_all = strategy is Strategy.COLLECTIVES
        self.gathered_rows = self.sources if gathers_all else own_rows
        self.part_rows = self.sources if sums_all else own_rows
        self.gathered = np.zeros((world.size if gathers_all else len(own_rows), elements), np.float32)
        self.parts = np.zeros((world.size if sums_all else len(own_rows), elements), np.float32)
        waiting = 0 if sums_all else len(self.readers) if strategy is Strategy.ALL_TO_ALL else min(len(self.readers), 1)
        self._arrivals = np.zeros((waiting, elements), np.float32)
        self._row = {source: row for row, source in enumerate(self.sources)}
        self._partner_places = self._places({rank: self._row[rank] for rank in self.partners})
        self._reader_places = self._places({rank: row for row, rank in enumerate(self.readers)})
        self._block_places = self._places(dict.fromkeys(self.readers, 0))

    @property
    def buffer_bytes(self) -> int:
        return self.gathered.nbytes + self.parts.nbytes + self._arrivals.nbytes

    def gather(self, block: Floats) -> None:
        world = self.world
        if self.strategy in (Strategy.COLLECTIVES, Strategy.HYBRID):
            world.Allgather(block, self.gathered)
            return
        self.gathered[self._row[world.rank]] = block
        if self.strategy is Strategy.ALL_TO_ALL:
            world.Alltoallv((block, self._block_places), (self.gathered, self._partner_places))
            return
        receives = [world.Irecv(self.gathered[self._row[rank]], rank, _GATHER) for rank in self.partners]
        MPI.Request.Waitall(receives + [world.Isend(block, rank, _GATHER) for rank in self.readers])

    def sum(self, total: Floats) -> None:
        """Fills `total` with the sum of the parts that this rank and its readers made for it."""
        world = self.world
        if self.strategy is Strategy.COLLECTIVES:
            world.Reduce_scatter_block(self.parts, total)
            return
        total[:] = self.parts[self._row[world.rank]]
        if self.strategy is Strategy.ALL_TO_ALL:
            world.Alltoallv((self.parts, self._partner_places), (self._arrivals, self._reader_places))
            for arrival in self._arrivals:
                total += arrival
            return
        sends = [world.Isend(self.parts[self._row[rank]], rank, _SUM) for rank in self.partners]
        # Each rank starts with another reader, so that no link serves them all at once.
        for rank in sorted(self.readers, key=lambda rank: (world.rank - rank) % world.size):
            world.Recv(self._arrivals[0], rank, _SUM)
            total += self._arrivals[0]
        MPI.Request.Waitall(sends)

    def _places(self, rows: dict[int, int]) -> tuple[list[int], list[int]]:
        """Counts and displacements by rank, for a buffer in which these ranks have these rows."""
        elements, ranks = self.parts.shape[1], range(self.world.size)
        return [elements * (rank in rows) for rank in ranks], [elements * rows.get(rank, 0) for rank in ranks]
