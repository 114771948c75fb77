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
from webapp.runs.models import Run

Rows = Literal["algorithm", "experiment"]
Cells = dict[tuple[str, str], Group]
"""By method and environment."""

UNNAMED_ENV = "unnamed environment"


def cells(runs: Sequence[Run], rows: Rows, by_budget: bool) -> Cells:
    members: dict[tuple[str, str], list[Run]] = defaultdict(list)
    preferred: dict[str, int] = {}
    for run, place in places(runs, rows, by_budget).items():
        members[place].append(run)
        preferred.setdefault(place[0], run.experiment.colour)
    colours = groups.distinct_colours(preferred)
    return {
        (method, env): Group(method, colours[method], groups.distinct_seeds(cell_runs))
        for (method, env), cell_runs in members.items()
    }


def environment(run: Run) -> str:
    return str(run.spec.get("env", UNNAMED_ENV))


def on(env: str, runs: Sequence[Run]) -> list[Run]:
    return [run for run in runs if env in ("", environment(run))]


def places(runs: Sequence[Run], rows: Rows, by_budget: bool) -> dict[Run, tuple[str, str]]:
    """Each run's method and environment. Runs share both only if they differ in nothing but their seed."""
    shared, joined = groups.shared_configs(runs), groups.later_seeds(runs)
    # The seeds of an experiment have one place, so it is worked out for the first.
    firsts: dict[object, Run] = {}
    alike = {
        run: firsts.setdefault((run.experiment_id, run.config_hash, run.steps, joined.get(run)), run)
        for run in runs
    }
    run_configs = {
        run: shared[run.experiment_id] | (_budget(run) if by_budget else {}) for run in firsts.values()
    }
    env_configs = {run: _part(config, configs.changes_env) for run, config in run_configs.items()}
    envs = _labels(env_configs, environment, lambda run: "")

    def base(run: Run) -> str:
        if not (rows == "algorithm" and run.spec.get("algorithm")):
            return run.experiment.name
        return " + ".join([run.spec["algorithm"], *extensions.args_by_short_name(run.spec.get("extensions"))])

    # An external run may not say all that sets it apart, so its experiment does.
    method_configs = {
        run: _part(config, lambda key: key != "env" and not configs.changes_env(key))
        | ({"experiment": joined.get(run, run.experiment).name} if run.external else {})
        for run, config in run_configs.items()
    }
    methods = _labels(method_configs, base, envs.__getitem__)
    return {run: (methods[first], envs[first]) for run, first in alike.items()}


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
