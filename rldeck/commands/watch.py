"""Follows runs or a sweep to their end with progress bars, and reports how they ended."""

import time
from collections.abc import Iterator

from rldeck.client import Client
from rldeck.commands import output
from rldeck.commands.progress import ProgressBars
from rldeck.errors import CommandError
from rldeck.polling import POLL_SECONDS
from rldeck.replies import Experiment, Run, Sweep


def follow(
    client: Client, target: Run | Experiment | Sweep, through_pauses: bool = False
) -> list[Run] | Sweep:
    with ProgressBars() as bars:
        if isinstance(target, Sweep):
            for sweep in client.watch_sweep(target):
                active = sum(sweep.counts.get(state, 0) for state in ("waiting", "running", "judged"))
                created = sum(sweep.counts.values())
                bars.update(
                    "trials",
                    created - active,
                    max(created, sweep.planned_trials),
                    sweep.reason or sweep.state,
                )
            return sweep
        for runs in _poll_runs(client, target, through_pauses):
            for run in runs:
                status = f"{run.state}: {run.reason}" if run.reason else run.state
                bars.update(run.name, run.step, run.steps, status, run.eval_return, key=run.id)
        return runs


def _poll_runs(client: Client, target: Run | Experiment, through_pauses: bool) -> Iterator[list[Run]]:
    while True:
        for runs in client.watch(target):
            yield runs
        if not (through_pauses and any(run.state == "paused" for run in runs)):
            return
        time.sleep(POLL_SECONDS)


def print_status(status: list[Run] | Sweep, as_json: bool) -> None:
    if as_json:
        output.print_json(status)
    elif isinstance(status, Sweep):
        output.print_sweep(status)
    else:
        output.print_runs(status)


def raise_on_failure(final: list[Run] | Sweep) -> None:
    if isinstance(final, Sweep):
        if not final.best:
            raise CommandError(final.reason or "No trial is complete.")
    elif unfinished := [run for run in final if run.state != "succeeded"]:
        raise CommandError(
            "\n".join(f"Seed {run.seed} {run.state}. {run.error or ''}".strip() for run in unfinished)
        )
