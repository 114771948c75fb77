"""Follows runs or a sweep to their end, with bars."""

import time
from collections.abc import Iterator

from rldeck.client import POLL_SECONDS, Client
from rldeck.commands import output
from rldeck.commands.bars import Bars
from rldeck.errors import CommandError
from rldeck.replies import Experiment, Run, Sweep


def follow(client: Client, what: Run | Experiment | Sweep, through_pauses: bool = False) -> list[Run] | Sweep:
    with Bars() as bars:
        if isinstance(what, Sweep):
            for sweep in client.watch_sweep(what):
                going = sum(sweep.counts.get(state, 0) for state in ("waiting", "running", "judged"))
                made = sum(sweep.counts.values())
                bars.show(
                    "trials", made - going, max(made, sweep.planned_trials), sweep.reason or sweep.state
                )
            return sweep
        for runs in _views(client, what, through_pauses):
            for run in runs:
                status = f"{run.state}: {run.reason}" if run.reason else run.state
                bars.show(run.name, run.step, run.steps, status, run.eval_return, key=run.id)
        return runs


def _views(client: Client, what: Run | Experiment, through_pauses: bool) -> Iterator[list[Run]]:
    while True:
        for runs in client.watch(what):
            yield runs
        if not (through_pauses and any(run.state == "paused" for run in runs)):
            return
        time.sleep(POLL_SECONDS)


def report(ended: list[Run] | Sweep, as_json: bool) -> None:
    if as_json:
        output.print_json(ended)
    elif isinstance(ended, Sweep):
        output.print_sweep(ended)
    else:
        output.print_runs(ended)


def demand_success(ended: list[Run] | Sweep) -> None:
    if isinstance(ended, Sweep):
        if not ended.best:
            raise CommandError(ended.reason or "No trial is complete.")
    elif unfinished := [run for run in ended if run.state != "succeeded"]:
        raise CommandError(
            "\n".join(f"Seed {run.seed} {run.state}. {run.error or ''}".strip() for run in unfinished)
        )
