"""The monitor.csv of Stable-Baselines3 and OpenAI Baselines: a row for each episode of one environment."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from rlcore.logs import restarts, spreadsheets
from rlcore.logs.files import LogFile
from rlcore.logs.parsed import Column, Curve, Log, UnreadableLog
from rlcore.logs.returns import EPISODE_RETURN
from rlcore.logs.spreadsheets import Sheet

LENGTH = "episode/length"
_OUR_NAMES = {"r": EPISODE_RETURN, "l": LENGTH, "is_success": "episode/success"}
# Patterns, since a spreadsheet splits the JSON of the first line into cells and changes its quotes.
_START = re.compile(r"t_start\W+(\d+(?:\.\d+)?)", re.ASCII)
_ENV = re.compile(r'env_id"*:\s*"+([^",]{1,200})')


def read(file: LogFile) -> Log:
    sheet = spreadsheets.read(file, {"r", "l", "t"}.issubset, "the columns r, l and t")
    comment = " ".join(sheet.above)
    log = Log([file.name], began=float(start[1]) if (start := _START.search(comment)) else None)
    log.notes += sheet.notes
    if log.began:
        log.fingerprints.add(f"monitor {log.began!r}")
    if (env := _ENV.search(comment)) and env[1] != "None":
        log.config["env_id"] = env[1]
    if not len(sheet.lines):
        return log
    table, lines = _episodes(file.name, sheet), sheet.lines
    if restarts.is_shuffled(table["t"]):
        order = np.argsort(table["t"], kind="stable")
        table = {name: column[order] for name, column in table.items()}
        log.notes.append(f"{file.name} seems to have been sorted, so its rows were put in order of time.")
    times = table.pop("t")
    if len(falls := np.flatnonzero(np.diff(times) < 0)):
        log.notes.append(
            f"The clock of {file.name} starts over at line {lines[falls[0] + 1]}, as when a monitor appends "
            "to its file. The episodes keep the file's order, and their steps count on."
        )
        earlier = np.zeros(len(times))
        earlier[falls + 1] = times[falls]
        times = times + earlier.cumsum()
    steps, times = table["l"].cumsum(), times + (log.began or 0)
    for column, values in sorted(table.items()):
        log.add(_OUR_NAMES.get(column, f"episode/{column}"), Curve(steps, values, times, lines))
    return log


def _episodes(file_name: str, sheet: Sheet) -> dict[str, Column]:
    table = {name: values for name, (rows, values) in sheet.columns.items() if isinstance(rows, slice)}
    for wanted in ("r", "l", "t"):
        if (name := sheet.named([wanted])) not in table:
            line = np.delete(sheet.lines, sheet.columns[name].rows if name else [])[0]
            raise UnreadableLog(f"{file_name}, line {line}: the column {wanted} has no number.")
        table[wanted] = table.pop(name)
    if len(invalid := np.flatnonzero(~((table["l"] >= 1) & (table["l"] == np.rint(table["l"]))))):
        raise UnreadableLog(
            f"{file_name}, line {sheet.lines[invalid[0]]}: "
            f"an episode cannot last {table['l'][invalid[0]]:g} steps."
        )
    return table


def interleaved(environments: Sequence[Mapping[str, Curve]], first_step: float = 0) -> dict[str, Curve]:
    """The episodes of parallel environments in the order of their ends, with the steps of all counted."""
    if not (environments := [curves for curves in environments if LENGTH in curves]):
        return {}

    def values_of(name: str) -> Column:
        return np.concatenate([curves[name].values for curves in environments])[order]

    times = np.concatenate([curves[LENGTH].times for curves in environments])
    order = np.argsort(times, kind="stable")
    steps, times, positions = first_step + values_of(LENGTH).cumsum(), times[order], np.arange(len(order))
    shared = sorted(set.intersection(*map(set, environments)))
    return {name: Curve(steps, values_of(name), times, positions) for name in shared}


def trainings(monitors: list[Log]) -> list[Log]:
    """Joins the monitors of one folder that ran at the same time, and so were one vector environment's."""
    groups: list[list[Log]] = []
    for monitor in sorted(monitors, key=lambda monitor: monitor.began or 0):
        if not (groups and _ran_together(groups[-1], monitor)):
            groups.append([])
        groups[-1].append(monitor)
    joined = list(map(_joined, groups))
    for log in joined if len(joined) > 1 else ():
        log.notes.append(
            f"The folder's monitors did not all run at one time, so they are {len(joined)} trainings."
        )
    return joined


def _ran_together(group: list[Log], later: Log) -> bool:
    ended = max(monitor.ended for monitor in group)
    # One that has no episode yet says nothing against it.
    return not (later.began and ended) or later.began <= ended


def _joined(group: list[Log]) -> Log:
    if len(group) == 1:
        return group[0]
    return Log(
        files=[name for monitor in group for name in monitor.files],
        curves=interleaved([monitor.curves for monitor in group]),
        began=group[0].began,
        fingerprints={fingerprint for monitor in group for fingerprint in monitor.fingerprints},
        config={key: value for monitor in group for key, value in monitor.config.items()},
        notes=[note for monitor in group for note in monitor.notes],
    )
