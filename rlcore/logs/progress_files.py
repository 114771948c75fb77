"""The progress.csv or progress.txt that most libraries write: a row for each iteration."""

import re

import numpy as np

from rlcore.logs import restarts, spreadsheets
from rlcore.logs.files import LogFile
from rlcore.logs.parsed import Column, Curve, Log, UnreadableLog
from rlcore.logs.spreadsheets import Sheet, letters_of

# In order of preference, each with what it counts.
STEP_COLUMNS = dict.fromkeys(
    (
        # Stable-Baselines3, garage and Spinning Up
        *("time/total_timesteps", "TotalEnvSteps", "TotalEnvInteracts"),
        # OpenAI Baselines
        *("misc/total_timesteps", "total_timesteps", "TimestepsSoFar", "total/steps"),
        # rlkit
        *("exploration/num steps total", "expl/num steps total", "Number of env steps total"),
        # RLlib
        *("timesteps_total", "num_env_steps_sampled_lifetime", "env_runners/num_env_steps_sampled_lifetime"),
        *("global_step", "steps", "step"),
    ),
    "steps",
) | {"epoch": "epochs", "training_iteration": "iterations"}
ELAPSED_COLUMNS = (
    *("time/time_elapsed", "misc/time_elapsed", "time_elapsed", "TimeElapsed", "total/duration"),
    *("time/total (s)", "time_total_s", "Time"),
)
# Ray Tune's. An address or an id may look like a number.
_TEXT = re.compile(
    r"(trial_id|experiment_(id|tag)|date|hostname|node_ip|checkpoint_dir_name)$|(.*/)?hist_stats/"
)
_RAY_CLOCK = "timestamp"


def read(file: LogFile) -> Log:
    """With all its rows, wherever their steps go."""
    return _read(file)[0]


def trainings(file: LogFile) -> list[Log]:
    log, rows = _read(file)
    if _was_sorted(log, rows.steps):
        log.curves = {name: curve.at(np.argsort(curve.steps)) for name, curve in log.curves.items()}
        log.notes.append(f"{file.name} seems to have been sorted, so its rows were put in order of steps.")
        return [log]
    return restarts.split(log, rows, restarts.falls_in(rows), lambda line: f"line {line} of {file.name}")


def _was_sorted(log: Log, steps: Column) -> bool:
    """A training that went back would have repeated some of its regular steps, and would do so rarely."""
    if not (np.diff(steps) < 0).any():
        return False
    if any(len(np.unique(curve.steps)) < curve.size for curve in log.curves.values()):
        return False
    return restarts.is_shuffled(steps) or len(np.unique(np.diff(np.unique(steps)))) == 1


def _read(file: LogFile) -> tuple[Log, Curve]:
    """The log, and a curve with a point for each row."""
    units = {letters_of(name): unit for name, unit in STEP_COLUMNS.items()}
    expected = "a column of steps, such as time/total_timesteps, global_step or step"
    sheet = spreadsheets.read(
        file, lambda cells: bool(units.keys() & map(letters_of, cells)), expected, _TEXT.match
    )
    log = Log([file.name], notes=sheet.notes)
    if not len(sheet.lines):
        return log, Curve(np.empty(0), np.empty(0), np.empty(0), sheet.lines)
    if not (step_column := sheet.named(STEP_COLUMNS)):
        raise UnreadableLog(f"{file.name}, line {sheet.lines[0]}: the column of steps has no number.")
    log.step_unit = units[letters_of(step_column)]
    if log.step_unit != "steps":
        log.notes.append(f"{file.name} does not count environment steps, so its steps are {log.step_unit}.")
    steps, times = sheet.forward_filled(step_column), _times(sheet, log)
    for name, (rows, values) in sheet.columns.items():
        if name != step_column:
            log.add(name, Curve(steps[rows], values, times[rows], sheet.lines[rows]))
    return log, Curve(steps, steps, times, sheet.lines)


def _times(sheet: Sheet, log: Log) -> Column:
    name = sheet.named(ELAPSED_COLUMNS)
    elapsed = sheet.forward_filled(name) if name else np.zeros(len(sheet.lines))
    if not {_RAY_CLOCK, "time_total_s"} <= sheet.columns.keys():
        return elapsed
    times = sheet.forward_filled(_RAY_CLOCK)
    log.began = float(times[0] - elapsed[0])
    return times
