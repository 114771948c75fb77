"""What each kind of panel shows of the runs that are switched on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from django.urls import reverse

from rlcore.core.errors import spec_error
from webapp.analysis import custom_groups, methods, metric_help, scores
from webapp.analysis.estimates import interquartile_mean
from webapp.analysis.groups import Group
from webapp.jobs.models import State
from webapp.metrics import names
from webapp.runs import configs, returns
from webapp.runs.models import Playback, Run, RunFile
from webapp.workspace.state import Panel

MAX_ENVIRONMENTS = 60
OTHER_METRICS_BY_DEFAULT = 4
MAX_VIDEOS = 24
# Values that span this factor go on a logarithmic axis.
LOG_SPAN = 20
_TITLES = {
    names.EPISODE_RETURN: "Episode return",
    names.EVAL_RETURN: "Evaluation return",
    names.EVAL_SUCCESS: "Success rate",
}


class Video(NamedTuple):
    group: Group
    run: Run
    url: str
    label: str


def defaults(logged: Sequence[str]) -> list[Panel]:
    metrics = [name for name in _TITLES if name in logged]
    if not metrics and logged:
        metrics = [name for name in logged if name not in metric_help.NOT_WORTH_A_CHART]
        return [Panel(kind="curves", metrics=(name,)) for name in metrics[:OTHER_METRICS_BY_DEFAULT]]
    curves = [Panel(kind="curves", metrics=(name,)) for name in metrics or [names.EPISODE_RETURN]]
    return [*curves, Panel(kind="table", wide=len(curves) % 2 == 0)]


def title(panel: Panel) -> str:
    metrics = " and ".join(_TITLES.get(name, name) for name in panel.metrics)
    return {
        "curves": metrics,
        "scatter": f"Final {metrics or 'score'} against {configs.short(panel.against or '')}",
        "table": f"Final {metrics or 'scores'}",
        "videos": "Videos",
    }[panel.kind]


def charts(runs: Sequence[Run], panel: Panel) -> list[dict[str, Any]]:
    """One for each environment, as a metric has no scale that they all share."""
    envs = {run.id: methods.environment(run) for run in runs}
    points = dict.fromkeys((envs[run.id] for run in runs if run.active), 0)
    for name in panel.metrics:
        for run_id, count in returns.counts(returns.sources(runs, name)).items():
            points[envs[run_id]] = points.get(envs[run_id], 0) + count
    if len(points) > MAX_ENVIRONMENTS:
        raise spec_error("", f"A panel shows {MAX_ENVIRONMENTS} environments at most. Switch some off.")
    shared = {"name": ",".join(panel.metrics), "metrics": panel.metrics, "waiting": "No points yet."}
    return [
        shared | {"env": env, "title": f"{title(panel)} on {env}", "heading": env, "points": points[env]}
        for env in sorted(points)
    ]


def scatter(runs: Sequence[Run], against: str, options: scores.ScoreOptions) -> dict[str, Any]:
    """Each seed's final score against a hyperparameter, with the IQM of a group's seeds at each value."""
    flats, grid = custom_groups.configs_of(runs), scores.grid(runs, options)
    key = custom_groups.config_key(against, flats.values(), "against")
    values = [flat[key] for flat in flats.values() if key in flat]
    numbers = [number for value in values if (number := configs.as_number(value)) is not None]
    is_numeric = len(numbers) == len(values)
    by_env: dict[str, list[dict[str, Any]]] = defaultdict(list)
    lacking = unscored = 0
    for label, row in grid.cells.items():
        for env, cell in row.items():
            at = defaultdict(list)
            for run, score in zip(cell.scored, cell.scores, strict=True):
                if key in flats[run]:
                    at[flats[run][key] if is_numeric else configs.as_text(flats[run][key])].append(score)
            lacking += len(cell.scores) - sum(map(len, at.values()))
            unscored += cell.failed + cell.unfinished
            by_env[env] += [
                {
                    "group": label,
                    "colour": grid.colours[label],
                    "x": x,
                    "scores": own,
                    "iqm": interquartile_mean(own),
                }
                for x, own in sorted(at.items())
            ]
    left_out = [f"{lacking} of the runs have no {key}."] * bool(lacking)
    left_out += [f"{unscored} of the runs have failed or not finished, and are left out."] * bool(unscored)
    scale = (
        "category" if not is_numeric else "log" if 0 < min(numbers) * LOG_SPAN <= max(numbers) else "linear"
    )
    shared = {
        "metric": grid.metric,
        "against": configs.short(key),
        "scale": scale,
        "notes": grid.notes + left_out,
    }
    return {"plots": [shared | {"env": env, "points": by_env[env]} for env in sorted(by_env)]}


def videos(grouped: Sequence[Group]) -> Iterator[Video]:
    """The latest of each group on each environment, which is not its best."""
    runs = [run.id for group in grouped for run in group.runs]
    latest: dict[str, tuple[Any, str, str]] = {}
    sent = RunFile.objects.filter(run__in=runs, left_out="", path__iregex=r"\.(mp4|webm)$").order_by(
        "stored", "pk"
    )
    for run_id, path, stored in sent.values_list("run", "path", "stored"):
        latest[run_id] = stored, reverse("api:download_file", args=[run_id, path]), path
    recorded = Playback.objects.filter(run__in=runs, records_video=True, state=State.SUCCEEDED)
    for run_id, playback_id, step, created in recorded.values_list("run", "id", "step", "created"):
        latest[run_id] = created, reverse("api:download_video", args=[playback_id]), f"step {step:,}"
    for group in grouped:
        filmed = sorted((run for run in group.runs if run.id in latest), key=lambda run: latest[run.id][0])
        for env, run in sorted({methods.environment(run): run for run in filmed}.items()):
            yield Video(group, run, latest[run.id][1], f"{env}, {latest[run.id][2]}")
