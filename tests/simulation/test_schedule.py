import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.simulation import networks
from trimtab.simulation.training.analytical import simulate
from trimtab.simulation.training.pipeline import PassTime, play
from trimtab.workload.schedules import SCHEDULES
from trimtab.workload.schedules.passes import PassKind, Turn, handoffs, in_flight, passes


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


SPLITTING = ["ZeroBubble", "DualPipe", "DualPipeV"]


@given(st.sampled_from(SPLITTING), st.integers(1, 4), st.integers(0, 9), st.randoms(use_true_random=False))
def test_every_schedule_runs_each_pass_once_and_in_a_possible_order(name, pairs, more, random):
    stages, micro_batches = 2 * pairs, 4 * pairs + 2 * more
    schedule = SCHEDULES[name](stages, 1, micro_batches)
    times = times_of(schedule, lambda *_: random.uniform(1, 3), random.uniform(0, 1))
    for stage in range(stages):
        order = list(passes(schedule, stage, micro_batches))
        assert len(order) == 3 * micro_batches * len(schedule.routes[0]) // stages
        assert all(order.index(one) > order.index(one._replace(kind=one.kind - 1)) for one in order if one.kind)
    assert total(schedule, times, micro_batches, 1000) == pytest.approx(step_by_step(schedule, times, micro_batches))


@pytest.mark.parametrize("micro_batches", [20, 400])
@pytest.mark.parametrize(("name", "bubble", "held"), [("ZeroBubble", 7, 8), ("DualPipe", 3, 9), ("DualPipeV", 7, 17)])
def test_bubbles_and_memory_of_the_schedules_that_split_the_backward_pass(name, bubble, held, micro_batches):
    """With passes of equal length, little more than the wait for the first forward pass is left."""
    schedule = SCHEDULES[name](8, 1, micro_batches)
    work = 3 * micro_batches * len(schedule.routes[0]) // 8
    assert total(schedule, times_of(schedule, lambda *_: 1), micro_batches) == work + bubble
    assert max(sum(peak) for stage in range(8) for peak in in_flight(schedule, stage, micro_batches)) == held


@pytest.mark.parametrize("name", SPLITTING)
def test_the_steady_pace_holds_with_a_heavy_output_layer(name):
    schedule = SCHEDULES[name](8, 1, 200)
    times = times_of(schedule, lambda kind, last: (1.0, 1.3, 0.7)[kind] * (1 + 0.4 * last), send=0.1)
    assert total(schedule, times, 200) == pytest.approx(total(schedule, times, 200, 1000), rel=0.01)


@pytest.mark.parametrize("name", SPLITTING)
def test_network_mode_plays_the_same_schedule(name):
    layout = {"pp": 4, "ep": 2, "schedule": name}
    iteration = networks.training(8, networks.MOE, parallelism=layout, batch={"global": 16}, overlap=["DP"])
    figures = networks.hardware("h100", 8)
    assert networks.seconds(iteration, figures) == pytest.approx(
        simulate(iteration, figures, draw=True).seconds, rel=0.03
    )
