"""`rldeck train`: trains a spec's seeds one after another in this process, without a server."""

import logging
import threading
import time
import traceback
from pathlib import Path
from typing import Any

from rlcore.core import references
from rlcore.core.errors import RLCoreError
from rlcore.spec.plan import Plan, plans
from rlcore.training.folder import RunFolder, claim
from rldeck.commands import output
from rldeck.commands.interrupts import stop_on_signals
from rldeck.commands.progress import ProgressBars
from rldeck.errors import CommandError

log = logging.getLogger(__name__)

REFRESH_SECONDS = 0.1


@references.trusted()
def run(experiment: dict[str, Any], out: Path, as_json: bool) -> None:
    stop, failures = stop_on_signals("Saving a snapshot. Press Ctrl-C again to stop without one."), []
    with claim(out, experiment) as spec, ProgressBars() as bars:
        # Only now, as the bars redirect the standard error stream.
        logging.basicConfig(format="%(message)s")
        for name in ("rlcore", __name__):
            logging.getLogger(name).setLevel(logging.INFO)
        for plan in plans(spec):
            try:
                _train_seed(RunFolder(out, plan), plan, bars, stop)
            except (Exception, SystemExit) as error:
                # The other seeds are still worth having.
                if not isinstance(error, RLCoreError):
                    traceback.print_exc()
                failures.append(
                    f"Seed {plan.seed} failed. {error if isinstance(error, RLCoreError) else repr(error)}"
                )
            if stop.is_set():
                raise CommandError(
                    "\n".join([*failures, "Saved and stopped. Run the same command to resume."])
                )
    if failures:
        raise CommandError("\n".join(failures))
    if as_json:
        last = {plan.seed: RunFolder(out, plan).snapshots().popitem() for plan in plans(spec)}
        output.print_json(
            [{"seed": seed, "step": step, "snapshot": path} for seed, (step, path) in last.items()]
        )
    else:
        print(f"Metrics and snapshots are in {out}")


def _train_seed(folder: RunFolder, plan: Plan, bars: ProgressBars, stop: threading.Event) -> None:
    step, steps, eval_return, last_refresh, state = 0, plan.spec.steps, None, 0.0, "failed"
    try:
        for report in folder.train(stop.is_set):
            step = report.step
            eval_return = next(
                (point.value for point in report.points if point.name == "eval/return"), eval_return
            )
            if time.monotonic() - last_refresh > REFRESH_SECONDS:
                last_refresh = time.monotonic()
                bars.update(f"seed {plan.seed}", step, steps, "running", eval_return)
        state = "succeeded" if step >= steps or folder.stopped_early else "paused"
        if folder.stopped_early:
            log.info("Seed %d stopped early. %s", plan.seed, folder.stopped_early)
    finally:
        bars.update(f"seed {plan.seed}", step, steps, state, eval_return)
