"""How commands print: as JSON, or as tables in which users' text cannot drive the terminal."""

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
_STYLES = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def harmless(text: str) -> str:
    return _CONTROLS.sub("\N{REPLACEMENT CHARACTER}", text)


def harmless_log(text: str) -> str:
    """Progress bars need their carriage returns, and lose only their colours."""
    return "\r".join(map(harmless, _STYLES.sub("", text).split("\r")))


def log_harmlessly(logger: str) -> None:
    """For messages that hold a server's words."""

    class Harmless(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return harmless(super().format(record))

    handler = logging.StreamHandler()
    handler.setFormatter(Harmless())
    logging.basicConfig(handlers=[handler])
    logging.getLogger(logger).setLevel(logging.INFO)


def print_json(content: Any, one_line: bool = False) -> None:
    plain = json.loads(to_json(content, inf_nan_mode="strings"))
    print(json.dumps(plain, indent=None if one_line else 2), flush=True)


def print_saved(file: Path, as_json: bool, **more: object) -> None:
    if as_json:
        print_json({"path": file, **more})
    else:
        print(file)


def print_table(heads: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """A line for each row, never wrapped, so that grep and cut can read it."""
    lines = [[_cell(value) for value in row] for row in [heads, *rows]]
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
    return " ".join(harmless(str(value)).split())


def print_runs(runs: Sequence["Run"]) -> None:
    def progress(run: "Run") -> str:
        return f"{run.step}/{run.steps}" if run.steps else str(run.step)

    print_table(
        ("RUN", "EXPERIMENT", "NAME", "SEED", "STATE", "STEPS", "RETURN"),
        (
            (run.id, run.experiment, run.spec["name"], run.seed, state(run), progress(run), run.eval_return)
            for run in runs
        ),
    )


def state(run: "Run") -> str:
    return {"pause": "pausing", "cancel": "cancelling"}.get(run.wish or "", run.state)


def print_sweep(sweep: "Sweep") -> None:
    counts = ", ".join(f"{count} {state}" for state, count in sweep.counts.items())
    print(
        harmless(f"{sweep.name}: {sweep.state}. Trials: {counts or 'none yet'}. {sweep.reason or ''}").strip()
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
            (own.rank, own.number, own.experiment, own.state, own.score, own.step, *map(own.values.get, keys))
            for own in trials
        ),
    )
