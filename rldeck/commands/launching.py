"""The commands that start from a spec, or bring runs in."""

from pathlib import Path
from typing import Annotated

import typer

from rldeck.commands.options import (
    AsJson,
    Data,
    Overrides,
    SpecFile,
    Wait,
    command,
    connect,
    read_spec,
    use,
)

app = typer.Typer()


@command(app)
def submit(
    file: Annotated[
        Path, typer.Argument(help="An experiment, a script or a sweep, or a file of RL Baselines3 Zoo.")
    ],
    overrides: Overrides = None,
    code: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Send this folder, or zip, to run in.")
    ] = None,
    algorithm: Annotated[
        str | None, typer.Option("--algorithm", "--algo", help="For a zoo file. Default: its name.")
    ] = None,
    env: Annotated[str | None, typer.Option(help="For a zoo file: which entry.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the resolved spec, or a sweep's size.")
    ] = False,
    wait: Wait = False,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Queue a file on the server at RLDECK_URL, or on the local one."""
    from rlcore.spec import text
    from rldeck.commands import submit

    client = connect(data)
    spec = submit.read(client, file, algorithm, env, overrides or [])
    if code:
        text.assign(spec, "code", client.send_code(code))
    if dry_run:
        submit.rehearse(client, spec, as_json)
    else:
        submit.launch(client, spec, wait, as_json)


@command(app)
def train(
    file: SpecFile,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="For curves and snapshots. Give it again to carry on.")
    ],
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Train here and now, with no server."""
    experiment = read_spec(file, overrides)
    from rldeck.commands.train import run

    run(experiment, out, as_json)


@command(app)
def check(
    what: Annotated[
        str, typer.Argument(help="An algorithm or an environment, as in my_pkg.algo:MyPPO, or a spec file.")
    ],
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Say what would break exact resume in your own code."""
    from rldeck.commands.check import run

    run(what, overrides or [], as_json)


@command(app, "import")
def import_logs(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", exists=True, file_okay=False, help="It is searched at any depth.")
    ],
    project: str = "default",
    experiment: Annotated[
        str | None, typer.Option(help="Make all the runs its seeds. Default: by folder names such as seed_3.")
    ] = None,
    algorithm: Annotated[str | None, typer.Option(help="It names the row in statistics.")] = None,
    env: Annotated[str | None, typer.Option(help="Default: the one that a monitor file names.")] = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Make a run of each folder of TensorBoard events, monitor.csv or progress.csv."""
    from rldeck.commands.importing import run

    run(
        use(data),
        folder,
        {"project": project, "experiment": experiment, "algorithm": algorithm, "env": env},
        as_json,
    )


@command(app)
def sync(as_json: AsJson = False, data: Data = None) -> None:
    """Send what `rldeck.track` could not, because the server was away or its script was killed."""
    from rldeck.commands.sync import run

    run(use(data), as_json)
