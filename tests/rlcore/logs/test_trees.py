"""How files become trainings: their order, their restarts, and which files belong together."""

import io
import itertools

import numpy as np
import pytest

from rlcore.logs.trees import LogTree
from tests.logs import START, curve, events, log_files, monitor, progress

MEAN = "rollout/ep_rew_mean"


def trainings(tree):
    return list(LogTree(log_files(tree)))


def points(training, name="episode/return"):
    return training.log.curves[name].steps.tolist(), training.log.curves[name].values.tolist()


def test_a_monitor_that_was_appended_to_keeps_its_order_though_its_clock_restarts():
    (training,) = trainings({"a/monitor.csv": monitor([1, 2, 3, 4]) + "5,100,0.5\n6,100,1.5\n7,100,2.5\n"})
    assert points(training) == ([100, 200, 300, 400, 500, 600, 700], [1, 2, 3, 4, 5, 6, 7])
    assert "line 7" in " ".join(training.log.notes)


@pytest.mark.parametrize("kind", ["progress", "one event file", "two event files"])
def test_steps_that_start_over_are_another_training(kind):
    first, second = curve(MEAN, [10, 20, 30, 40]), curve(MEAN, [70, 80, 90])
    tree = {
        "progress": {"a/progress.csv": progress(*((step, row[MEAN]) for step, row in first + second))},
        "one event file": {"a/events.out.tfevents.1": events(*first, *second)},
        "two event files": {
            "a/events.out.tfevents.9": events(*first),
            "a/events.out.tfevents.10": events(*second, began=START + 60),
        },
    }[kind]
    one, other = trainings(tree)
    assert (points(one, MEAN)[1], points(other, MEAN)) == ([10, 20, 30, 40], ([100, 200, 300], [70, 80, 90]))
    assert all("start over" in " ".join(training.log.notes) for training in (one, other))


@pytest.mark.parametrize("kind", ["progress", "events", "events with purge_step"])
def test_steps_that_go_back_to_the_middle_supersede(kind):
    first, second = curve(MEAN, [1, 2, 3, 4]), curve(MEAN, [30, 40, 50], first_step=300)
    tree = {"a/progress.csv": progress(*((step, row[MEAN]) for step, row in first + second))}
    if kind != "progress":
        purge_step = 300 if "purge" in kind else None
        tree = {
            "a/events.out.tfevents.1": events(*first),
            "a/events.out.tfevents.2": events(*second, began=START + 60, purge_step=purge_step),
        }
    (training,) = trainings(tree)
    assert points(training, MEAN) == ([100, 200, 300, 400, 500], [1, 2, 30, 40, 50])
    assert "go back to 300" in " ".join(training.log.notes)


def test_parallel_environments_that_report_a_little_out_of_order_are_no_restart():
    steps = [step + 150 * (step % 300 == 0) for step in range(1000, 5000, 100)]
    rows = [(step, {"charts/episodic_return": step}) for step in steps]
    (training,) = trainings({"a/events.out.tfevents.1": events(*rows)})
    assert points(training) == (steps, steps)


def test_an_unreadable_file_keeps_no_other_out_and_all_that_are_passed_over_are_named():
    tree = LogTree(
        log_files(
            {
                "a/monitor.csv": monitor([1, 2]),
                "a/progress.csv": "",
                "a/events.out.tfevents.1": "some text, of more than a record's head",
                "a/evaluations.npz": "no zip",
                "a/params.json": "{",
                "a/model.zip": "x",
                "a/eval/monitor.csv": monitor([500]),
                "b/c/config.yml": "gamma: 0.9",
            }
        )
    )
    assert [points(training) for training in tree] == [([100, 200], [1, 2])]
    assert [file.path.removeprefix("a/") for file in tree.passed_over] == [
        *("eval/monitor.csv", "evaluations.npz", "events.out.tfevents.1", "model.zip", "params.json"),
        *("progress.csv", "b/c/config.yml"),
    ]


@pytest.mark.parametrize(
    "layout",
    [("seed_{}/monitor.csv", "seed_{}/PPO_1/"), ("monitors/seed_{}/monitor.csv", "tb/PPO_{}/")],
    ids=["nested", "apart"],
)
def test_a_monitor_and_the_events_of_the_same_training_are_one_even_if_seeds_ran_at_once(layout):
    tree, returns = {}, {0: [11, 25, 12], 1: [40, 18, 32]}
    for seed, values in returns.items():
        means = np.cumsum(values) / [1, 2, 3]
        tree[f"logs/{layout[0].format(seed)}"] = monitor(values, START + seed / 10)
        tree[f"logs/{layout[1].format(seed)}events.out.tfevents.1"] = events(*curve(MEAN, means))
    found = {one.labels.seed: (points(one)[1], points(one, MEAN)[1]) for one in trainings(tree)}
    assert found == {0: ([11, 25, 12], [11, 18, 16]), 1: ([40, 18, 32], [40, 29, 30])}


def test_the_evaluations_of_the_zoo_are_means_and_an_array_of_objects_is_never_unpickled():
    def saved(results):
        np.savez(file := io.BytesIO(), timesteps=[100, 200], results=results)
        return {"a/evaluations.npz": file.getvalue()}

    (training,) = trainings(saved([[1, 3], [10, 30]]))
    assert points(training, "eval/return") == ([100, 200], [2, 20])
    tree = LogTree(log_files(saved(np.array([itertools.count, 1], object))))
    assert (list(tree), "plain arrays of numbers" in tree.passed_over[0].reason) == ([], True)
