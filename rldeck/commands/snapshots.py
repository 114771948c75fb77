"""The commands that work on snapshots."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rldeck.commands.options import (
    AsJson,
    Data,
    Overrides,
    Project,
    RunId,
    Steps,
    Wait,
    command,
    connect,
    count,
    id_argument,
)
from rldeck.errors import CommandError, Refused

if TYPE_CHECKING:
    from rldeck.client import Client
    from rldeck.replies import Snapshot

app = typer.Typer()

Source = Annotated[str, id_argument("A snapshot, or a run for its newest.")]
Episodes = Annotated[int | None, typer.Option(min=1, help="Exactly so many.")]
Seed = Annotated[int | None, typer.Option(help="Default: the run's, which repeats its own evaluation.")]


@command(app)
def snapshots(id: RunId, as_json: AsJson = False, data: Data = None) -> None:
    """List a run's snapshots."""
    _report(connect(data).snapshots(id), as_json)


@command(app)
def download(
    id: Source,
    out: Annotated[
        Path, typer.Option("--out", "-o", help="A folder, a file, or a .onnx file for the policy.")
    ] = Path(),
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Save a snapshot, and check its SHA-256."""
    from rldeck.commands import output
    from rldeck.commands.bars import Bars

    client = connect(data)
    snapshot = snapshot_of(client, id)
    if out.suffix.lower() == ".onnx":
        return output.print_saved(client.download_onnx(snapshot, out), as_json)
    with Bars() as bars:
        name, size = f"step {snapshot.step:,}", f"{snapshot.size / 1e6:,.1f} MB"
        file = client.download(
            snapshot, out, progress=lambda done: bars.show(name, done, snapshot.size, size)
        )
    return output.print_saved(file, as_json, sha256=snapshot.sha256)


@command(app)
def upload(file: Path, project: Project = None, as_json: AsJson = False, data: Data = None) -> None:
    """Send a snapshot file, to fork or evaluate it."""
    _report([connect(data).upload(file, project)], as_json)


@command(app)
def pin(
    id: Source,
    undo: Annotated[bool, typer.Option("--undo", help="Unpin it.")] = False,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Keep a snapshot, whatever snapshots.keep says."""
    client = connect(data)
    _report([client.pin(snapshot_of(client, id), not undo)], as_json)


@command(app)
def fork(
    id: Source,
    overrides: Overrides = None,
    steps: Steps = None,
    name: str | None = None,
    wait: Wait = False,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Carry on from a snapshot as a new run, with changed params."""
    from rlcore.spec import text
    from rldeck.commands import submit

    changes: dict[str, Any] = {}
    text.apply_overrides(changes, overrides or [])
    if set(changes) - {"params"} or not isinstance(changes.get("params", {}), dict):
        raise CommandError("A fork's --set changes params, as in params.gamma=0.9.")
    client = connect(data)
    forked = client.fork(snapshot_of(client, id), changes.get("params"), steps=count(steps), name=name)
    submit.announce(client, forked, wait, as_json)


@command(app)
def evaluate(
    id: Source,
    episodes: Episodes = None,
    seed: Seed = None,
    video: Annotated[Path | None, typer.Option(metavar="FILE", help="Also film it, as WebM.")] = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Have a worker play a snapshot's policy."""
    from rldeck.commands import output

    client = connect(data)
    snapshot = snapshot_of(client, id)
    played = (
        client.film(snapshot, video, episodes, seed=seed)
        if video
        else client.evaluate(snapshot, episodes, seed=seed)
    )
    if as_json:
        return output.print_json(played)
    returns = played.returns
    row = played.step, len(returns), sum(returns) / len(returns), min(returns), max(returns)
    return output.print_table(("STEP", "EPISODES", "MEAN", "LOWEST", "HIGHEST"), [row])


def snapshot_of(client: "Client", id: str) -> "Snapshot":
    try:
        return client.snapshot(id)
    except Refused as refusal:
        if refusal.problem["status"] != 404:
            raise
    if not (own := client.snapshots(id)):
        raise CommandError("The run has no snapshot yet.")
    return own[-1]


def _report(found: list["Snapshot"], as_json: bool) -> None:
    from rldeck.commands import output

    if as_json:
        return output.print_json(found)
    rows = ((own.id, own.step, own.eval_return, own.size, "yes" if own.pinned else "no") for own in found)
    return output.print_table(("SNAPSHOT", "STEP", "RETURN", "BYTES", "PINNED"), rows)
