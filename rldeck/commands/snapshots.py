"""The commands that work on snapshots, which are rldeck's checkpoints."""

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
    id_argument,
    parse_steps,
)
from rldeck.errors import CommandError, Refused

if TYPE_CHECKING:
    from rldeck.client import Client
    from rldeck.replies import Snapshot

app = typer.Typer()

SnapshotOrRunId = Annotated[str, id_argument("Snapshot id, or a run id for its latest snapshot.")]
Episodes = Annotated[int | None, typer.Option(min=1, help="Number of episodes.")]
Seed = Annotated[
    int | None, typer.Option(help="Random seed. Default: the run's, which reproduces its evaluation.")
]


@command(app, "snapshots")
def list_snapshots(id: RunId, as_json: AsJson = False, data: Data = None) -> None:
    """List a run's snapshots (checkpoints)."""
    _print_snapshots(connect(data).snapshots(id), as_json)


@command(app)
def download(
    id: SnapshotOrRunId,
    out: Annotated[
        Path, typer.Option("--out", "-o", help="Output folder or file. A .onnx file gets the policy alone.")
    ] = Path(),
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Download a snapshot, and verify its SHA-256."""
    from rldeck.commands import output
    from rldeck.commands.progress import ProgressBars

    client = connect(data)
    snapshot = find_snapshot(client, id)
    if out.suffix.lower() == ".onnx":
        return output.print_saved(client.download_onnx(snapshot, out), as_json)
    with ProgressBars() as bars:
        name, size = f"step {snapshot.step:,}", f"{snapshot.size / 1e6:,.1f} MB"
        file = client.download(
            snapshot, out, progress=lambda done: bars.update(name, done, snapshot.size, size)
        )
    return output.print_saved(file, as_json, sha256=snapshot.sha256)


@command(app)
def upload(
    file: Annotated[Path, typer.Argument(help="Snapshot file, or a Stable-Baselines3 zip.")],
    project: Project = None,
    env: Annotated[str | None, typer.Option(help="Environment of a Stable-Baselines3 model.")] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="More of that environment, as in frame_stack=4."),
    ] = None,
    code: Annotated[
        Path | None, typer.Option(metavar="DIR", exists=True, help="Code folder or zip file that it needs.")
    ] = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Upload a snapshot file or a Stable-Baselines3 model, to evaluate it or train on from it."""
    from rlcore.spec import text

    spec: dict[str, Any] = {}
    text.apply_overrides(spec, overrides or [])
    snapshot = connect(data).upload(file, project, env=env, spec=spec or None, code=code)
    _print_snapshots([snapshot], as_json)
    for note in snapshot.notes:
        typer.echo(note, err=True)


@command(app)
def pin(
    id: SnapshotOrRunId,
    undo: Annotated[bool, typer.Option("--undo", help="Unpin the snapshot.")] = False,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Pin a snapshot, so that snapshots.keep never deletes it."""
    client = connect(data)
    _print_snapshots([client.pin(find_snapshot(client, id), not undo)], as_json)


@command(app)
def fork(
    id: SnapshotOrRunId,
    overrides: Overrides = None,
    steps: Steps = None,
    name: Annotated[str | None, typer.Option(help="Name of the new experiment.")] = None,
    wait: Wait = False,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Fork a new run from a snapshot, with changed hyperparameters."""
    from rlcore.spec import text
    from rldeck.commands import submit

    changes: dict[str, Any] = {}
    text.apply_overrides(changes, overrides or [])
    if set(changes) - {"params", "extensions"} or not isinstance(changes.get("params", {}), dict):
        raise CommandError("A fork's --set changes params, as in params.gamma=0.9 or extensions.rnd.scale=1.")
    client = connect(data)
    forked = client.fork(
        find_snapshot(client, id),
        changes.get("params"),
        steps=parse_steps(steps),
        name=name,
        extensions=changes.get("extensions"),
    )
    submit.report_launch(client, forked, wait, as_json)


@command(app)
def evaluate(
    id: SnapshotOrRunId,
    episodes: Episodes = None,
    seed: Seed = None,
    video: Annotated[Path | None, typer.Option(metavar="FILE", help="Video file to record, as WebM.")] = None,
    env_arg: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUE", help="Environment argument to change, such as for a held-out level."
        ),
    ] = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Evaluate a snapshot's policy on a worker."""
    from rlcore.spec import text
    from rldeck.commands import output

    given: dict[str, Any] = {"env_args": {}}
    text.apply_overrides(given, [f"env_args.{argument}" for argument in env_arg or ()])
    client = connect(data)
    snapshot = find_snapshot(client, id)
    playback = (
        client.record_video(snapshot, video, episodes, seed=seed, **given)
        if video
        else client.evaluate(snapshot, episodes, seed=seed, **given)
    )
    if as_json:
        return output.print_json(playback)
    returns = playback.returns
    row = playback.step, len(returns), sum(returns) / len(returns), min(returns), max(returns)
    headings = "STEP", "EPISODES", "MEAN", "LOWEST", "HIGHEST", *map(str.upper, playback.metrics)
    return output.print_table(headings, [(*row, *playback.metrics.values())])


def find_snapshot(client: "Client", id: str) -> "Snapshot":
    try:
        return client.snapshot(id)
    except Refused as refusal:
        if refusal.problem["status"] != 404:
            raise
    if not (snapshots := client.snapshots(id)):
        raise CommandError("The run has no snapshot yet.")
    return snapshots[-1]


def _print_snapshots(snapshots: list["Snapshot"], as_json: bool) -> None:
    from rldeck.commands import output

    if as_json:
        return output.print_json(snapshots)
    rows = (
        (
            snapshot.id,
            snapshot.step,
            snapshot.eval_return,
            snapshot.size,
            *("yes" if flag else "no" for flag in (snapshot.pinned, snapshot.thinned)),
        )
        for snapshot in snapshots
    )
    return output.print_table(("SNAPSHOT", "STEP", "RETURN", "BYTES", "PINNED", "THINNED"), rows)
