"""The commands that fetch curves and statistics."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rldeck.commands.options import (
    AsJson,
    Data,
    Filter,
    RunId,
    command,
    connect,
    id_argument,
)
from rldeck.errors import CommandError

if TYPE_CHECKING:
    from rldeck.client import Client

app = typer.Typer()

Chosen = Annotated[list[str] | None, id_argument("Runs and experiments. Default: all that pass the filter.")]


@command(app)
def metrics(
    id: RunId,
    name: Annotated[
        str | None, typer.Argument(help="Such as episode/return. Without it, the names are listed.")
    ] = None,
    points: Annotated[
        int | None, typer.Option(min=1, help="At most so many, with the ends and the spikes.")
    ] = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Print a metric as CSV."""
    from rlcore.core.errors import suggestion
    from rldeck.commands import output

    client = connect(data)
    names = client.metric_names(id)
    if not name:
        return output.print_json(names) if as_json else output.print_table(["METRIC"], zip(names))
    if name not in names:
        raise CommandError(
            f"The run has no {name}. {suggestion(name, names) if names else 'It has no points yet.'}"
        )
    columns = {
        key: column.tolist() for key, column in client.metric(id, name, points=points)._asdict().items()
    }
    if as_json:
        return output.print_json(columns, one_line=True)
    print("step,value,time")
    for row in zip(*columns.values(), strict=True):
        print(*row, sep=",")
    return None


@command(app)
def export(
    out: Annotated[
        Path, typer.Option("--out", "-o", help="A .csv or .parquet file, or a .zip of TensorBoard events.")
    ],
    ids: Chosen = None,
    q: Filter = "",
    name: Annotated[str | None, typer.Option(help="Only this metric.")] = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Save every point of some runs."""
    from rldeck.commands import output

    formats: dict[str, Literal["csv", "parquet", "tensorboard"]] = {
        ".csv": "csv",
        ".parquet": "parquet",
        ".zip": "tensorboard",
    }
    if out.suffix.lower() not in formats:
        raise CommandError(f"The file's name must end in {' or '.join(formats)}.")
    client = connect(data)
    client.export(out, *_known(client, ids), q=q, name=name, format=formats[out.suffix.lower()])
    output.print_saved(out, as_json)


@command(app)
def statistics(
    ids: Chosen = None,
    q: Filter = "",
    metric: Annotated[str | None, typer.Option(help="Default: eval/return.")] = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Print final scores and their aggregates, as Markdown."""
    from rldeck.commands import output

    client = connect(data)
    if as_json:
        output.print_json(client.statistics(*_known(client, ids), q=q, metric=metric))
    else:
        print(output.harmless(client.statistics_table(*_known(client, ids), q=q, metric=metric)), end="")


def _known(client: "Client", ids: list[str] | None) -> list[str]:
    """A mistyped id must not pass for a run that has no points, and a sweep stands for its trials."""
    from rldeck.replies import Sweep

    known = []
    for found in map(client.find, ids or ()):
        known.append(found.id)
        if isinstance(found, Sweep):
            known += [trial.experiment for trial in found.trials if trial.experiment]
    return known
