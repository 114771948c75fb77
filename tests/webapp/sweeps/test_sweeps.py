"""Sweeps on the real database and run life-cycle. Only the scores are made up."""

import math
import random
from importlib import import_module

import pytest
from django.apps import apps

from rlcore.core.errors import SpecError
from rlcore.spec import text
from tests.training import tiny_spec
from tests.webapp.series import batch_of
from webapp.core.errors import Conflict
from webapp.metrics.points import Points
from webapp.runs import lifecycle, trash
from webapp.runs.models import Run, Snapshot
from webapp.sweeps import control, engine, preflight
from webapp.sweeps.models import Sweep
from webapp.sweeps.report import report
from webapp.worker_interface.payloads import AttemptResult, Outcome

RATES = {"learning_rate": {"low": 1e-5, "high": 1e-1, "log": True}}
GAMMAS = {"gamma": [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]}


def sweep_spec(space, steps=900, seeds=(0, 1), rest=None, **search):
    spec = tiny_spec(steps=steps, seeds=list(seeds), evaluation={"episodes": 1}, **rest or {})
    return spec | {"sweep": {"space": space, **search}}


def by_gamma(run):
    return run.spec["params"]["gamma"]


def near_a_thousandth(run):
    return -abs(math.log10(run.spec["params"]["learning_rate"]) + 3)


@pytest.fixture
def launch(user):
    return lambda *space, **search: control.create(user, sweep_spec(*space, **search))


@pytest.fixture
def work(start, save):
    """Takes a queued run to its pause or its end. With a score of None it fails instead."""

    def work(run, score):
        job = start(run)
        if score is None:
            return job.finish_attempt(AttemptResult(outcome=Outcome.FAILED, message="It broke."))
        step = run.pause_at or run.steps
        job.write(batch_of({"eval/return": Points.of([step], [score], [1e9])}))
        save(job, run, step, counts=dict(run.series.values_list("name", "count")))
        return job.finish_attempt(
            AttemptResult(outcome=Outcome.STOPPED if run.pause_at else Outcome.SUCCEEDED)
        )

    return work


@pytest.fixture
def finish(work):
    """With `order`, runs end a few at a time, in a shuffled order."""

    def finish(sweep, score, order=None):
        for _ in range(500):
            engine.advance_all()
            sweep = Sweep.objects.get(pk=sweep.pk)
            if sweep.state != "running":
                assert sweep.state == "finished", sweep.reason
                return report(sweep)
            assert sweep.trials.filter(state="running").count() <= sweep.search.concurrency
            queued = list(Run.objects.filter(state="queued"))
            for run in order.sample(queued, min(len(queued), 2)) if order else queued:
                work(run, score(run))
        raise AssertionError("The sweep does not end.")

    return finish


def test_halving_keeps_the_best_third_and_takes_the_steps_that_it_announced(user, launch, finish):
    size = preflight.check(user, sweep_spec(GAMMAS, halving=True)).size
    summary = finish(launch(GAMMAS, halving=True, concurrency=4), by_gamma)
    assert (size.trials, size.runs, size.rungs, size.unpruned_steps) == (9, 18, [100, 300], 16_200)
    assert size.steps == summary.steps_taken == 2 * (9 * 100 + 3 * 200 + 600)
    assert [(trial.values["params.gamma"], trial.step, trial.state) for trial in summary.trials[:4]] == [
        (0.9, 900, "complete"),
        (0.8, 300, "stopped"),
        (0.7, 300, "stopped"),
        (0.6, 100, "stopped"),
    ]
    stopped = Run.objects.filter(experiment=summary.trials[-1].experiment).first()
    assert (stopped.state, stopped.steps) == ("paused", 900)
    lifecycle.resume(stopped.id, user)
    assert Run.objects.values_list("state", "pause_at").get(pk=stopped.pk) == ("queued", None)


