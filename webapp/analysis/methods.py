"""Sorts runs by method and environment.

A method is an algorithm, with the hyperparameters that set it apart.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Literal

from rlcore.spec import extensions
from webapp.analysis import groups
from webapp.analysis.groups import Group
from webapp.runs import configs
from webapp.runs.configs import Flat
from webapp.runs.models import COLOURS, Run

Grouping = Literal["experiment", "method"]
Rows = Literal["algorithm", "experiment"]

UNNAMED_ENV = "unnamed environment"


def grouped(runs: Sequence[Run], by: Grouping, only_env: str = "") -> list[Group]:
    """Groups runs for a chart.

    Names and colours are settled among all the runs, so that several charts agree.
    """
    if by == "experiment":
        return groups.by_experiment(on(only_env, runs))
    all_cells = cells(runs, "algorithm", by_budget=True)
    kept = {place: group for place, group in all_cells.items() if on(only_env, group.runs[:1])}
    one_env = len({env for _, env in kept}) == 1
    return [group if one_env else group._replace(label=" on ".join(place)) for place, group in kept.items()]


def cells(runs: Sequence[Run], rows: Rows, by_budget: bool) -> dict[tuple[str, str], Group]:
    """The runs by method and environment.

    A method has its first experiment's colour, unless that is taken.
    """
    members: dict[tuple[str, str], list[Run]] = defaultdict(list)
    colours: dict[str, int] = {}
    for run, place in _places(runs, rows, by_budget).items():
        members[place].append(run)
        if place[0] not in colours:
            choices = [(run.experiment.colour + shift) % COLOURS for shift in range(COLOURS)]
            colours[place[0]] = min(choices, key=list(colours.values()).count)
    return {
        (method, env): Group(method, colours[method], groups.distinct_seeds(cell_runs))
        for (method, env), cell_runs in members.items()
    }


def environment(run: Run) -> str:
    return str(run.spec.get("env", UNNAMED_ENV))


def on(env: str, runs: Sequence[Run]) -> list[Run]:
    return [run for run in runs if env in ("", environment(run))]


def _places(runs: Sequence[Run], rows: Rows, by_budget: bool) -> dict[Run, tuple[str, str]]:
    """Each run's method and environment. Runs share both only if they differ in nothing but their seed."""
    shared = groups.shared_configs(runs)
    run_configs = {run: shared[run.experiment_id] | (_budget(run) if by_budget else {}) for run in runs}
    env_configs = {run: _part(run_configs[run], configs.changes_env) for run in runs}
    envs = _labels(env_configs, environment, lambda run: "")

    def base(run: Run) -> str:
        if not (rows == "algorithm" and run.spec.get("algorithm")):
            return run.experiment.name
        return " + ".join([run.spec["algorithm"], *extensions.args_by_short_name(run.spec.get("extensions"))])

    # An external run may not say all that sets it apart, so its experiment does.
    joined = groups.later_seeds(runs)
    external = {
        run: {"experiment": joined.get(run, run.experiment).name} if run.external else {} for run in runs
    }
    method_configs = {
        run: _part(run_configs[run], lambda key: key != "env" and not configs.changes_env(key))
        | external[run]
        for run in runs
    }
    methods = _labels(method_configs, base, envs.__getitem__)
    return {run: (methods[run], envs[run]) for run in runs}


def _budget(run: Run) -> Flat:
    rule = {
        f"stopping.{name}": value for name, value in run.spec.get("stopping", {}).items() if value is not None
    }
    return {} if run.external else {"steps": run.steps} | rule


def _part(config: Flat, wanted: Callable[[str], bool]) -> Flat:
    return {key: value for key, value in config.items() if wanted(key)}


def _labels(
    run_configs: dict[Run, Flat], base: Callable[[Run], str], within: Callable[[Run], str]
) -> dict[Run, str]:
    """Each run's label: its base name, with the keys in which runs of that name differ within one scope."""
    scopes: dict[tuple[str, str], dict[str, Flat]] = defaultdict(dict)
    for run, config in run_configs.items():
        scopes[base(run), within(run)][configs.as_text(config)] = config
    keys: dict[str, dict[str, None]] = defaultdict(dict)
    for (name, _), variants in scopes.items():
        keys[name] |= dict.fromkeys(_distinguishing_keys(list(variants.values())))
    return {
        run: ", ".join([base(run), *groups.describe(config, keys[base(run)])])
        for run, config in run_configs.items()
    }


def _distinguishing_keys(variants: list[Flat]) -> list[str]:
    # More than are needed, or a reader would put a gap down to the one hyperparameter that is named.
    chosen = configs.differing(variants, count_absence=False)[: groups.KEYS_IN_A_LABEL]

    def kinds(keys: list[str]) -> int:
        return len({tuple(groups.describe(variant, keys)) for variant in variants})

    for key in configs.differing(variants, count_absence=True):
        if kinds([*chosen, key]) > kinds(chosen):
            chosen.append(key)
    return chosen
