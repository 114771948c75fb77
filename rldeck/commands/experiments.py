"""The commands that create runs, from a spec or from existing logs."""

from pathlib import Path
from typing import Annotated

import typer

from rldeck.commands.interrupts import StopSignals
from rldeck.commands.options import (
    AsJson,
    Data,
    Overrides,
    ReturnKind,
    ReturnMetric,
    SpecFile,
    Wait,
    command,
    connect,
    data_folder,
    read_spec,
)

app = typer.Typer()


@command(app)
def submit(
    file: Annotated[
        Path,
        typer.Argument(help="Spec file of an experiment, sweep or benchmark, or an RL Baselines3 Zoo file."),
    ],
    overrides: Overrides = None,
    code: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Code folder or zip file to upload.")
    ] = None,
    algorithm: Annotated[
        str | None,
        typer.Option("--algorithm", "--algo", help="Algorithm. Default: the spec's, or a zoo file's name."),
    ] = None,
    env: Annotated[
        str | None, typer.Option(help="Environment id. In a zoo file it selects the entry.")
    ] = None,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run", help="Dry run: print the resolved spec, or a sweep's size, and queue nothing."
        ),
    ] = False,
    wait: Wait = False,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Submit an experiment, a sweep or a benchmark to the queue.

    It goes to the server at RLDECK_URL, or else to the local one.
    """
    from rlcore.spec import text
    from rldeck.commands import submit

    client = connect(data)
    spec = submit.load_spec(client, file, algorithm, env, overrides or [])
    if code:
        text.assign(spec, "code", client.send_code(code))
    if dry_run:
        submit.dry_run(client, spec, as_json)
    else:
        submit.launch(client, spec, wait, as_json)


@command(app)
def train(
    file: SpecFile,
    out: Annotated[
        Path,
        typer.Option(
            "-o",
            "--out",
            metavar="DIR",
            help="Output folder for metrics and snapshots. Give it again to resume.",
        ),
    ],
    seed: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Train only this one of the spec's seeds. Others may share DIR at once."
        ),
    ] = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Train in this process, without a server.

    On SIGUSR1 or SIGTERM it saves a snapshot and exits with 75. The same command then resumes.
    """
    # Before torch is imported, which can take minutes on a cluster's file system.
    with StopSignals() as stop:
        experiment = read_spec(file, overrides)
        from rldeck.commands.train import run

        run(experiment, file, out, seed, as_json, stop)


@command(app)
def check(
    what: Annotated[
        str,
        typer.Argument(
            metavar="TARGET",
            help="Algorithm, encoder, extension or environment as module:Name, or a spec file.",
        ),
    ],
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Check that your own code resumes exactly from a checkpoint."""
    from rldeck.commands.check import run

    run(what, overrides or [], as_json)


@command(app)
def eject(
    algorithm: Annotated[str, typer.Argument(help="Built-in algorithm, such as ppo.")],
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", metavar="FILE", help="Python file. Default: my_ALGORITHM.py."),
    ] = None,
) -> None:
    """Write an editable copy of an algorithm, with an experiment file beside it."""
    from rldeck.commands.eject import run

    run(algorithm, out)


@command(app, "import")
def import_logs(
    folder: Annotated[
        Path,
        typer.Argument(metavar="DIR", exists=True, file_okay=False, help="Log folder, searched recursively."),
    ],
    project: Annotated[
        str | None, typer.Option(help="Project to import into. Default: the spec's, or else default.")
    ] = None,
    experiment: Annotated[
        str | None,
        typer.Option(
            help="Experiment name, to group all runs as its seeds. Default: by hyperparameters and paths."
        ),
    ] = None,
    algorithm: Annotated[
        str | None, typer.Option(help="Algorithm name, which labels the runs in statistics.")
    ] = None,
    env: Annotated[str | None, typer.Option(help="Environment id. Default: the one in the logs.")] = None,
    return_metric: ReturnMetric = None,
    return_kind: ReturnKind = None,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Show how the files become runs and experiments, and store nothing."),
    ] = False,
    code: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", exists=True, help="Code folder or zip file, in place of what `rldeck train` kept."
        ),
    ] = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Import TensorBoard events, CSV logs, or what `rldeck train` wrote.

    Importing again adds only what is new, and corrects the labels that you give.
    """
    from rldeck.commands.import_logs import run

    options = {"project": project, "experiment": experiment, "algorithm": algorithm, "env": env}
    choices = {"return_metric": return_metric, "return_kind": return_kind, "dry_run": dry_run}
    run(data_folder(data), folder, options | choices, code, as_json)


@command(app)
def sync(as_json: AsJson = False, data: Data = None) -> None:
    """Sync offline runs to the server.

    It uploads what `rldeck.track` left on disk because the server was unreachable or the script was killed.
    """
    from rldeck.commands.sync import run

    run(data_folder(data), as_json)
