"""The commands and their options. Each imports its own work, so that the others stay quick."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

import typer

from rlcore.errors import RLCoreError
from rldeck.errors import CommandError
from webapp.datafolder import DataFolder

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

Data = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The data folder. Default: RLDECK_DATA, then your user's own."),
]
Slots = Annotated[int | None, typer.Option(min=1, max=1024, help="Runs at once. Default: one for each CPU.")]
SpecFile = Annotated[Path, typer.Argument(help="An experiment in YAML, JSON or TOML.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, as in params.gamma=0.9."),
]


def _print_version(asked: bool) -> None:
    if asked:
        print(metadata.version("rldeck"))
        raise typer.Exit


@app.callback()
def main(version: Annotated[bool, typer.Option("--version", callback=_print_version)] = False) -> None:
    """A dashboard and job orchestrator for reinforcement-learning experiments."""


@app.command()
def up(
    port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1. 0 picks a free one.")] = 8000,
    data: Data = None,
    slots: Slots = None,
    no_worker: Annotated[bool, typer.Option("--no-worker", help="Leave training to other workers.")] = False,
) -> None:
    """Start Redis, the web server, the scheduler and one worker. Ctrl-C snapshots running runs and stops."""
    from rldeck.local.up import run_stack

    with _plain_errors():
        run_stack(_use(data), port, slots, with_worker=not no_worker)


@app.command()
def worker(
    data: Data = None,
    slots: Slots = None,
    name: Annotated[str | None, typer.Option(help="Default: the machine's name.")] = None,
) -> None:
    """Start one more worker. Ctrl-C or SIGTERM saves its runs and gives them back."""
    from rldeck.work import run

    with _plain_errors():
        run(_use(data), (name or socket.gethostname())[:200], slots)


@app.command()
def submit(
    file: SpecFile,
    overrides: Overrides = None,
    wait: Annotated[bool, typer.Option("--wait", help="Show progress, and fail if a run does.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the API's reply.")] = False,
    data: Data = None,
) -> None:
    """Queue an experiment on the server at RLDECK_URL, or on the local one."""
    from rldeck.submit import run

    with _plain_errors():
        run(_use(data), _read(file, overrides), wait, as_json)


@app.command()
def train(
    file: SpecFile,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="For curves and snapshots. Give it again to carry on.")
    ],
    overrides: Overrides = None,
) -> None:
    """Train here and now, with no server."""
    with _plain_errors():
        experiment = _read(file, overrides)
        from rldeck.train import run

        run(experiment, out)


@app.command("import")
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
    data: Data = None,
) -> None:
    """Make a run of each folder of TensorBoard events, monitor.csv or progress.csv."""
    from rldeck.importing import run

    with _plain_errors():
        run(
            _use(data),
            folder,
            {"project": project, "experiment": experiment, "algorithm": algorithm, "env": env},
        )


@app.command()
def sync(data: Data = None) -> None:
    """Send what `rldeck.track` could not, because the server was away or its script was killed."""
    from rldeck.tracking.sync import run

    with _plain_errors():
        run(_use(data))


@app.command(
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True}, add_help_option=False
)
def manage(context: typer.Context) -> None:
    """Run a server command: signin, prepare, serve, schedule, or one of Django's."""
    from webapp import boot

    boot.manage(context.args)


def _use(path: Path | None) -> DataFolder:
    data = DataFolder(path)
    os.environ["RLDECK_DATA"] = str(data.path)
    return data


def _read(file: Path, overrides: list[str] | None) -> dict[str, Any]:
    from rlcore.spec import text

    experiment = text.read_file(file)
    text.apply_overrides(experiment, overrides or [])
    return experiment


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (CommandError, RLCoreError, OSError) as error:
        typer.echo(str(error), err=True)
        raise typer.Exit(1) from None
