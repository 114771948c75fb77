"""The commands that only sweeps have. The rest, such as `show` and `pause`, they share with runs."""

from typing import Annotated

import typer

from rldeck.commands.options import AsJson, Data, Steps, Wait, command, connect, count, id_argument

app = typer.Typer(help="List, extend and confirm sweeps.", no_args_is_help=True)

SweepId = Annotated[str, id_argument("A sweep.")]


@command(app, "list")
def list_sweeps(
    limit: Annotated[int, typer.Option(min=1)] = 30, as_json: AsJson = False, data: Data = None
) -> None:
    """List sweeps, newest first."""
    from rldeck.commands import output

    found = connect(data).sweeps(limit=limit)
    if as_json:
        return output.print_json(found)
    rows = ((own.id, own.name, own.method, own.state, sum(own.counts.values())) for own in found)
    return output.print_table(("SWEEP", "NAME", "METHOD", "STATE", "TRIALS"), rows)


@command(app)
def extend(
    id: SweepId,
    trials: Annotated[int | None, typer.Option(help="A new total of trials.")] = None,
    steps: Steps = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Try more trials, or give the complete ones more steps."""
    from rldeck.commands import watching

    watching.report(connect(data).extend_sweep(id, trials=trials, steps=count(steps)), as_json)


@command(app)
def edit(
    id: SweepId,
    name: str | None = None,
    concurrency: Annotated[int | None, typer.Option(help="Trials that run at once.")] = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Change its name or its concurrency."""
    from rldeck.commands import watching

    watching.report(connect(data).edit_sweep(id, name=name, concurrency=concurrency), as_json)


@command(app)
def confirm(
    id: SweepId,
    seeds: Annotated[int | None, typer.Option(help="How many. Default: 10.")] = None,
    wait: Wait = False,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Train the best trial's settings on fresh seeds."""
    from rldeck.commands import watching

    client = connect(data)
    sweep = client.confirm_best(id, seeds)
    watching.report(watching.follow(client, sweep) if wait else sweep, as_json)


@command(app)
def delete(id: SweepId, as_json: AsJson = False, data: Data = None) -> None:
    """Forget a sweep that is not running. Its runs stay."""
    from rldeck.commands import output

    connect(data).delete_sweep(id)
    if as_json:
        output.print_json({"id": id})
