"""The commands that run the server and its workers."""

import math
import socket
from typing import Annotated

import typer

from rldeck.commands.options import (
    AsJson,
    Data,
    command,
    connect,
    data_folder,
    parse_duration,
)
from rldeck.errors import CommandError

app = typer.Typer()

IDLE_SECONDS = 60

Slots = Annotated[
    int | None,
    typer.Option(
        min=1, max=1024, help="Concurrency: how many runs a worker trains at once. Default: one per CPU."
    ),
]


@command(app)
def up(
    port: Annotated[int, typer.Option(min=0, max=65535, help="Port. 0 picks a free one.")] = 8000,
    host: Annotated[
        str, typer.Option(help="Address to listen on. With 0.0.0.0, workers on other machines can reach it.")
    ] = "127.0.0.1",
    data: Data = None,
    slots: Slots = None,
    no_worker: Annotated[
        bool, typer.Option("--no-worker", help="Start no worker, and leave training to others.")
    ] = False,
) -> None:
    """Start Redis, the web server, the scheduler and one worker. Ctrl-C snapshots running runs and stops."""
    from rldeck.local.up import run_stack

    run_stack(data_folder(data), host, port, slots, with_worker=not no_worker)


@command(app)
def worker(
    data: Data = None,
    slots: Slots = None,
    name: Annotated[str | None, typer.Option(help="Worker name. Default: the hostname.")] = None,
    url: Annotated[
        str | None,
        typer.Option(help="Reach the server at this URL only, with a worker token in RLDECK_TOKEN."),
    ] = None,
    time_limit: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="Requeue its runs and exit within this time: 4h, 90m or 4:00:00. Default: its Slurm job's.",
        ),
    ] = None,
    exit_when_idle: Annotated[
        bool, typer.Option("--exit-when-idle", help="Exit once it has had no job for --idle-seconds.")
    ] = False,
    idle_seconds: Annotated[
        float | None, typer.Option(min=1, max=10**6, help=f"For --exit-when-idle. Default: {IDLE_SECONDS}.")
    ] = None,
) -> None:
    """Start another worker. Ctrl-C, SIGTERM or SIGUSR1 snapshots its runs and requeues them."""
    from worker import slurm_job
    from worker.time_limit import TimeLimit

    if idle_seconds and not exit_when_idle:
        raise CommandError("--idle-seconds needs --exit-when-idle.")
    limits = [
        None if time_limit is None else parse_duration(time_limit, "--time-limit"),
        slurm_job.seconds_left(),
    ]
    # Before the imports, which on a cluster's file system can take a minute.
    limit = TimeLimit(min((seconds for seconds in limits if seconds is not None), default=math.inf))
    if not limit.takes_runs:
        raise CommandError(f"A time limit of {limit.seconds_left:.0f} s leaves no time for a run.")
    from worker.lifetime import WorkerOptions

    idle = (idle_seconds or IDLE_SECONDS) if exit_when_idle else None
    options = WorkerOptions((name or socket.gethostname())[:200], slots, limit, idle)
    if url is not None:
        from worker import http_app

        return http_app.run_worker(url, options, data_folder(data).scratch)
    from rldeck.commands.install import open_install

    with open_install(data_folder(data)):
        from worker.app import run_worker

        return run_worker(options)


@command(app)
def workers(as_json: AsJson = False, data: Data = None) -> None:
    """List the workers that are online."""
    from rldeck.commands import output

    online = connect(data).workers()
    if as_json:
        return output.print_json(online)
    rows = (
        (worker.id, worker.name, f"{worker.busy}/{worker.slots}", "yes" if worker.draining else "no")
        for worker in online
    )
    output.print_table(("WORKER", "NAME", "SLOTS", "DRAINING"), rows)
    for worker in online:
        if worker.release_mismatch:
            typer.echo(output.sanitize(worker.release_mismatch), err=True)
    return None


@command(app)
def drain(
    worker: Annotated[str, typer.Argument(help="Worker name or id.")],
    undo: Annotated[
        bool, typer.Option("--undo", help="Undo the drain, so that the worker takes runs again.")
    ] = False,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Drain a worker: requeue its runs, and give it no more."""
    from rldeck.commands import output

    client = connect(data)
    if not (matches := [online for online in client.workers() if worker in (online.id, online.name)]):
        raise CommandError(f"No worker that is online is named {worker}.")
    changed = [client.drain(match, not undo) for match in matches]
    if as_json:
        output.print_json(changed)


@app.command(
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True}, add_help_option=False
)
def manage(context: typer.Context) -> None:
    """Run a management command: signin, allow, prepare, serve, schedule, or one of Django's."""
    from webapp.core import boot

    boot.manage(context.args)
