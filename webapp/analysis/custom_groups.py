"""Groups of a user's choosing: by hyperparameters, tags or code, then renamed, merged and put in order."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Annotated, Literal

from django.db.models import prefetch_related_objects
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from rlcore.core.errors import nearest, spec_error
from rlcore.core.fields import NO_NUL, StrictModel
from rlcore.spec.experiment import Label
from webapp.analysis import groups, methods
from webapp.analysis.groups import Group
from webapp.analysis.methods import Cells, Rows
from webapp.runs import configs
from webapp.runs.models import COLOURS, Run

Grouping = Literal["experiment", "method"]
Places = dict[Run, tuple[str, str]]

MAX_KEYS = 8
_ATTRIBUTES: dict[str, Callable[[Run], str]] = {
    "tag": lambda run: ", ".join(sorted(tag.name for tag in run.tags.all())) or "untagged",
    "code": lambda run: f"code {code[:7]}" if (code := run.spec.get("code")) else "no code of its own",
    "project": lambda run: run.project.name,
    "user": lambda run: str(run.experiment.owner),
}
KEYS = ("experiment", "method", *_ATTRIBUTES)


class GroupEdit(StrictModel):
    name: Label | None = None
    colour: Annotated[int, Field(ge=0, lt=COLOURS)] | None = None


_EDITS = TypeAdapter(dict[str, GroupEdit])


class CustomGroups(BaseModel):
    by: Annotated[str, NO_NUL] = Field(
        "",
        max_length=2000,
        description=f"Keys to group by, separated by commas: any hyperparameters, {', '.join(KEYS)}.",
    )
    groups: str = Field(
        "",
        max_length=20_000,
        description='Names, colours and order of groups, as JSON: {"ppo": {"name": "PPO", "colour": 2}}. '
        "Groups of one name are merged.",
    )

    @property
    def is_custom(self) -> bool:
        return bool(self.by or self.groups)

    def edits(self) -> dict[str, GroupEdit]:
        try:
            return _EDITS.validate_json(self.groups or "{}")
        except ValidationError:
            example = '{"ppo": {"name": "PPO", "colour": 2}}'
            raise spec_error("groups", f"Write it as in {example}, with colours below {COLOURS}.") from None


def for_chart(
    runs: Sequence[Run], grouping: Grouping, custom: CustomGroups, only_env: str = ""
) -> list[Group]:
    """Names and colours are settled among all the runs, so that several charts agree."""
    if grouping == "experiment" and not custom.is_custom:
        on_env = set(methods.on(only_env, runs))
        return [
            group._replace(runs=members)
            for group in groups.by_experiment(runs)
            if (members := [run for run in group.runs if run in on_env])
        ]
    all_cells = cells(runs, "algorithm", True, custom)
    kept = {place: group for place, group in all_cells.items() if methods.on(only_env, group.runs[:1])}
    one_env = len({env for _, env in kept}) == 1
    return [group if one_env else group._replace(label=" on ".join(place)) for place, group in kept.items()]


def cells(runs: Sequence[Run], rows: Rows, by_budget: bool, custom: CustomGroups) -> Cells:
    """As `methods.cells`. Runs on different environments stay apart, whatever the groups are."""
    if not (custom.is_custom and runs):
        return methods.cells(runs, rows, by_budget)
    places = cache(lambda of: methods.places(runs, of, by_budget))
    keys = dict.fromkeys(filter(None, re.split(r"\s*,\s*", custom.by.strip())))
    if len(keys) > MAX_KEYS:
        raise spec_error("by", f"Group by {MAX_KEYS} keys at most.")
    columns = [_values(runs, key, places) for key in keys] or [_first_parts(places(rows))]
    defaults = {run: ", ".join(column[run] for column in columns) for run in runs}
    edits = custom.edits()
    positions = {label: position for position, label in enumerate(edits)}
    members: dict[tuple[str, str], dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    preferred: dict[str, int] = {}
    fixed: dict[str, int] = {}
    for run in sorted(runs, key=lambda run: positions.get(defaults[run], len(positions))):
        edit, (method, env) = edits.get(defaults[run], GroupEdit()), places("algorithm")[run]
        members[label := edit.name or defaults[run], env][method].append(run)
        preferred.setdefault(label, run.experiment.colour)
        if edit.colour is not None:
            fixed.setdefault(label, edit.colour)
    colours = groups.distinct_colours(preferred, fixed)
    return {
        (label, env): _pooled(label, colours[label], list(by_method.values()), defaults)
        for (label, env), by_method in members.items()
    }


def _pooled(label: str, colour: int, by_method: list[list[Run]], defaults: dict[Run, str]) -> Group:
    # Two methods may have the same seeds, and neither repeats the other.
    runs = [run for of_method in by_method for run in groups.distinct_seeds(of_method)]
    labels = tuple(dict.fromkeys(defaults[run] for of_method in by_method for run in of_method))
    if len(by_method) == 1:
        return Group(label, colour, runs, label, labels)
    flats = [groups.learning_config(run) | {"steps": run.steps} for run, *_ in by_method]
    return Group(
        label,
        colour,
        runs,
        label,
        labels,
        (*configs.differing(flats, count_absence=True),) or ("experiment",),
    )


def _first_parts(places: Places) -> dict[Run, str]:
    return {run: method for run, (method, _) in places.items()}


def _values(runs: Sequence[Run], key: str, places: Callable[[Rows], Places]) -> dict[Run, str]:
    word = {"tags": "tag", "owner": "user"}.get(key.lower(), key.lower())
    if word == "method":
        return _first_parts(places("algorithm"))
    if word == "experiment":
        names = _first_parts(places("experiment"))
        return {run: names[first] for run, first in _with_later_seeds(places("algorithm")).items()}
    if word in _ATTRIBUTES:
        prefetch_related_objects(runs, *["tags"] * (word == "tag"))
        return {run: _ATTRIBUTES[word](run) for run in runs}
    flats = configs_of(runs)
    name = config_key(key, flats.values(), "by")
    return {run: next(iter(groups.describe(flats[run], [name])), f"no {configs.short(name)}") for run in runs}


def configs_of(runs: Sequence[Run]) -> dict[Run, configs.Flat]:
    flats = {key: configs.flatten(run.spec) for key, run in {run.config_hash: run for run in runs}.items()}
    return {run: flats[run.config_hash] | ({"steps": run.steps} if run.steps else {}) for run in runs}


def config_key(typed: str, flats: Iterable[configs.Flat], field: str) -> str:
    """The whole key, such as `params.gamma` for `Gamma`."""
    keys = {key for flat in flats for key in flat}
    spellings = {configs.short(key): key for key in sorted(keys)} | {key: key for key in keys}
    if found := spellings.get(typed) or spellings.get(typed.lower()):
        return found
    hint = f" Did you mean {match}?" if (match := nearest(typed, [*spellings, *KEYS])) else ""
    raise spec_error(field, f"None of these runs has a hyperparameter named {typed!r}.{hint}")


def _with_later_seeds(places: Places) -> dict[Run, Run]:
    """The run that each is named after. An experiment that only adds seeds to an earlier one joins it."""
    by_place: dict[tuple[str, str], dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in sorted(places, key=lambda run: run.experiment.created):
        by_place[places[run]][run.experiment_id].append(run)
    named: dict[Run, Run] = {}
    for first, *later in (by_experiment.values() for by_experiment in by_place.values()):
        seeds = {run.seed for run in first}
        named |= {run: run for run in first}
        for members in later:
            joins = seeds.isdisjoint(added := {run.seed for run in members})
            seeds |= added if joins else set()
            named |= {run: first[0] if joins else run for run in members}
    return named


def notes(grouped: Iterable[Group]) -> list[str]:
    pooled = {group.label: group.pooled_over for group in grouped if group.pooled_over}
    keys = dict.fromkeys(configs.short(key) for over in pooled.values() for key in over)
    shown = groups.KEYS_IN_A_LABEL
    names, differences = (
        ", ".join([*some][:shown]) + " and more" * (len(some) > shown) for some in (pooled, keys)
    )
    return [f"Within {names}, runs differ in {differences}, so the spread is not of seeds alone."] * bool(
        pooled
    )


def unused_edits(grouped: Iterable[Group], custom: CustomGroups) -> list[str]:
    present = {label for group in grouped for label in group.default_labels}
    return [
        f"No group is named {label}, so it was not changed."
        for label in custom.edits()
        if label not in present
    ]
