"""`rldeck dataset`: the commands for offline datasets."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rldeck.commands.options import AsJson, Data, Project, command, connect
from rldeck.commands.snapshots import SnapshotOrRunId, find_snapshot

if TYPE_CHECKING:
    from rldeck.replies import Dataset

app = typer.Typer(help="Record, upload and download offline RL datasets.", no_args_is_help=True)

DatasetName = Annotated[str, typer.Argument(help="Dataset name.")]
Noise = Annotated[
    float,
    typer.Option(
        min=0,
        max=1,
        help="Exploration noise: epsilon for discrete actions, Gaussian sigma for continuous ones.",
    ),
]


@command(app, "list")
def list_datasets(as_json: AsJson = False, data: Data = None) -> None:
    """List datasets."""
    _print_datasets(connect(data).datasets.all(), as_json)


@command(app)
def record(
    name: DatasetName,
    id: SnapshotOrRunId,
    episodes: Annotated[int, typer.Option(min=1, help="Number of episodes.")] = 10,
    seed: Annotated[int | None, typer.Option(help="Random seed. Default: a new one.")] = None,
    noise: Noise = 0,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Collect episodes with a snapshot's policy on a worker, and append them to a dataset."""
    client = connect(data)
    client.record(find_snapshot(client, id), name, episodes, seed=seed, noise=noise)
    _print_datasets([client.datasets.get(name)], as_json)


@command(app)
def upload(
    name: DatasetName,
    path: Annotated[Path, typer.Argument(help="Minari dataset: its folder, or a zip of it.")],
    project: Project = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Upload a Minari dataset. A dataset of that name is appended to."""
    _print_datasets([connect(data).datasets.upload(name, path, project)], as_json)


@command(app)
def download(
    name: DatasetName,
    out: Annotated[Path, typer.Option("--out", "-o", help="Output folder or file.")] = Path(),
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Download a dataset as a zip in Minari's format."""
    from rldeck.commands import output

    output.print_saved(connect(data).datasets.download(name, out), as_json)


@command(app)
def delete(name: DatasetName, data: Data = None) -> None:
    """Delete a dataset permanently."""
    connect(data).datasets.delete(name)


def _print_datasets(datasets: list["Dataset"], as_json: bool) -> None:
    from rldeck.commands import output

    if as_json:
        return output.print_json(datasets)
    rows = (
        (dataset.name, dataset.env, dataset.episodes, dataset.steps, dataset.size) for dataset in datasets
    )
    return output.print_table(("DATASET", "ENV", "EPISODES", "STEPS", "BYTES"), rows)
