"""The commands that list, watch and control runs."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rldeck.commands.options import (
    AnyId,
    AsJson,
    Data,
    Filter,
    ReturnKind,
    ReturnMetric,
    RunId,
    Steps,
    command,
    connect,
    id_argument,
    parse_steps,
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
        str, typer.Option(help="Sort key: any key of the filter, with - for descending order.")
    ] = "-created",
    limit: Annotated[int, typer.Option(min=1, help="Maximum number of runs.")] = 30,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """List runs."""
    from rldeck.commands import watch

    watch.print_status(connect(data).runs(q, order=order, limit=limit), as_json)


@command(app)
def show(id: AnyId, as_json: AsJson = False, data: Data = None) -> None:
    """Show a run with its events, an experiment's runs, or a sweep's leaderboard."""
    from rldeck.commands import output, watch
    from rldeck.replies import Run, Sweep

    client = connect(data)
    item = client.find(id)
    if as_json:
        return output.print_json(item)
    watch.print_status(item if isinstance(item, Sweep) else _runs_of(client, id), as_json)
    if isinstance(item, Run):
        events = ((f"{event.time:%F %T}", event.step, event.message) for event in client.events(item))
        print()
        output.print_table(("UTC", "STEP", "EVENT"), events)
    return None


@command(app, "watch")
def watch_runs(id: AnyId, as_json: AsJson = False, data: Data = None) -> None:
    """Watch progress until the runs stop, and exit with 1 unless all succeeded."""
    from rldeck.commands import watch

    client = connect(data)
    final = watch.follow(client, client.find(id))
    watch.print_status(final, as_json)
    watch.raise_on_failure(final)


@command(app)
def logs(
    id: RunId,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Follow the output until the run stops.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="JSON output, one line per chunk.")] = False,
    data: Data = None,
) -> None:
    """Print a run's output."""
    from rldeck.commands import output

    for text in connect(data).log(id, follow=follow):
        if as_json:
            output.print_json({"text": text}, one_line=True)
        else:
            print(output.sanitize_log(text), end="", flush=True)


@command(app)
def pause(id: AnyId, as_json: AsJson = False, data: Data = None) -> None:
    """Pause runs or a sweep, after saving a snapshot (checkpoint)."""
    client = connect(data)
    _apply(client, id, as_json, client.pause, client.pause_sweep)


@command(app)
def resume(id: AnyId, steps: Steps = None, as_json: AsJson = False, data: Data = None) -> None:
    """Resume runs or a sweep from the latest snapshot (checkpoint)."""
    client, total = connect(data), parse_steps(steps)
    _apply(
        client,
        id,
        as_json,
        lambda run: client.resume(run, steps=total),
        None if total else client.resume_sweep,
    )


@command(app)
def cancel(
    id: Annotated[str, id_argument("Run or experiment id.")], as_json: AsJson = False, data: Data = None
) -> None:
    """Cancel runs, after saving a snapshot. They can still be resumed."""
    client = connect(data)
    _apply(client, id, as_json, client.cancel)


@command(app)
def edit(
    id: Annotated[str, id_argument("Run id, or an experiment id for all its runs.")],
    name: Annotated[str | None, typer.Option(help="Run name.")] = None,
    notes: Annotated[str | None, typer.Option(help="Notes on the run.")] = None,
    tags: Annotated[
        str | None, typer.Option(help="Tags, separated by commas. They replace the current ones.")
    ] = None,
    priority: Annotated[int | None, typer.Option(help="Priority in the queue. Higher runs first.")] = None,
    algorithm: Annotated[str | None, typer.Option(help="Algorithm, of an external run or a script.")] = None,
    env: Annotated[str | None, typer.Option(help="Environment, of an external run or a script.")] = None,
    seed: Annotated[
        int | None, typer.Option(help="Seed of an external run. Several are numbered from it, oldest first.")
    ] = None,
    experiment: Annotated[str | None, typer.Option(help="Experiment to move external runs into.")] = None,
    return_metric: ReturnMetric = None,
    return_kind: ReturnKind = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Edit a run's name, notes, tags or priority, or correct an imported run's labels."""
    client = connect(data)
    tag_list = None if tags is None else [tag for tag in map(str.strip, tags.split(",")) if tag]
    labels: dict[str, Any] = {"name": name, "notes": notes, "tags": tag_list, "priority": priority}
    labels |= {"algorithm": algorithm, "env": env, "experiment": experiment}
    labels |= {"return_metric": return_metric, "return_kind": return_kind}
    oldest_first = [] if seed is None else sorted(_runs_of(client, id), key=lambda run: run.created)
    seeds = {run.id: number for number, run in enumerate(oldest_first, seed or 0)}
    _apply(client, id, as_json, lambda run: client.edit(run, seed=seeds.get(run.id), **labels))


@command(app)
def delete(
    id: Annotated[str, id_argument("Run or experiment id.")], as_json: AsJson = False, data: Data = None
) -> None:
    """Delete runs. They stay in the trash for a week."""
    client = connect(data)

    def remove(run: "Run") -> "Run":
        client.delete(run)
        return run

    _apply(client, id, as_json, remove)


def _runs_of(client: "Client", id: str) -> list["Run"]:
    return client.runs(experiment=id, order="seed") or [client.run(id)]


def _apply(
    client: "Client",
    id: str,
    as_json: bool,
    run_action: Callable[["Run"], "Run"],
    sweep_action: Callable[[str], Any] | None = None,
) -> None:
    """Applies an action to a run, an experiment's runs or a sweep.

    Runs whose state forbids the action are skipped. It is an error only if all are.
    """
    from rldeck.commands import watch
    from rldeck.replies import Sweep

    if isinstance(client.find(id), Sweep):
        if not sweep_action:
            raise CommandError("That is a sweep. See `rldeck pause` and `rldeck sweep --help`.")
        return watch.print_status(sweep_action(id), as_json)
    changed, conflicts = [], []
    # Queued runs first, so that none takes the slot of one that stops.
    for run in sorted(_runs_of(client, id), key=lambda run: run.state != "queued"):
        try:
            changed.append(run_action(run))
        except Refused as refusal:
            if refusal.problem["status"] != 409:
                raise
            conflicts.append(refusal)
    if not changed:
        raise conflicts[0]
    return watch.print_status(changed, as_json)
