"""The tables for a paper's appendix: each method's hyperparameters, and the compute that it took."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from webapp.analysis import axes, groups
from webapp.analysis.methods import Cells
from webapp.analysis.scores import ScoreOptions
from webapp.analysis.tables import TextTable, number
from webapp.runs import configs
from webapp.runs.models import Run

UNKNOWN = "unknown"


def tables(runs: Sequence[Run], options: ScoreOptions) -> dict[str, TextTable]:
    cells = options.cells(runs)
    return {"hyperparameters": _hyperparameters(cells), "compute": _compute(cells)}


def _hyperparameters(cells: Cells) -> TextTable:
    values: dict[str, dict[str, dict[str, set[str]]]] = defaultdict(lambda: defaultdict(dict))
    for (method, env), group in cells.items():
        for run in group.runs:
            for key, value in groups.learning_config(run).items():
                if key not in ("env", "params.seed"):
                    values[method][key].setdefault(env, set()).add(configs.as_text(value))
    rows = [["Method", "Hyperparameter", "Value", "Environments"]]
    for method, by_key in values.items():
        all_envs = {env for name, env in cells if name == method}
        for key, by_env in sorted(by_key.items()):
            envs: dict[str, list[str]] = defaultdict(list)
            for env, texts in sorted(by_env.items()):
                envs[" / ".join(sorted(texts))].append(env)
            rows += [
                [method, key.removeprefix("params."), text, "all" if {*some} == all_envs else ", ".join(some)]
                for text, some in envs.items()
            ]
    return TextTable("Hyperparameters.", rows)


def _compute(cells: Cells) -> TextTable:
    rows = [["Method", "Environment", "Seeds", "Steps a seed", "Hours in all", "Device"]]
    for (method, env), group in cells.items():
        steps = sorted(run.step for run in group.runs)
        seconds = [one for one in map(_seconds, group.runs) if one is not None]
        hours = number(sum(seconds) / 3600) if len(seconds) == len(group.runs) else UNKNOWN
        lengths = " to ".join(dict.fromkeys(f"{step:,}" for step in (steps[0], steps[-1])))
        rows.append([method, env, str(len(group.runs)), lengths, hours, _devices(group.runs)])
    return TextTable("Compute. Hours are the training time of all seeds, failed ones included.", rows)


def _seconds(run: Run) -> float | None:
    """Unknown for a run that only reported its metrics, as their times include pauses."""
    try:
        return float(axes.at_steps(run, np.array([run.step]), "time")[0])
    except axes.NoSuchAxis:
        return None


def _devices(runs: Iterable[Run]) -> str:
    used = {run.runtime.get("gpu") or ("CPU" if run.runtime.get("device") else UNKNOWN) for run in runs}
    return ", ".join(sorted(used))
