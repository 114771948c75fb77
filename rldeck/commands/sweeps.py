"""`rldeck sweep`. Commands that sweeps share with runs, such as `show` and `pause`, are in runs.py."""

from typing import Annotated

import typer

from rldeck.commands.options import AsJson, Data, Steps, Wait, command, connect, id_argument, parse_steps

app = typer.Typer(help="List, extend and confirm hyperparameter sweeps.", no_args_is_help=True)

SweepId = Annotated[str, id_argument("Sweep id.")]


@command(app, "list")
def list_sweeps(
    limit: Annotated[int, typer.Option(min=1, help="Maximum number of sweeps.")] = 30,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """List sweeps, newest first."""
    from rldeck.commands import output

    sweeps = connect(data).sweeps(limit=limit)
    if as_json:
        return output.print_json(sweeps)
    rows = ((sweep.id, sweep.name, sweep.method, sweep.state, sum(sweep.counts.values())) for sweep in sweeps)
    return output.print_table(("SWEEP", "NAME", "METHOD", "STATE", "TRIALS"), rows)


@command(app)
def extend(
    id: SweepId,
    trials: Annotated[int | None, typer.Option(help="Total number of trials.")] = None,
    steps: Steps = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Extend a sweep with more trials, or its complete trials with more steps."""
    from rldeck.commands import watch

    watch.print_status(connect(data).extend_sweep(id, trials=trials, steps=parse_steps(steps)), as_json)


@command(app)
def edit(
    id: SweepId,
    name: Annotated[str | None, typer.Option(help="Sweep name.")] = None,
    concurrency: Annotated[int | None, typer.Option(help="Concurrency: how many trials run at once.")] = None,
    metric: Annotated[str | None, typer.Option(help="Metric to rank by. Trials are scored again.")] = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Edit a sweep's name, concurrency or metric."""
    from rldeck.commands import watch

    watch.print_status(
        connect(data).edit_sweep(id, name=name, concurrency=concurrency, metric=metric), as_json
    )


@command(app)
def confirm(
    id: SweepId,
    seeds: Annotated[int | None, typer.Option(help="Number of seeds. Default: 10.")] = None,
    wait: Wait = False,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Retrain the best trial's hyperparameters on fresh seeds."""
    from rldeck.commands import watch

    client = connect(data)
    sweep = client.confirm_best(id, seeds)
    watch.print_status(watch.follow(client, sweep) if wait else sweep, as_json)


@command(app)
def delete(id: SweepId, as_json: AsJson = False, data: Data = None) -> None:
    """Delete a sweep that is not running. Its runs stay."""
    from rldeck.commands import output

    connect(data).delete_sweep(id)
    if as_json:
        output.print_json({"id": id})
