"""A page's charts: which there are, and when each is out of date."""

from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import urlencode

from django.db.models import Sum
from django.urls import reverse

from rlcore.core.fields import MAX_SERIES
from webapp.accounts import idempotency
from webapp.analysis import metric_help
from webapp.analysis.custom_groups import Grouping
from webapp.analysis.methods import environment, on
from webapp.metrics import names
from webapp.metrics.models import Series
from webapp.runs import returns
from webapp.runs.models import Kind, Run
from webapp.runs.selection import Selection

MAX_ENVIRONMENTS = 60
_TITLES = {
    names.EPISODE_RETURN: (
        "Episode return",
        "each training episode",
        "The curve begins when the first episode ends.",
    ),
    names.EVAL_RETURN: ("Evaluation return", "mean, without exploration", "No evaluation yet."),
}
_WHERE_LOGGED = {
    "eval/return_before": ("Return before adaptation", "on the same tasks", ""),
    names.EVAL_SUCCESS: ("Success rate", "the share of evaluation episodes", ""),
}


def chart_layout(
    runs: Sequence[Run], selection: Selection, stream: str = "", show: str = "groups"
) -> dict[str, Any]:
    """The charts of a page, which rereads this every second.

    A chart refetches when `points` or `version` changes.
    """
    counts = totals(runs)
    algorithms = {run.spec.get("algorithm") for run in runs}
    entries = metric_help.entries(algorithms.pop() if len(algorithms) == 1 else None)
    others = [
        {"name": name, "env": "", "title": name, "points": counts[name]}
        | entries.get(name, metric_help.unknown(name))._asdict()
        for name in dict.fromkeys([*entries, *counts])
        if name in counts and name not in (*_TITLES, *_WHERE_LOGGED, *metric_help.NOT_WORTH_A_CHART)
    ]
    # Returns on different environments have no scale in common.
    envs = sorted({environment(run) for run in runs})
    facets = envs if 1 < len(envs) <= MAX_ENVIRONMENTS else [""]
    return {
        "url": f"{reverse('curves')}?{urlencode(selection.model_dump(exclude_defaults=True))}",
        "stream": stream,
        "defaults": {"show": show, "group": grouping(runs)},
        "sections": metric_help.SECTIONS,
        "version": version(runs),
        "charts": [*(chart for env in facets for chart in _returns(on(env, runs), env)), *others],
    }


def grouping(runs: Sequence[Run]) -> Grouping:
    """The default grouping.

    Over several environments, a reader follows a method's colour from chart to chart.
    """
    return "method" if len({environment(run) for run in runs}) > 1 else "experiment"


def _returns(runs: list[Run], env: str) -> Iterator[dict[str, Any]]:
    sources = {name: returns.sources(runs, name) for name in (*_TITLES, *_WHERE_LOGGED)}
    counts = {name: sum(returns.counts(held).values()) for name, held in sources.items() if held}
    awaited = {name for run in runs for name in _awaited(run)}
    titles = _TITLES | _WHERE_LOGGED
    if "eval/return_before" in counts:
        titles[names.EPISODE_RETURN] = (
            "Episode return",
            "in training, before and after adaptation in turn",
            "",
        )
        titles[names.EVAL_RETURN] = ("Return after adaptation", *_TITLES[names.EVAL_RETURN][1:])
    elif any(run.spec.get("evaluation", {}).get("deterministic") is False for run in runs):
        title, _, waiting = _TITLES[names.EVAL_RETURN]
        titles[names.EVAL_RETURN] = (
            title,
            "mean, with sampled actions where the spec asks for them",
            waiting,
        )
    for name, (title, note, waiting) in titles.items():
        if name in counts or name in awaited:
            if any(source.averaging for source in sources[name].values()):
                note = "as logged, which may be a mean"
            words = {
                "title": f"{title} on {env}" if env else title,
                "note": "" if env else note,
                "waiting": waiting,
            }
            yield {"name": name, "env": env, "points": counts.get(name, 0)} | words


def _awaited(run: Run) -> list[str]:
    if run.kind != Kind.TRAIN:
        return []
    if run.step_unit != "updates":
        return list(_TITLES)
    return [names.EVAL_RETURN] if run.spec["evaluation"]["episodes"] else []


def totals(runs: Sequence[Run]) -> dict[str, int]:
    series = Series.objects.filter(run__in=runs, count__gt=0).order_by("name")
    # They have a table of their own.
    series = series.exclude(name__startswith=names.BY_TASK, run__kind=Kind.TRAIN)
    return dict(series.values_list("name").annotate(Sum("count"))[:MAX_SERIES])


def version(runs: Sequence[Run]) -> str:
    return idempotency.digest(
        sorted((run.id, run.attempt, run.state, str(run), run.config_hash) for run in runs)
    )[:16]
