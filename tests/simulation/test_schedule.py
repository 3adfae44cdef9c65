import pytest
from hypothesis import given
from hypothesis import strategies as st

from trimtab.simulation.training.schedule import Leg, play
from trimtab.workload.pipeline import receiver, stage_order


def route_of(stages, chunks, seconds, send=0, blocks=False):
    """`seconds` gives each leg's."""
    places = [stage for _ in range(chunks) for stage in range(stages)]
    sends = [send] * (len(places) - 1) + [0]
    legs = zip(places + places[::-1], sends * 2, strict=True)
    return [Leg(stage, seconds(at), send, send * blocks, 0) for at, (stage, send) in enumerate(legs)]


def total(route, stages, micro_batches, most_played=0):
    played = play(route, [0] * stages, micro_batches, most_played)
    return max(played.free) + played.skipped_seconds


def step_by_step(route, stages, chunks, micro_batches):
    """Each stage takes its next pass as soon as that pass's input has arrived."""
    queues = [stage_order(stage, stages, chunks, micro_batches) for stage in range(stages)]
    free, arrived = [0] * stages, {}
    while any(queues):
        stuck = True
        for stage, queue in enumerate(queues):
            position = queue[0].chunk * stages + stage if queue else None
            if not queue or ((stage, queue[0]) not in arrived and (position or queue[0].backward)):
                continue
            stuck, done = False, queue.pop(0)
            leg = route[-1 - position if done.backward else position]
            end = max(free[stage], arrived.get((stage, done), 0)) + leg.seconds
            free[stage] = end + leg.blocked
            arrived.setdefault(
                receiver(stage, done, stages, chunks) or (stage, done._replace(backward=True)), end + leg.send
            )
        assert not stuck
    return max(free)


@pytest.mark.parametrize(
    ("stages", "chunks", "micro_batches"), [(1, 1, 7), (4, 1, 2), (4, 1, 1001), (8, 3, 64), (8, 2, 60)]
)
def test_equal_stages_have_the_textbook_bubble(stages, chunks, micro_batches):
    route = route_of(stages, chunks, lambda at: 1 if at < stages * chunks else 2)
    assert total(route, stages, micro_batches) == 3 * (micro_batches * chunks + stages - 1)


@given(st.integers(2, 6), st.integers(1, 3), st.integers(1, 5), st.booleans(), st.randoms(use_true_random=False))
def test_the_schedule_is_that_of_stages_that_follow_their_own_order(stages, chunks, rounds, blocks, random):
    route = route_of(stages, chunks, lambda _: random.uniform(1, 3), random.uniform(0, 1), blocks)
    micro_batches = rounds * random.randrange(stages, 2 * stages) - (chunks == 1)
    expected = step_by_step(route, stages, chunks, micro_batches)
    assert total(route, stages, micro_batches, most_played=1000) == pytest.approx(expected)


@given(st.integers(2, 8), st.integers(1, 4), st.floats(0, 1), st.floats(0, 0.5), st.booleans())
def test_the_steady_pace_stands_in_for_playing_every_micro_batch(stages, chunks, output_layer, send, blocks):
    half = stages * chunks

    def seconds(at):
        return (1 + output_layer * (at in (half - 1, half))) * (1 if at < half else 2)

    route = route_of(stages, chunks, seconds, send, blocks)
    assert total(route, stages, 20 * stages) == pytest.approx(total(route, stages, 20 * stages, 1000), rel=0.005)
