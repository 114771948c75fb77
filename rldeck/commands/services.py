"""The commands that run the server and its workers."""

import socket
from typing import Annotated

import typer

from rldeck.commands.options import (
    AsJson,
    Data,
    command,
    connect,
    data_folder,
)
from rldeck.errors import CommandError

app = typer.Typer()

Slots = Annotated[
    int | None,
    typer.Option(
        min=1, max=1024, help="Concurrency: how many runs a worker trains at once. Default: one per CPU."
    ),
]


@command(app)
def up(
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="Port on 127.0.0.1. 0 picks a free one.")
    ] = 8000,
    data: Data = None,
    slots: Slots = None,
    no_worker: Annotated[
        bool, typer.Option("--no-worker", help="Start no worker, and leave training to others.")
    ] = False,
) -> None:
    """Start Redis, the web server, the scheduler and one worker. Ctrl-C snapshots running runs and stops."""
    from rldeck.local.up import run_stack

    run_stack(data_folder(data), port, slots, with_worker=not no_worker)


@command(app)
def worker(
    data: Data = None,
    slots: Slots = None,
    name: Annotated[str | None, typer.Option(help="Worker name. Default: the hostname.")] = None,
) -> None:
    """Start another worker. Ctrl-C or SIGTERM snapshots its runs and requeues them."""
    from rldeck.commands.install import open_install

    with open_install(data_folder(data)):
        from worker.app import run_worker

        run_worker((name or socket.gethostname())[:200], slots)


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