def test_a_trial_is_ranked_by_its_iqm_and_not_by_its_luckiest_seed(launch, finish):
    scores = {0.1: [1, 1, 1, 1000], 0.2: [-1000, 2, 4, 4]}
    summary = finish(
        launch({"gamma": [0.1, 0.2]}, seeds=range(4)), lambda run: scores[by_gamma(run)][run.seed]
    )
    assert [trial.score for trial in summary.trials] == [3, 1]


@pytest.mark.parametrize("fault", [None, math.nan, math.inf])
@pytest.mark.parametrize("goal", ["max", "min"])
def test_a_trial_with_a_failed_or_nan_seed_ranks_below_every_complete_one(launch, finish, fault, goal):
    lure = 1e6 if goal == "max" else -1e6

    def score(run):
        return by_gamma(run) if by_gamma(run) != 0.5 else fault if run.seed == 3 else lure

    summary = finish(launch({"gamma": [0.5, 0.1, 0.9]}, seeds=range(4), goal=goal), score)
    expected = [0.9, 0.1] if goal == "max" else [0.1, 0.9]
    assert [trial.score for trial in summary.trials] == [*map(pytest.approx, expected), None]
    assert summary.trials[-1].error.startswith("Seed 3 ")


@pytest.mark.parametrize(
    "search", [{"method": "tpe", "halving": {"first": 300}, "batch": 6}, {"method": "pbt"}]
)
def test_the_same_seed_and_results_give_the_same_proposals_whatever_the_timing(launch, finish, search):
    def proposals(order=None, **overrides):
        steps, trials = (900, 12) if search["method"] == "tpe" else (300, 4)
        pace = {"population": {"every": 100}} if search["method"] == "pbt" else {}
        summary = finish(
            launch(RATES, steps, [0], trials=trials, **search | pace | overrides), near_a_thousandth, order
        )
        return [(trial.number, trial.values, trial.state, trial.parent) for trial in summary.trials]

    assert proposals() == proposals(random.Random(0), concurrency=3) != proposals(seed=1)


def test_tpe_closes_in_on_the_best_and_finds_which_hyperparameter_matters(launch, finish):
    space = RATES | {"gamma": {"low": 0.5, "high": 1}, "n_epochs": {"low": 1, "high": 9}}
    summary = finish(launch(space, seeds=[0], trials=32), near_a_thousandth)
    in_order = sorted(summary.trials, key=lambda trial: trial.number)
    first, last = (sum(trial.score for trial in batch) / 8 for batch in (in_order[:8], in_order[-8:]))
    assert last > first / 2
    assert max(summary.importance, key=summary.importance.get) == "params.learning_rate"
    assert {type(trial.values["params.n_epochs"]) for trial in summary.trials} == {int}


def test_a_grid_over_algorithms_and_environments_skips_incompatible_cells_and_ranks_within_each(
    user, launch, finish
):
    space = {"algorithm": ["ppo", "dqn"], "env": ["CartPole-v1", "Pendulum-v1"]}
    rest = {"params": {"n_epochs": None}}
    size = preflight.check(user, sweep_spec(space, rest=rest)).size
    assert (size.trials, size.skipped[0].startswith("dqn cannot train on Pendulum-v1")) == (3, True)
    scores = {"CartPole-v1": 100, "Pendulum-v1": -100}
    summary = finish(
        launch(space, rest=rest), lambda run: scores[run.spec["env"]] + (run.spec["algorithm"] == "dqn")
    )
    assert [(*trial.values.values(), trial.rank, trial.state) for trial in summary.trials] == [
        ("dqn", "CartPole-v1", 1, "complete"),
        ("ppo", "CartPole-v1", 2, "complete"),
        ("ppo", "Pendulum-v1", 1, "complete"),
        ("dqn", "Pendulum-v1", 2, "skipped"),
    ]


