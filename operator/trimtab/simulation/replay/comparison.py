"""Times each strategy of the `collectives` study on real ranks, and checks its numbers against a single process's."""

import statistics
from functools import partial

import numpy as np
from mpi4py import MPI

from trimtab.api.simulation.collectives import Strategy
from trimtab.simulation.replay import layer
from trimtab.simulation.replay.communicator import WARM_UP_CALLS, Communicator
from trimtab.simulation.replay.exchanges import BlockExchange, Floats
from trimtab.simulation.replay.plan import ELEMENT_BYTES, Study

TOLERANCE = 1e-4
"""Of the largest value. The strategies add 32-bit floats in different orders."""


def compare(comm: Communicator, study: Study, repeats: int) -> None:
    world, elements = comm.world, study.block_bytes // ELEMENT_BYTES
    partners = study.partners_among(world.size)
    exchanges = [BlockExchange(strategy, world, partners, elements) for strategy in Strategy]
    block, total = _block(world.rank, elements), np.zeros(elements, np.float32)
    errors = [_pattern_error(exchange, block, total) for exchange in exchanges]
    if study.partners is None:
        whole = world.bcast(layer.whole_layer(world.size) if world.rank == 0 else None)
        on_layer = [_layer_error(strategy, world, partners, whole) for strategy in Strategy]
        errors = np.maximum(errors, on_layer).tolist()
    for strategy, error in zip(Strategy, errors, strict=True):
        comm.stop_on(None if error <= TOLERANCE else _disagreement(strategy, world.rank, error))

    def rounds(exchange: BlockExchange) -> None:
        for _ in range(study.rounds):
            exchange.gather(block)
            exchange.sum(total)

    # The strategies take turns, so that a busy moment falls on all alike.
    times = [[comm.time(partial(rounds, exchange)) for exchange in exchanges] for _ in range(WARM_UP_CALLS + repeats)]
    for index, exchange in enumerate(exchanges):
        comm.report(
            strategy=exchange.strategy,
            seconds=statistics.median(turn[index] for turn in times[WARM_UP_CALLS:]),
            error=world.allreduce(errors[index], MPI.MAX),
            buffer_bytes=world.allreduce(exchange.buffer_bytes, MPI.MAX),
        )


def _block(rank: int, elements: int) -> Floats:
    return np.random.default_rng(rank).standard_normal(elements, np.float32)


def _part(rank: int, blocks: Floats) -> Floats:
    """What a rank returns for the blocks that it read; no two ranks return the same."""
    return np.asarray(np.sin(blocks + np.float32(rank)))


def _pattern_error(exchange: BlockExchange, block: Floats, total: Floats) -> float:
    """One round at full size, against the same sum made here with no messages."""
    me = exchange.world.rank
    exchange.gather(block)
    for read, written in zip(exchange.gathered_rows, exchange.part_rows, strict=True):
        exchange.parts[written] = _part(me, exchange.gathered[read])
    exchange.sum(total)
    return _error(total, sum((_part(rank, block) for rank in exchange.readers), _part(me, block)))


def _layer_error(strategy: Strategy, world: MPI.Intracomm, partners: list[list[int]], whole: Floats) -> float:
    own = slice(world.rank * layer.TOKENS_PER_RANK, (world.rank + 1) * layer.TOKENS_PER_RANK)
    weights, tokens = layer.LayerWeights.of_ranks([world.rank]), layer.input_tokens(world.size)[own]
    exchange, total = BlockExchange(strategy, world, partners, tokens.size), np.zeros(tokens.size, np.float32)
    for sublayer in (weights.attention, weights.mlp):
        exchange.gather(layer.norm(tokens).ravel())
        exchange.parts[:] = sublayer(exchange.gathered.reshape(-1, layer.HIDDEN)).reshape(world.size, -1)
        exchange.sum(total)
        tokens += total.reshape(tokens.shape)
    return _error(tokens, whole[own])


def _error(found: Floats, expected: Floats) -> float:
    """A block of a few elements may sum to nearly nothing, so the scale is at least that of its terms."""
    return float(np.abs(found - expected).max() / max(np.abs(expected).max(), 1))


def _disagreement(strategy: Strategy, rank: int, error: float) -> str:
    return (
        f"With {strategy.meaning}, rank {rank} got other numbers than a single process computes "
        f"(off by {error:.2g} of the largest); check that rank's links and memory."
    )
