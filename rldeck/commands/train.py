"""`rldeck train`: trains a spec's seeds one after another in this process, without a server."""

import logging
import os
import signal
import sys
import time
import traceback
from pathlib import Path
from typing import Any

import typer

from rlcore.core import references
from rlcore.core.errors import RLCoreError
from rlcore.training.folder import RunFolder, claim
from rlcore.training.repeats import claim_repeats, is_repeat
from rldeck.commands import output
from rldeck.commands.interrupts import StopSignals
from rldeck.commands.progress import ProgressBars
from rldeck.errors import CommandError

log = logging.getLogger(__name__)

REFRESH_SECONDS = 0.1


@references.trusted()
def run(
    experiment: dict[str, Any], file: Path, out: Path, seed: int | None, as_json: bool, stop: StopSignals
) -> None:
    failures, unfinished = [], False
    claimed = (
        claim_repeats(out, experiment, seed, file) if is_repeat(experiment) else claim(out, experiment, seed)
    )
    with claimed as folders, ProgressBars() as bars:
        # Only now, as the bars redirect the standard error stream.
        logging.basicConfig(format="%(message)s")
        for name in ("rlcore", __name__):
            logging.getLogger(name).setLevel(logging.INFO)
        for folder in folders:
            try:
                if not stop.received():
                    _train_seed(folder, bars, stop)
            except (Exception, SystemExit) as error:
                # The other seeds are still worth having.
                if not isinstance(error, RLCoreError):
                    traceback.print_exc()
                cause = error if isinstance(error, RLCoreError) else repr(error)
                failures.append(f"Seed {folder.plan.seed} failed. {cause}")
            if unfinished := stop.received() and folder.record.final_step is None:
                break
    if unfinished:
        message = "\n".join([*failures, "Saved and stopped. Run the same command to resume."])
        print(output.sanitize(message), file=sys.stderr)
        raise typer.Exit(1 if stop.first == signal.SIGINT else os.EX_TEMPFAIL)
    if failures:
        raise CommandError("\n".join(failures))
    if as_json:
        output.print_json(list(map(_result, folders)))
    else:
        print(f"Metrics and snapshots are in {out}")


def _result(folder: RunFolder) -> dict[str, object]:
    step = folder.record.final_step
    return {"seed": folder.plan.seed, "step": step, "snapshot": folder.snapshots().get(step or 0)}


def _train_seed(folder: RunFolder, bars: ProgressBars, stop: StopSignals) -> None:
    seed, steps = folder.plan.seed, folder.plan.spec.steps
    step, eval_return, last_refresh, state = 0, None, 0.0, "failed"
    try:
        for report in folder.train(stop.received):
            step = report.step
            eval_return = next(
                (point.value for point in report.points if point.name == "eval/return"), eval_return
            )
            if time.monotonic() - last_refresh > REFRESH_SECONDS:
                last_refresh = time.monotonic()
                bars.update(f"seed {seed}", step, steps, "running", eval_return)
        state = "paused" if folder.record.final_step is None else "succeeded"
        if folder.stopped_early:
            log.info("Seed %d stopped early. %s", seed, folder.stopped_early)
    finally:
        bars.update(f"seed {seed}", step, steps, state, eval_return)
