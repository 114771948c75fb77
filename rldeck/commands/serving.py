"""The commands that run the server and its workers."""

import socket
from typing import Annotated

import typer

from rldeck.commands.options import (
    AsJson,
    Data,
    command,
    connect,
    use,
)
from rldeck.errors import CommandError

app = typer.Typer()

Slots = Annotated[int | None, typer.Option(min=1, max=1024, help="Runs at once. Default: one for each CPU.")]


@command(app)
def up(
    port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1. 0 picks a free one.")] = 8000,
    data: Data = None,
    slots: Slots = None,
    no_worker: Annotated[bool, typer.Option("--no-worker", help="Leave training to other workers.")] = False,
) -> None:
    """Start Redis, the web server, the scheduler and one worker. Ctrl-C snapshots running runs and stops."""
    from rldeck.local.up import run_stack

    run_stack(use(data), port, slots, with_worker=not no_worker)


@command(app)
def worker(
    data: Data = None,
    slots: Slots = None,
    name: Annotated[str | None, typer.Option(help="Default: the machine's name.")] = None,
) -> None:
    """Start one more worker. Ctrl-C or SIGTERM saves its runs and gives them back."""
    from rldeck.commands.installed import opened

    with opened(use(data)):
        from worker.app import run_worker

        run_worker((name or socket.gethostname())[:200], slots)


@command(app)
def workers(as_json: AsJson = False, data: Data = None) -> None:
    """List the workers that are online."""
    from rldeck.commands import output

    found = connect(data).workers()
    if as_json:
        return output.print_json(found)
    rows = ((own.id, own.name, f"{own.busy}/{own.slots}", "yes" if own.draining else "no") for own in found)
    output.print_table(("WORKER", "NAME", "SLOTS", "DRAINING"), rows)
    for own in found:
        if own.misfit:
            typer.echo(output.harmless(own.misfit), err=True)
    return None


@command(app)
def drain(
    worker: Annotated[str, typer.Argument(help="Its name or id.")],
    undo: Annotated[bool, typer.Option("--undo", help="Let it take runs again.")] = False,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Have a worker give its runs back, and take no more."""
    from rldeck.commands import output

    client = connect(data)
    if not (named := [own for own in client.workers() if worker in (own.id, own.name)]):
        raise CommandError(f"No worker that is online is named {worker}.")
    changed = [client.drain(own, not undo) for own in named]
    if as_json:
        output.print_json(changed)


@app.command(
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True}, add_help_option=False
)
def manage(context: typer.Context) -> None:
    """Run a server command: signin, allow, prepare, serve, schedule, or one of Django's."""
    from webapp.core import boot

    boot.manage(context.args)
