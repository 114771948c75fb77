"""Prints the commands' results as JSON or as tables, without the control characters in users' text."""

import json
import logging
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json
from rich.cells import cell_len

if TYPE_CHECKING:
    from rldeck.replies import Run, Sweep, Trial

TRIALS_SHOWN = 20
_ANSI_ESCAPES = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def sanitize(text: str) -> str:
    """Replaces control characters, with which text could take over the terminal."""
    return _CONTROL_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", text)


def sanitize_log(text: str) -> str:
    """Sanitizes a run's output. It drops colours, and keeps the carriage returns of progress bars."""
    return "\r".join(map(sanitize, _ANSI_ESCAPES.sub("", text).split("\r")))


def configure_logging(logger: str) -> None:
    """Sets up logging that sanitizes each message, since one may quote the server."""

    class SanitizingFormatter(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return sanitize(super().format(record))

    handler = logging.StreamHandler()
    handler.setFormatter(SanitizingFormatter())
    logging.basicConfig(handlers=[handler])
    logging.getLogger(logger).setLevel(logging.INFO)


def print_json(content: Any, one_line: bool = False) -> None:
    data = json.loads(to_json(content, inf_nan_mode="strings"))
    print(json.dumps(data, indent=None if one_line else 2), flush=True)


def print_saved(file: Path, as_json: bool, **extra: object) -> None:
    if as_json:
        print_json({"path": file, **extra})
    else:
        print(file)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Prints a table with one line per row, never wrapped, so that grep and cut can read it."""
    lines = [[_cell(value) for value in row] for row in [headers, *rows]]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        print("  ".join(padded).rstrip())


def _cell(value: Any) -> str:
    match value:
        case None:
            return "-"
        case float():
            return f"{value:.5g}"
    return " ".join(sanitize(str(value)).split())


def print_runs(runs: Sequence["Run"]) -> None:
    def progress(run: "Run") -> str:
        return f"{run.step}/{run.steps}" if run.steps else str(run.step)

    with_success = any(run.eval_success is not None for run in runs)
    print_table(
        ("RUN", "EXPERIMENT", "NAME", "SEED", "STATE", "STEPS", "RETURN", *["SUCCESS"] * with_success),
        (
            (
                run.id,
                run.experiment,
                run.spec["name"],
                run.seed,
                _state_label(run),
                progress(run),
                run.eval_return,
                *[run.eval_success] * with_success,
            )
            for run in runs
        ),
    )


def _state_label(run: "Run") -> str:
    if run.lost:
        return "lost"
    return {"pause": "pausing", "cancel": "cancelling"}.get(run.requested_action or "", run.state)


def print_sweep(sweep: "Sweep") -> None:
    counts = ", ".join(f"{count} {state}" for state, count in sweep.counts.items())
    print(
        sanitize(f"{sweep.name}: {sweep.state}. Trials: {counts or 'none yet'}. {sweep.reason or ''}").strip()
    )
    if sweep.trials:
        _print_trials(sweep.trials[:TRIALS_SHOWN])
    if sweep.confirmations:
        print("On fresh seeds:")
        _print_trials(sweep.confirmations)


def _print_trials(trials: Sequence["Trial"]) -> None:
    keys = list(trials[0].values)
    print_table(
        (
            "RANK",
            "TRIAL",
            "EXPERIMENT",
            "STATE",
            "IQM",
            "STEP",
            *(key.removeprefix("params.") for key in keys),
        ),
        (
            (
                trial.rank,
                trial.number,
                trial.experiment,
                trial.state,
                trial.score,
                trial.step,
                *map(trial.values.get, keys),
            )
            for trial in trials
        ),
    )