def test_a_population_forks_its_best_and_its_schedule_is_confirmed_on_fresh_seeds(user, launch, finish):
    def later_forks_do_better(run):
        return near_a_thousandth(run) + (run.origin.step if run.origin else 0)

    sweep = launch(RATES, 300, method="pbt", trials=4, population={"every": 100}, concurrency=1)
    summary = finish(sweep, later_forks_do_better)
    assert summary.counts == {"complete": 4, "stopped": 2}
    assert summary.steps_taken == 4 * 2 * 300
    assert [stage.start for stage in summary.schedule] == [0, 100, 200]
    assert len({stage.values["params.learning_rate"] for stage in summary.schedule}) == 3
    for run in Run.objects.filter(experiment=summary.best[0].experiment):
        assert (run.origin.run.seed, run.origin.step, run.series.get().count) == (run.seed, 200, 3)

    control.confirm(sweep.id, user, control.Confirmation(seeds=3))
    (confirmed,) = finish(sweep, later_forks_do_better).confirmations
    assert (confirmed.seeds, confirmed.state) == ([2, 3, 4], "complete")
    run, schedule = Run.objects.filter(experiment=confirmed.experiment).first(), []
    while run:
        schedule.insert(0, (run.origin.step if run.origin else 0, run.spec["params"]["learning_rate"]))
        run = run.origin and run.origin.run
    assert schedule == [(stage.start, stage.values["params.learning_rate"]) for stage in summary.schedule]

    control.extend(sweep.id, user, control.SweepExtension(steps=400))
    assert [stage.start for stage in finish(sweep, later_forks_do_better).schedule] == [0, 100, 200, 300]


def test_extensions_and_their_hyperparameters_are_swept(launch, finish):
    def by_scale(run):
        return sum(entry["args"]["scale"] for entry in run.spec.get("extensions", ()))

    summary = finish(launch({"extensions": [[], ["icm"], ["icm", {"rnd": {"scale": 2}}]]}), by_scale)
    assert sorted({by_scale(run) for run in Run.objects.all()}) == [0, 0.1, 2.1]
    assert summary.best[0].values == {"extensions": ["icm", {"rnd": {"scale": 2}}]}

    scales, rest = {"extensions.rnd.scale": {"low": 0.1, "high": 1}}, {"extensions": ["rnd"]}
    population = {"method": "pbt", "trials": 4, "population": {"every": 100}, "concurrency": 1}
    finish(launch(scales, 200, rest=rest, **population), by_scale)
    forks = Run.objects.exclude(origin=None)
    assert forks
    assert all(by_scale(fork) != by_scale(fork.origin.run) for fork in forks)
    with pytest.raises(SpecError, match="A fork cannot change this"):
        launch({"extensions.rnd.width": [8, 16]}, 200, rest=rest, **population)


def test_a_sweep_pauses_resumes_and_extends(user, launch, finish, start):
    sweep = launch(RATES, method="random", trials=2, halving={"first": 300, "factor": 2})
    engine.advance_all()
    saving = start(Run.objects.first())
    control.pause(sweep.id, user)
    engine.advance_all()
    assert sorted(Run.objects.values_list("state", "requested_action")) == [
        *[("paused", "")] * 3,
        ("running", "pause"),
    ]
    control.resume(sweep.id, user)
    engine.advance_all()
    saving.finish_attempt(AttemptResult(outcome=Outcome.STOPPED))
    assert set(Run.objects.values_list("state", "pause_at")) == {("queued", 300)}

    first = finish(sweep, near_a_thousandth)
    control.extend(sweep.id, user, control.SweepExtension(trials=4, steps=1800))
    summary = finish(sweep, near_a_thousandth)
    assert sorted(trial.step for trial in summary.trials) == [300, 300, 1800, 1800]
    assert first.best[0].values in [trial.values for trial in summary.trials[:2]]
    assert {run.plan["horizon"] for run in Run.objects.all()} == {900}


