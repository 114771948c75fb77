"""A chart of Weights & Biases, exported as CSV: its x axis, then `RUN - METRIC` with `__MIN` and `__MAX`."""

import re

import numpy as np

from rlcore.core.fields import short_repr
from rlcore.logs import spreadsheets
from rlcore.logs.files import LogFile
from rlcore.logs.parsed import Curve, Log, UnreadableLog

# The names that it makes up, and those with a time in them. Others may be given to many runs.
_UNIQUE_NAME = re.compile(r"^[a-z]+-[a-z]+-\d+$|\d{9}")
_TIME_AXIS = re.compile(r"(^|[ _])(time|runtime|timestamp)($|[ _(])", re.IGNORECASE)
_COUNTS_STEPS = re.compile(r"step|frame|interact", re.IGNORECASE)


class NoExport(UnreadableLog):
    """The file is some other table."""


def read(file: LogFile) -> dict[str, Log]:
    """By the name of each run."""
    found: list[bool] = []

    def is_header(cells: set[str]) -> bool:
        found.extend(True for cell in cells if cell.endswith("__min") and " - " in cell)
        return bool(found)

    try:
        sheet = spreadsheets.read(file, is_header, "a column such as 'run - metric__MIN'")
    except UnreadableLog as error:
        raise (error if found else NoExport(str(error))) from None
    if not len(sheet.lines):
        raise UnreadableLog(f"There are no points in {file.name}.")
    axis = next((name for name in sheet.header if name and " - " not in name), "")
    if _TIME_AXIS.search(axis) or axis not in sheet.columns:
        raise UnreadableLog(
            f"{file.name} has {short_repr(axis)} as its x axis. Export the chart with steps on that axis."
        )
    steps, logs = sheet.forward_filled(axis), dict[str, Log]()
    spelled = {name.lower(): column for name, column in sheet.columns.items()}
    for column, (rows, values) in sheet.columns.items():
        run, _, metric = column.rpartition(" - ")
        if not run or metric.upper().endswith(("__MIN", "__MAX")) or metric == "_step":
            continue
        log = logs.get(run) or logs.setdefault(run, _new_log(file.name, run, axis))
        curve = Curve(steps[rows], values, np.zeros(len(values)), sheet.lines[rows])
        log.add(metric, curve.at(np.argsort(curve.steps, kind="stable")))
        lowest = spelled.get(f"{column}__min".lower())
        if lowest and not np.array_equal(lowest.values, values, equal_nan=True):
            log.notes.append(f"Weights & Biases has averaged {metric} over a group of runs, or over steps.")
    return logs


def _new_log(file_name: str, run: str, axis: str) -> Log:
    log = Log([file_name], notes=["A chart's export holds only the points that the chart showed."])
    if _UNIQUE_NAME.search(run):
        log.fingerprints.add(f"wandb {run}")
    if axis.lower() == "step":
        log.notes.append("Its x axis, Step, counts calls of wandb.log unless the script gave a step.")
    elif not _COUNTS_STEPS.search(axis):
        log.step_unit = axis[:32]
    return log
