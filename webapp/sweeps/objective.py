"""Changes the metric that a sweep ranks by. Its trials are scored again, with no more training."""

from rlcore.core.errors import spec_error, suggestion
from webapp.metrics.models import Series
from webapp.runs import returns
from webapp.runs.models import Run
from webapp.sweeps import preflight
from webapp.sweeps.models import OPEN, Sweep, TrialState


def logged(sweep: Sweep) -> list[str]:
    held = Series.objects.filter(run__experiment__trial__sweep=sweep, count__gt=0)
    return sorted(held.exclude(name__startswith="system/").values_list("name", flat=True).distinct())


def change(sweep: Sweep, metric: str, goal: str) -> None:
    """The caller holds the sweep's lock, and saves it."""
    search = sweep.search
    if (metric, goal) == (search.metric, search.goal):
        return
    has_decided = sweep.rungs or search.method == "tpe"
    if has_decided and sweep.trials.exclude(history=[]).exists():
        raise spec_error(
            "metric", f"Trials are pruned or proposed by their {search.metric}, which some have. Launch anew."
        )
    last = search.last if metric == search.metric else preflight.default_window(metric)
    changed = search.model_copy(update={"metric": metric, "goal": goal, "last": last})
    runs = list(Run.objects.filter(experiment__trial__sweep=sweep))
    if runs:
        preflight.check_scorable(changed, runs[0].spec, sweep.rungs, "metric")
    ended = [run for run in runs if run.step and not run.active]
    if ended and not returns.sources(runs, metric):
        raise spec_error("metric", f"None of its runs has that. {suggestion(metric, logged(sweep)[:50])}")
    for trial in sweep.trials.filter(launched=True).exclude(state=TrialState.SKIPPED):
        if trial.score is not None and sum(run.experiment_id == trial.experiment_id for run in runs) < len(
            trial.seeds
        ):
            raise spec_error("metric", f"A run of {trial} was deleted, so it cannot be scored again.")
        trial.state = trial.state if trial.state in OPEN else TrialState.WAITING
        trial.history, trial.seed_scores, trial.error = [], [], ""
        trial.save()
    sweep.search_json |= changed.model_dump(include={"metric", "goal", "last"})