def test_a_sweep_waits_for_a_run_that_a_user_paused_and_counts_a_deleted_one_as_failed(
    user, launch, work, finish
):
    sweep = launch({"gamma": [0.1]})
    engine.advance_all()
    paused, other = Run.objects.order_by("seed")
    lifecycle.pause(paused.id, user)
    work(other, 1)
    engine.advance_all()
    assert Sweep.objects.get().reason.startswith("It waits for trial 0")
    trash.delete(paused.id, user)
    assert finish(sweep, by_gamma).trials[0].error == "Seed 0 was deleted."
    with pytest.raises(Conflict, match="No trial is complete"):
        control.confirm(sweep.id, user, control.Confirmation())


def test_bounds_and_keys_may_be_typed_in_any_way(user):
    files = [
        ("yaml", "sweep: {trials: 2, space: {params.learning_rate: {low: 1e-4, high: 1e-2, log: true}}}"),
        (
            "yaml",
            "Sweep: {Trials: 2e0, SPACE: {Params: {Learning_Rate: {Low: '1e-4', High: .01, Log: yes}}}}",
        ),
        ("toml", "[sweep]\ntrials = 2\n[sweep.space]\nlearning_rate = {low = 1e-4, high = 0.01, log = true}"),
    ]
    for syntax, content in files:
        (axis,) = preflight.check(user, sweep_spec({}) | {"sweep": None} | _lower(content, syntax)).sweep.axes
        assert (axis.key, axis.range.low, axis.range.log) == ("params.learning_rate", 0.0001, True)


def _lower(content, syntax):
    return {key.lower(): value for key, value in text.parse(content.encode(), syntax).items()}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (sweep_spec({"gama": [0.5]}), "sweep.space.params.gama: Unknown key. Did you mean gamma?"),
        (sweep_spec({"gamma": [0.5, 0.6, 7]}), "sweep.space.params.gamma: Must be less than or equal to 1"),
        (sweep_spec({"gamma": {"low": 0.5, "high": 2}}, trials=2), "sweep.space.params.gamma: Must be less"),
        (sweep_spec({"gamma": {"low": 0, "high": 1, "log": True}}), "With log, low must be above 0"),
        (sweep_spec({"gamma": [math.nan]}), "sweep.space.params.gamma: Must be a finite number"),
        (sweep_spec({"gamma": 0.5}), "Give a list"),
        (sweep_spec({"seeds": [1, 2]}), "A sweep varies algorithm"),
        (sweep_spec(RATES), "sweep.trials: Say how many"),
        (sweep_spec(RATES, method="grid"), "a range with a count"),
        (sweep_spec({name: list(range(1, 101)) for name in "abcdefgh"}), "10,000,000,000,000,000 cells"),
        (sweep_spec(RATES, seeds=range(6), trials=1000), "6,000 runs, over the limit of 5,000"),
        (sweep_spec({"env": ["CartPole-v1"]}, method="random", trials=2), "cannot be compared"),
        (sweep_spec({"net_arch": [[8], [16]]}, method="pbt", trials=2), "A fork cannot change this"),
        (sweep_spec(GAMMAS, halving={"first": 900}), "Must be below the 900 steps"),
        (sweep_spec(GAMMAS, halving=True) | {"evaluation": {"every": 70}}, "Must divide 100"),
        (sweep_spec(GAMMAS) | {"evaluation": {"episodes": 0}}, "ranked by eval/return"),
    ],
)
def test_a_sweep_that_cannot_work_is_refused_before_it_starts(user, spec, message):
    with pytest.raises(SpecError) as refusal:
        control.create(user, spec)
    assert message in str(refusal.value)
    assert not Sweep.objects.exists()


TWO = {"gamma": [0.1, 0.2]}


def extend(sweep, user, steps=1800):
    control.extend(sweep.id, user, control.SweepExtension(steps=steps))


def outcomes(summary):
    return [(trial.state, trial.score, trial.step, trial.seed_scores) for trial in summary.trials]


def test_a_finished_trial_keeps_its_score_when_its_extension_fails(user, launch, finish):
    finish(sweep := launch(TWO), by_gamma)
    extend(sweep, user)
    summary = finish(sweep, lambda run: None if by_gamma(run) == 0.2 else 5)
    assert outcomes(summary) == [("complete", 5, 1800, [5, 5]), ("complete", 0.2, 900, [0.2, 0.2])]
    assert "keeps its score at step 900" in summary.trials[1].error


