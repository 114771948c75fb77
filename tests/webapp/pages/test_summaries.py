from math import inf, nan

import pytest

from webapp.metrics import series
from webapp.metrics.models import Series
from webapp.metrics.points import Points
from webapp.pages import playbacks, tasks
from webapp.runs.models import Playback


@pytest.mark.parametrize(
    ("returns", "expected"),
    [
        ([], (None, None, None, None)),
        ([5], (5, None, 5, 5)),
        ([1, 3], (2, 2**0.5, 1, 3)),
        ([9, 1, 2], (4, 19**0.5, 1, 9)),
        ([1, "Infinity"], (inf, nan, 1, inf)),
    ],
)
def test_a_playback_shows_the_mean_sample_deviation_and_range_of_its_returns(returns, expected):
    assert playbacks._row(Playback(returns=returns))[1:] == pytest.approx(expected, nan_ok=True)


def test_each_task_shows_the_mean_over_seeds_of_their_latest_values(submit, reported):
    def seed(state, values_by_name):
        run = submit()
        run.state, run.plan["spec"]["evaluation"]["tasks"] = state, "held_out"
        series.append(
            run.id,
            {name: Points.of([1, 2], [99, value], [1, 2]) for name, value in values_by_name.items()},
        )
        return run

    runs = [
        seed("succeeded", {"eval/tasks/10/return": 1, "eval/tasks/0/return": 2, "eval/tasks/2/return": nan}),
        seed("running", {"eval/tasks/0/return": 5, "eval/tasks/0/success": 1, "eval/return": 7}),
        seed("paused", {}),
    ]
    seed("succeeded", {"eval/tasks/0/return": 1000})
    series.append(runs[2].id, {"eval/tasks/10/return": Points.of([1], [3], [1])})
    Series.objects.create(run=runs[2], name="eval/tasks/0/return")
    assert tasks.metrics_by_task(runs) == {
        "kind": "held-out",
        "rows": [
            {"task": 0, "return": 3.5, "success": 1},
            {"task": 2, "return": "NaN"},
            {"task": 10, "return": 2},
        ],
        "has": {"return_before": False, "return": True, "success_before": False, "success": True},
        "seeds": 2,
        "unfinished": 2,
    }
    assert tasks.metrics_by_task([seed("queued", {})])["seeds"] == 0
    assert [tasks.metrics_by_task(other) for other in ([], [submit()], [reported({})])] == [None] * 3
