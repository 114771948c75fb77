"""The commands that list, follow and steer runs."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rldeck.commands.options import (
    AnyId,
    AsJson,
    Data,
    Filter,
    RunId,
    Steps,
    command,
    connect,
    count,
    id_argument,
)
from rldeck.errors import CommandError, Refused

if TYPE_CHECKING:
    from rldeck.client import Client
    from rldeck.replies import Run

app = typer.Typer()


@command(app, "list")
def list_runs(
    q: Filter = "",
    order: Annotated[
        str, typer.Option(help="A key of the filter, with - for the highest first.")
    ] = "-created",
    limit: Annotated[int, typer.Option(min=1)] = 30,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """List runs."""
    from rldeck.commands import watching

    watching.report(connect(data).runs(q, order=order, limit=limit), as_json)


@command(app)
def show(id: AnyId, as_json: AsJson = False, data: Data = None) -> None:
    """Show a run with its events, an experiment's runs, or a sweep's leaderboard."""
    from rldeck.commands import output, watching
    from rldeck.replies import Run, Sweep

    client = connect(data)
    found = client.find(id)
    if as_json:
        return output.print_json(found)
    watching.report(found if isinstance(found, Sweep) else _runs_of(client, id), as_json)
    if isinstance(found, Run):
        events = ((f"{event.time:%F %T}", event.step, event.message) for event in client.events(found))
        print()
        output.print_table(("UTC", "STEP", "EVENT"), events)
    return None


@command(app)
def watch(id: AnyId, as_json: AsJson = False, data: Data = None) -> None:
    """Show progress until it stops, and fail unless it succeeded."""
    from rldeck.commands import watching

    client = connect(data)
    ended = watching.follow(client, client.find(id))
    watching.report(ended, as_json)
    watching.demand_success(ended)


@command(app)
def logs(
    id: RunId,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the run stops.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each piece.")] = False,
    data: Data = None,
) -> None:
    """Print a run's output."""
    from rldeck.commands import output

    for text in connect(data).log(id, follow=follow):
        if as_json:
            output.print_json({"text": text}, one_line=True)
        else:
            print(output.harmless_log(text), end="", flush=True)


@command(app)
def pause(id: AnyId, as_json: AsJson = False, data: Data = None) -> None:
    """Save and stop."""
    client = connect(data)
    _steer(client, id, as_json, client.pause, client.pause_sweep)


@command(app)
def resume(id: AnyId, steps: Steps = None, as_json: AsJson = False, data: Data = None) -> None:
    """Carry on from the newest snapshot."""
    client, total = connect(data), count(steps)
    _steer(
        client,
        id,
        as_json,
        lambda run: client.resume(run, steps=total),
        None if total else client.resume_sweep,
    )


@command(app)
def cancel(
    id: Annotated[str, id_argument("A run or an experiment.")], as_json: AsJson = False, data: Data = None
) -> None:
    """Save and give up. It can still be resumed."""
    client = connect(data)
    _steer(client, id, as_json, client.cancel)


@command(app)
def edit(
    id: Annotated[str, id_argument("A run, or an experiment for all its runs.")],
    name: str | None = None,
    notes: str | None = None,
    tags: Annotated[
        str | None, typer.Option(help="Separated by commas. They replace the present ones.")
    ] = None,
    priority: int | None = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Change a run's name, notes, tags or priority."""
    client = connect(data)
    own = None if tags is None else [tag for tag in map(str.strip, tags.split(",")) if tag]
    _steer(
        client, id, as_json, lambda run: client.edit(run, name=name, notes=notes, tags=own, priority=priority)
    )


@command(app)
def delete(
    id: Annotated[str, id_argument("A run or an experiment.")], as_json: AsJson = False, data: Data = None
) -> None:
    """Put runs in the trash, where they stay for a week."""
    client = connect(data)

    def remove(run: "Run") -> "Run":
        client.delete(run)
        return run

    _steer(client, id, as_json, remove)


def _runs_of(client: "Client", id: str) -> list["Run"]:
    return client.runs(experiment=id, order="seed") or [client.run(id)]


def _steer(
    client: "Client",
    id: str,
    as_json: bool,
    of_run: Callable[["Run"], "Run"],
    of_sweep: Callable[[str], Any] | None = None,
) -> None:
    """Of an experiment's runs, those whose state forbids it are passed over, unless all are."""
    from rldeck.commands import watching
    from rldeck.replies import Sweep

    if isinstance(client.find(id), Sweep):
        if not of_sweep:
            raise CommandError("That is a sweep. See `rldeck pause` and `rldeck sweep --help`.")
        return watching.report(of_sweep(id), as_json)
    changed, conflicts = [], []
    # Queued runs first, so that none takes the slot of one that stops.
    for run in sorted(_runs_of(client, id), key=lambda run: run.state != "queued"):
        try:
            changed.append(of_run(run))
        except Refused as refusal:
            if refusal.problem["status"] != 409:
                raise
            conflicts.append(refusal)
    if not changed:
        raise conflicts[0]
    return watching.report(changed, as_json)
