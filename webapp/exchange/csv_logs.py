"""The monitor.csv and progress.csv of Stable-Baselines3, OpenAI Baselines and garage."""

import re
from collections.abc import Iterable

import numpy as np

from webapp.exchange import spreadsheets
from webapp.exchange.parsed_logs import Column, ParsedLogs, UnreadableLog
from webapp.exchange.spreadsheets import Sheet
from webapp.metrics import names

# Stable-Baselines3's, garage's, then those of OpenAI Baselines' several algorithms.
STEP_COLUMNS = (
    "time/total_timesteps",
    "TotalEnvSteps",
    "misc/total_timesteps",
    "total_timesteps",
    "TimestepsSoFar",
    "total/steps",
    "steps",
    "step",
)
TIME_COLUMNS = ("time/time_elapsed", "misc/time_elapsed", "time_elapsed", "TimeElapsed", "total/duration")
_MONITOR_COLUMNS = {"r": names.EPISODE_RETURN, "l": "episode/length"}
# Patterns, since a spreadsheet splits the JSON of the first line into cells and changes its quotes.
_START = re.compile(r"t_start\W+(\d+(?:\.\d+)?)", re.ASCII)
_ENV = re.compile(r'env_id"*:\s*"+([^",]{1,200})')


def monitors(files: list[tuple[str, bytes]]) -> ParsedLogs:
    """Parses monitor files, one for each parallel environment.

    Episodes are merged in the order of their ends.
    """
    logs, tables, starts = ParsedLogs(), [], []
    for file_name, content in files:
        sheet = spreadsheets.read(file_name, content, {"r", "l", "t"}.issubset, "the columns r, l and t")
        comment = " ".join(sheet.above)
        starts.append(float(start[1]) if (start := _START.search(comment)) else 0)
        logs.env = logs.env or (env[1] if (env := _ENV.search(comment)) and env[1] != "None" else None)
        logs.notes += sheet.notes
        if len(sheet.lines):
            tables.append(_episodes(file_name, sheet, starts[-1]))
    if any(starts) and not all(starts):
        lacking = files[starts.index(0)][0]
        raise UnreadableLog(
            f"{lacking} has lost its first line, whose t_start puts its episodes in order among the others'."
        )
    logs.began = min(starts) or None
    if tables:
        ended = np.concatenate([table["t"] for table in tables])
        order = np.argsort(ended, kind="stable")
        steps = np.concatenate([table["l"] for table in tables])[order].cumsum()
        for column in sorted(set.intersection(*map(set, tables)) - {"t"}):
            values = np.concatenate([table[column] for table in tables])[order]
            logs.add(
                files[0][0], _MONITOR_COLUMNS.get(column, f"episode/{column}"), steps, values, ended[order]
            )
    return logs


def _episodes(file_name: str, sheet: Sheet, start: float) -> dict[str, Column]:
    table = {name: column.values for name, column in sheet.columns.items() if column.present.all()}
    for wanted in ("r", "l", "t"):
        name = _named(sheet, [wanted])
        if name not in table:
            line = sheet.lines[sheet.columns[name].present.argmin() if name else 0]
            raise UnreadableLog(f"{file_name}, line {line}: the column {wanted} has no number.")
        table[wanted] = table.pop(name)
    if len(invalid := np.flatnonzero(~((table["l"] >= 1) & (table["l"] == np.rint(table["l"]))))):
        raise UnreadableLog(
            f"{file_name}, line {sheet.lines[invalid[0]]}: "
            f"an episode cannot last {table['l'][invalid[0]]:g} steps."
        )
    return table | {"t": table["t"] + start}


def progress(file_name: str, content: bytes, began: float) -> ParsedLogs:
    wanted = {name.lower() for name in STEP_COLUMNS}
    sheet = spreadsheets.read(
        file_name,
        content,
        lambda cells: bool(wanted & cells),
        f"a column of steps, such as {' or '.join(STEP_COLUMNS[:3])}",
    )
    logs = ParsedLogs(notes=sheet.notes)
    if not len(sheet.lines):
        return logs
    if not (step_column := _named(sheet, STEP_COLUMNS)):
        raise UnreadableLog(f"{file_name}, line {sheet.lines[0]}: the column of steps has no number.")
    steps = _forward_filled(sheet, step_column)
    times = began + (
        _forward_filled(sheet, elapsed) if (elapsed := _named(sheet, TIME_COLUMNS)) else 0 * steps
    )
    # In case a spreadsheet has sorted the rows by something else.
    order = np.argsort(steps, kind="stable")
    for name, (values, present) in sheet.columns.items():
        if name != step_column:
            rows = order[present[order]]
            logs.add(file_name, name, steps[rows], values[rows], times[rows])
    return logs


def _named(sheet: Sheet, candidates: Iterable[str]) -> str:
    """The first of the candidates that the sheet has as a column, in any letter case."""
    spelled = {name.lower(): name for name in sheet.columns}
    return next((spelled[name.lower()] for name in candidates if name.lower() in spelled), "")


def _forward_filled(sheet: Sheet, name: str) -> Column:
    """A column in which a row that lacks the value has that of the row before, or 0."""
    values, present = sheet.columns[name]
    return np.take(np.pad(values[present], (1, 0)), present.cumsum())