@pytest.mark.parametrize("obstacle", ["in the trash", "no snapshot", "falls to zero"])
def test_an_extension_that_cannot_be_carried_out_is_refused_beforehand(user, launch, finish, obstacle):
    rate = "lin_0.001" if obstacle == "falls to zero" else 0.001
    sweep = launch(TWO, rest={"params": {"learning_rate": rate}})
    if obstacle != "falls to zero":
        finish(sweep, by_gamma)
        trash.delete(Run.objects.first().id, user) if "trash" in obstacle else Snapshot.objects.all().delete()
    before = report(Sweep.objects.get())
    with pytest.raises(SpecError, match=obstacle):
        extend(sweep, user)
    assert report(Sweep.objects.get()) == before


def test_the_migration_gives_back_the_scores_that_an_extension_took(launch, finish):
    finish(sweep := launch({"gamma": [0.1, 0.2, 0.3]}, halving={"first": 300}), by_gamma)
    sweep.trials.exclude(number=0).update(state="failed", seed_scores=[None, None], error="It broke.")
    import_module("webapp.sweeps.migrations.0007_finished_trials_keep_their_scores").restore_scores(
        apps, None
    )
    assert [(trial.state, trial.score) for trial in sweep.trials.all()] == [
        *(("stopped", 0.1), ("failed", None), ("complete", 0.3))
    ]


def test_a_metric_that_never_appears_pauses_the_sweep_and_can_be_changed(user, launch, work, finish):
    sweep = launch(TWO, metric="eval/retrun", concurrency=1)
    engine.advance_all()
    for run in Run.objects.all():
        work(run, by_gamma(run))
    engine.advance_all()
    sweep.refresh_from_db()
    assert (sweep.state, "Did you mean eval/return?" in sweep.reason, Run.objects.count()) == (
        "paused",
        True,
        2,
    )
    with pytest.raises(SpecError, match="None of its runs has that"):
        control.change(sweep.id, control.SweepChange(metric="eval/other"))
    control.change(sweep.id, control.SweepChange(metric="eval/return"))
    control.resume(sweep.id, user)
    assert [trial.score for trial in finish(sweep, by_gamma).trials] == [0.2, 0.1]
    control.change(sweep.id, control.SweepChange(goal="min"))
    assert [trial.score for trial in finish(sweep, by_gamma).trials] == [0.1, 0.2]
    assert set(Run.objects.values_list("attempt", flat=True)) == {1}


def test_the_metric_stays_once_trials_were_pruned_by_it(launch, finish):
    finish(sweep := launch(TWO, halving={"first": 450, "factor": 2}), by_gamma)
    with pytest.raises(SpecError, match="pruned or proposed"):
        control.change(sweep.id, control.SweepChange(goal="min"))


def test_the_page_has_each_figures_step_a_resumed_trial_and_a_confirmation_to_remove(
    user, signed_in, launch, finish
):
    summary = finish(sweep := launch(TWO, halving={"first": 450, "factor": 2}), by_gamma)
    control.confirm(sweep.id, user, control.Confirmation(seeds=1))
    (confirmation,) = finish(sweep, by_gamma).confirmations
    extend(sweep, user)
    finish(sweep, by_gamma)
    signed_in.post(f"/experiments/{summary.trials[1].experiment}/resume")
    page = signed_in.get(path := sweep.get_absolute_url()).text
    for words in ("trial 1, at step 1,800", ", at step 900:", "does not confirm", "is queued at step 450"):
        assert words in page
    signed_in.post(f"{path}/dismiss", {"number": confirmation.number})
    control.confirm(sweep.id, user, control.Confirmation(seeds=1))
    assert [one.seeds for one in report(Sweep.objects.get()).confirmations] == [[3]]
