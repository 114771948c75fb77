"""`rldeck dataset`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rldeck.commands.options import AsJson, Data, Project, command, connect
from rldeck.commands.snapshots import Source, snapshot_of

if TYPE_CHECKING:
    from rldeck.replies import Dataset

app = typer.Typer(help="Record, upload and download datasets of episodes.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The dataset.")]
Noise = Annotated[
    float,
    typer.Option(
        min=0, max=1, help="The chance of a random choice, and the deviation added to other actions."
    ),
]


@command(app, "list")
def list_datasets(as_json: AsJson = False, data: Data = None) -> None:
    """List datasets."""
    _report(connect(data).datasets.all(), as_json)


@command(app)
def record(
    name: Name,
    id: Source,
    episodes: Annotated[int, typer.Option(min=1)] = 10,
    seed: Annotated[int | None, typer.Option(help="Default: a fresh one.")] = None,
    noise: Noise = 0,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Have a worker play a snapshot's policy, and add the episodes."""
    client = connect(data)
    client.record(snapshot_of(client, id), name, episodes, seed=seed, noise=noise)
    _report([client.datasets.get(name)], as_json)


@command(app)
def upload(
    name: Name, path: Path, project: Project = None, as_json: AsJson = False, data: Data = None
) -> None:
    """Add a Minari dataset's folder, or a zip of it."""
    _report([connect(data).datasets.upload(name, path, project)], as_json)


@command(app)
def download(
    name: Name,
    out: Annotated[Path, typer.Option("--out", "-o", help="A folder or a file.")] = Path(),
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Save it as a zip of one Minari dataset."""
    from rldeck.commands import output

    output.print_saved(connect(data).datasets.download(name, out), as_json)


@command(app)
def delete(name: Name, data: Data = None) -> None:
    """Delete it for good."""
    connect(data).datasets.delete(name)


def _report(found: list["Dataset"], as_json: bool) -> None:
    from rldeck.commands import output

    if as_json:
        return output.print_json(found)
    rows = ((own.name, own.env, own.episodes, own.steps, own.size) for own in found)
    return output.print_table(("DATASET", "ENV", "EPISODES", "STEPS", "BYTES"), rows)
