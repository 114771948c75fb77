"""What the server makes of a run that its `stopping` has ended."""

import pytest

from rlcore.core.errors import SpecError
from tests.training import tiny_spec
from tests.webapp.series import batch_of
from webapp.analysis import curves, scores
from webapp.metrics.points import Points
from webapp.runs import launch, lifecycle
from webapp.runs.models import Run
from webapp.sweeps import control
from webapp.worker_interface.payloads import AttemptResult, Outcome

SPEC = tiny_spec(seeds=[0, 1], evaluation={}, stopping={"target_return": 9}, videos={"every": 100})


@pytest.fixture
def runs(user, start, save):
    """One that stopped at step 32 with 9, and one that used its budget and has 5."""
    runs = launch.submit(user, SPEC).runs_in_order()
    for run, step, score, reason in zip(runs, (32, 160), (9, 5), ("It was good enough.", ""), strict=True):
        job = start(run)
        job.write(batch_of({"eval/return": Points.of([16, step], [1, score], [1e9, 1e9])}))
        save(job, run, step)
        job.finish_attempt(AttemptResult(outcome=Outcome.SUCCEEDED, message=reason))
    return [Run.objects.get(pk=run.pk) for run in runs]


def test_an_early_stop_has_its_reason_and_its_last_video(runs):
    assert [(run.stopped_early, run.reason) for run in runs] == [(True, "It was good enough."), (False, "")]
    assert [[playback.step for playback in run.playbacks.all()] for run in runs] == [[32], [160]]


@pytest.mark.parametrize("step", [None, 160])
def test_statistics_count_an_early_stop_and_say_so(runs, step):
    grid = scores.grid(runs, scores.ScoreOptions(step=step))
    assert grid.cells["ppo"]["CartPole-v1"].scores == [9, 5]
    for notes in (grid.notes, curves.chart(runs, "eval/return", curves.View())["notes"]):
        assert any(note.startswith("1 of the runs stopped early") for note in notes)


def test_an_early_stop_is_no_seed_of_the_same_hyperparameters_without_the_rule(runs, submit):
    plain = submit(seeds=[2], evaluation={})
    assert len(scores.grid([*runs, plain], scores.ScoreOptions()).cells) == 2


def test_a_user_can_lift_the_rule_but_a_sweep_does_not(runs, user):
    lifecycle.continue_training(runs[0].id, "a sweep", None, 320)
    assert Run.objects.get(pk=runs[0].pk).stopped_early
    lifecycle.resume(runs[0].id, user)
    lifecycle.resume(runs[1].id, user, 320)
    resumed = [Run.objects.get(pk=run.pk) for run in runs]
    assert [(run.state, run.steps, "stopping" in run.spec) for run in resumed] == [
        ("queued", 160, False),
        ("queued", 320, True),
    ]


def test_a_population_cannot_stop_early(user):
    sweep = {"method": "pbt", "trials": 4, "space": {"gamma": {"low": 0.5, "high": 0.9}}}
    with pytest.raises(SpecError, match="stopping: A population's members must all reach each generation"):
        control.create(user, SPEC | {"evaluation": {"episodes": 1}, "snapshots": {}, "sweep": sweep})
