"""The logs of a script that is still writing them."""

from collections import defaultdict

import pytest

from rlcore.logs.following import LogFollower
from tests.logs import curve, events, log_files, monitor, progress

MEAN = "rollout/ep_rew_mean"


def versioned(tree):
    return [(file, file.open().read()) for file in log_files(tree)]


def followed(trees, step=0, present=None):
    follower, points = LogFollower(step, versioned(present or {})), defaultdict(list)
    for tree, ended in [*((tree, False) for tree in trees), (trees[-1], True)]:
        for name, new in follower.poll(versioned(tree), ended):
            points[name] += zip(new.steps.tolist(), new.values.tolist(), strict=True)
    return points, follower


@pytest.mark.parametrize(
    ("name", "content", "metric"),
    [
        ("monitor.csv", monitor([10.5, 20.5, 30.5]), "episode/return"),
        ("progress.csv", progress((100, 10.5), (200, 20.5), (300, 30.5)), MEAN),
        ("events.out.tfevents.1", events(*curve(MEAN, [10.5, 20.5, 30.5])), MEAN),
    ],
    ids=["monitor", "progress", "events"],
)
def test_a_file_that_grows_byte_by_byte_gives_each_point_once_and_whole(name, content, metric):
    points, follower = followed([{name: content[:size]} for size in range(len(content) + 1)])
    assert (points[metric], follower.step) == ([(100, 10.5), (200, 20.5), (300, 30.5)], 300)
    assert follower.take_notes() == []


def test_a_progress_file_that_is_rewritten_for_a_new_column_doubles_nothing():
    wider = progress((100, 1, ""), (200, 2, 9), header=f"time/total_timesteps,{MEAN},train/loss")
    points, _ = followed([{"progress.csv": progress((100, 1))}, *[{"progress.csv": wider}] * 2])
    assert points == {MEAN: [(100, 1), (200, 2)], "train/loss": [(200, 9)]}


def test_a_metric_in_two_kinds_of_file_is_taken_from_one():
    tree = {
        "progress.csv": progress((100, 1), (200, 2)),
        "events.out.tfevents.1": events(*curve(MEAN, [1, 2])),
    }
    assert followed([tree])[0] == {MEAN: [(100, 1), (200, 2)]}


def test_logs_that_came_with_the_code_are_not_the_runs_and_a_resumed_monitor_counts_on():
    old = {"old/events.out.tfevents.1": events(*curve(MEAN, [1])), "monitor.csv": monitor([1, 2])}
    points, _ = followed([old, old | {"monitor.csv": monitor([7], began=1_800_000_000)}], 5000, old)
    assert (points["episode/return"], MEAN in points) == ([(5100, 7)], False)


def test_a_resumed_script_that_counts_from_zero_again_is_told_so():
    points, follower = followed([{"progress.csv": progress((100, 1), (200, 2), (300, 3))}], step=200)
    assert (points[MEAN], "had come to step 200" in follower.take_notes()[0]) == ([(300, 3)], True)
