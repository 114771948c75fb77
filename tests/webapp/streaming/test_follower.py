import pytest

from tests.webapp.series import batch_of, points
from webapp.metrics import series
from webapp.metrics.live import Slice
from webapp.runs import lifecycle
from webapp.streaming import polling
from webapp.streaming.follower import Follower
from webapp.worker_interface.payloads import Outcome


def start_and_values(part):
    return part and (part.start, part.values)


def poll(follower):
    return follower.poll(polling.poll({follower.run_id: None})[follower.run_id])


@pytest.fixture
def following(run, start):
    job, follower = start(run), Follower(run.id)
    poll(follower)
    assert not follower.missing()
    return job, follower


def test_any_number_of_followed_runs_take_three_queries_and_unchanged_ones_one(
    submit, start, django_assert_num_queries
):
    runs = [submit() for _ in range(3)]
    for run in runs[:2]:
        start(run).write(batch_of({"a": points([0.0])}))
    with django_assert_num_queries(3):
        polled = polling.poll(dict.fromkeys([*(run.id for run in runs), "gone"]))
    assert [polled.pop(run.id).counts for run in runs[:2]] == [{"a": 1}] * 2
    with django_assert_num_queries(1):
        assert polling.poll(polled) == polled != {}


def test_a_hole_in_redis_is_filled_from_the_database_in_order(following):
    job, follower = following
    assert start_and_values(follower.accept(Slice.of("a", 1, 0, points([0.0])))) == (0, [0])
    assert follower.accept(Slice.of("a", 1, 2, points([2.0]))) is None
    job.write(batch_of({"a": points([0.0, 1.0, 2.0])}))
    poll(follower)
    assert follower.missing() == ("a", 1, 3)
    assert start_and_values(follower.fill("a", 1, series.read(follower.run_id, "a", 1, 3))) == (1, [1, 2])
    assert not follower.missing()
    assert start_and_values(follower.accept(Slice.of("a", 1, 2, points([2.0, 3.0])))) == (3, [3])


def test_a_lost_attempts_points_are_not_shown_and_the_next_begins_with_a_cut(following, run, start):
    _, follower = following
    follower.accept(Slice.of("a", 1, 0, points([0.0])))
    lifecycle.close_attempt(lifecycle.locked(run.id), Outcome.FAULT, "Lost.")
    poll(follower)
    assert follower.accept(Slice.of("a", 1, 1, points([1.0]))) is None
    start(run)
    assert poll(follower) == [("cut", {"attempt": 2, "counts": {}})]
    assert follower.accept(Slice.of("a", 1, 0, points([9.0]))) is None
    assert start_and_values(follower.accept(Slice.of("a", 2, 0, points([5.0])))) == (0, [5])
