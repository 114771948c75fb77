"""What the commands share: their common options, their errors, and their way to the server."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rlcore.core.errors import CodeError, RLCoreError
from rldeck.errors import CommandError, Refused

if TYPE_CHECKING:
    from rldeck.client import Client
    from webapp.core.datafolder import DataFolder

COMPLETED_IDS = 50


def _recent_ids(incomplete: str) -> list[tuple[str, str]]:
    from rldeck.client import Client

    try:
        client = Client(retries=0)
        named = [(run.id, f"{run.spec['name']}, {run.name}") for run in client.runs(limit=COMPLETED_IDS)]
        named += [(sweep.id, sweep.name) for sweep in client.sweeps(limit=COMPLETED_IDS)]
    except CommandError:
        return []
    return [
        (own, "".join(filter(str.isprintable, name))) for own, name in named if own.startswith(incomplete)
    ]


def id_argument(help: str) -> Any:
    return typer.Argument(metavar="ID", help=help, autocompletion=_recent_ids)


Data = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The data folder. Default: RLDECK_DATA, then your user's own."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Wait = Annotated[bool, typer.Option("--wait", help="Show progress, and fail if a run does.")]
SpecFile = Annotated[Path, typer.Argument(help="An experiment in YAML, JSON or TOML.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, as in params.gamma=0.9."),
]
Filter = Annotated[
    str, typer.Option("--filter", "-q", help="As on the runs page: 'state:failed gamma>0.98'.")
]
Project = Annotated[str | None, typer.Option(metavar="NAME", help="The project that it goes into.")]
Steps = Annotated[str | None, typer.Option(metavar="N", help="A new total budget.")]
RunId = Annotated[str, id_argument("A run.")]
AnyId = Annotated[str, id_argument("A run, an experiment or a sweep.")]


def command(app: typer.Typer, name: str | None = None) -> Callable[[Callable[..., None]], None]:
    """Declares a command that ends with a plain message on any error that has one."""

    def declare(function: Callable[..., None]) -> None:
        @functools.wraps(function)
        def guarded(**options: Any) -> None:
            try:
                function(**options)
            except BrokenPipeError:
                raise
            except (CommandError, RLCoreError, OSError) as error:
                from rldeck.commands import output

                if options.get("as_json") and isinstance(error, Refused):
                    output.print_json(error.problem)
                trace = error.traceback if isinstance(error, CodeError) else ""
                typer.echo(output.harmless(f"{trace}{error}"), err=True)
                raise typer.Exit(1) from None

        app.command(name)(guarded)

    return declare


def use(path: Path | None) -> "DataFolder":
    from webapp.core.datafolder import DataFolder

    data = DataFolder(path)
    os.environ["RLDECK_DATA"] = str(data.path)
    return data


def connect(data: Path | None) -> "Client":
    from rldeck.client import Client

    use(data)
    return Client()


def count(typed: str | None, field: str = "steps") -> int | None:
    """As in a spec, so 1e6 will do."""
    from rlcore.core.fields import whole_number

    return None if typed is None else whole_number(typed, field)


def read_spec(file: Path, overrides: list[str] | None) -> dict[str, Any]:
    from rlcore.spec import text

    experiment = text.read_file(file)
    text.apply_overrides(experiment, overrides or [])
    return experiment
