"""A workspace's list of experiments, and the runs of those that are switched on."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from django.db.models import Q

from webapp.accounts.models import User
from webapp.analysis import custom_groups, ranking
from webapp.analysis.groups import Group
from webapp.analysis.ranking import Ranked
from webapp.projects.models import Project
from webapp.runs import filters, listing
from webapp.runs.models import Experiment, Run
from webapp.runs.selection import MAX_COMPARED, Selection
from webapp.workspace.state import WorkspaceState


@dataclass
class Row:
    experiment: Experiment
    ranked: Ranked
    env: str
    score: float | None
    is_on: bool
    is_drawn: bool = False
    groups: list[Group] = field(default_factory=list)


class Contents(NamedTuple):
    rows: list[Row]
    has_more: bool
    by_result: bool
    score_name: str
    selection: Selection
    runs: list[Run]


def contents(user: User, state: WorkspaceState, project: Project | None) -> Contents:
    q, order = filters.in_scope(user, state.filter, project), state.sort.strip()
    passing = listing.runs(user, order, q).filter(Q(experiment__project=project) if project else Q())
    if state.benchmark:
        passing = passing.filter(experiment__cell__benchmark=state.benchmark)
    leading = ranking.leading(user, passing, order, state.listed + 1)
    ranked, on = leading[: state.listed], set(filter(None, state.on.split(",")))
    # What was switched on by hand stays in the list, however far down it has moved.
    if further := on - {one.id for one in ranked}:
        ranked += ranking.leading(user, passing.filter(experiment__in=further), order, len(further))
    on |= {one.id for one in ranked[: state.first]} - set(state.off.split(","))
    by_result = listing.is_by_result(user, order)
    rows, room = _rows(ranked, on, by_result), MAX_COMPARED
    for row in rows:
        row.is_drawn = row.is_on and len(row.ranked.members) <= room
        room -= len(row.ranked.members) * row.is_drawn
    selection = Selection(experiments=",".join(sorted(row.ranked.id for row in rows if row.is_drawn)), q=q)
    runs = list(selection.queryset(user)[:MAX_COMPARED]) if selection.experiments else []
    score_name = order.removeprefix("-") if by_result else "eval/return"
    return Contents(rows, len(leading) > state.listed, by_result, score_name, selection, runs)


def _rows(ranked: list[Ranked], on: set[str], by_result: bool) -> list[Row]:
    experiments = Experiment.objects.defer("spec", "given").in_bulk([one.id for one in ranked])
    envs = ranking.environments({one.members[0].config_hash for one in ranked})
    return [
        Row(
            experiments[one.id],
            one,
            "several environments" if one.is_mixed else envs.get(one.members[0].config_hash, ""),
            one.level if by_result else ranking.iqm(one.eval_returns),
            one.id in on,
        )
        for one in ranked
        if one.id in experiments
    ]


def grouped(shown: Contents, state: WorkspaceState) -> list[Group]:
    """The groups over all environments. It gives each row its own."""
    by_label: dict[str, Group] = {}
    for (label, _), cell in custom_groups.cells(shown.runs, "algorithm", True, state).items():
        before = by_label.get(label, cell._replace(runs=[]))
        defaults = tuple(dict.fromkeys(before.default_labels + cell.default_labels))
        by_label[label] = cell._replace(runs=before.runs + cell.runs, default_labels=defaults)
    by_experiment = defaultdict(list)
    for group in by_label.values():
        for experiment_id in {run.experiment_id for run in group.runs}:
            by_experiment[experiment_id].append(group)
    for row in shown.rows:
        row.groups = by_experiment[row.ranked.id]
    return list(by_label.values())
