import pytest
from hypothesis import given
from hypothesis import strategies as st

from trimtab.simulation.training.pipeline import PassTime, play
from trimtab.workload.schedules import SCHEDULES
from trimtab.workload.schedules.passes import PassKind, Turn, handoffs, passes


def times_of(schedule, seconds, send=0, blocks=False):
    """`seconds` takes a kind of pass, and whether its chunk has the loss."""
    sent = {(one.sender, one.sent) for one in handoffs(schedule) if one.sender != one.receiver}
    times = {}
    for route in schedule.routes:
        for stage, chunk in route:
            for kind in schedule.kinds:
                own = send * ((stage, Turn(kind, chunk)) in sent)
                times[stage, Turn(kind, chunk)] = PassTime(
                    seconds(kind, (stage, chunk) == route[-1]), own, own * blocks
                )
    return times


def total(schedule, times, micro_batches, most_played=0):
    played = play(schedule, times, [0] * schedule.stages, micro_batches, most_played)
    return max(played.free) + played.skipped_seconds


def step_by_step(schedule, times, micro_batches):
    """Each stage takes its next pass as soon as that pass's input has arrived."""
    queues = [list(passes(schedule, stage, micro_batches)) for stage in range(schedule.stages)]
    feeders = {(one.receiver, one.fed): (one.sender, one.sent) for one in handoffs(schedule)}
    free, arrived = [0] * schedule.stages, {}
    while any(queues):
        stuck = True
        for stage, queue in enumerate(queues):
            if not queue:
                continue
            turn, micro_batch = (stage, queue[0][:2]), queue[0].micro_batch
            if turn in feeders and (feeders[turn], micro_batch) not in arrived:
                continue
            stuck, _ = False, queue.pop(0)
            end = max(free[stage], arrived.get((feeders.get(turn), micro_batch), 0)) + times[turn].seconds
            free[stage], arrived[turn, micro_batch] = end + times[turn].blocked, end + times[turn].send
        assert not stuck
    return max(free)


@pytest.mark.parametrize(
    ("stages", "chunks", "micro_batches"), [(1, 1, 7), (4, 1, 2), (4, 1, 1001), (8, 3, 64), (8, 2, 60)]
)
def test_equal_stages_have_the_textbook_bubble(stages, chunks, micro_batches):
    schedule = SCHEDULES["OneFOneB"](stages, chunks, micro_batches)
    times = times_of(schedule, lambda kind, _: 1 if kind is PassKind.FORWARD else 2)
    assert total(schedule, times, micro_batches) == 3 * (micro_batches * chunks + stages - 1)


@given(st.integers(2, 6), st.integers(1, 3), st.integers(1, 5), st.booleans(), st.randoms(use_true_random=False))
def test_the_schedule_is_that_of_stages_that_follow_their_own_order(stages, chunks, rounds, blocks, random):
    micro_batches = rounds * random.randrange(stages, 2 * stages) - (chunks == 1)
    schedule = SCHEDULES["OneFOneB"](stages, chunks, micro_batches)
    times = times_of(schedule, lambda *_: random.uniform(1, 3), random.uniform(0, 1), blocks)
    assert total(schedule, times, micro_batches, 1000) == pytest.approx(step_by_step(schedule, times, micro_batches))


@given(st.integers(2, 8), st.integers(1, 4), st.floats(0, 1), st.floats(0, 0.5), st.booleans())
def test_the_steady_pace_stands_in_for_playing_every_micro_batch(stages, chunks, output_layer, send, blocks):
    schedule = SCHEDULES["OneFOneB"](stages, chunks, 20 * stages)
    times = times_of(schedule, lambda kind, last: (1 + output_layer * last) * (1 + kind), send, blocks)
    assert total(schedule, times, 20 * stages) == pytest.approx(total(schedule, times, 20 * stages, 1000), rel=0.005)
