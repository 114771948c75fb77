"""What the commands share: common options, error handling and the client."""

import functools
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rlcore.core.errors import CodeError, RLCoreError
from rldeck.errors import CommandError, Refused

if TYPE_CHECKING:
    from rldeck.client import Client
    from webapp.core.datafolder import DataFolder

MAX_COMPLETIONS = 50


def _complete_id(incomplete: str) -> list[tuple[str, str]]:
    from rldeck.client import Client

    try:
        client = Client(retries=0)
        choices = [(run.id, f"{run.spec['name']}, {run.name}") for run in client.runs(limit=MAX_COMPLETIONS)]
        choices += [(sweep.id, sweep.name) for sweep in client.sweeps(limit=MAX_COMPLETIONS)]
    except CommandError:
        return []
    return [(id, "".join(filter(str.isprintable, name))) for id, name in choices if id.startswith(incomplete)]


def id_argument(help: str) -> Any:
    return typer.Argument(metavar="ID", help=help, autocompletion=_complete_id)


Data = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Data folder. Default: RLDECK_DATA, or else your user's data folder."),
]
AsJson = Annotated[bool, typer.Option("--json", help="JSON output.")]
Wait = Annotated[
    bool, typer.Option("--wait", help="Wait with progress bars, and exit with 1 if a run fails.")
]
SpecFile = Annotated[Path, typer.Argument(help="Spec file of an experiment, in YAML, JSON or TOML.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Override a hyperparameter or another key, as in params.gamma=0.9."
    ),
]
Filter = Annotated[
    str, typer.Option("--filter", "-q", help="Filter, as on the runs page: 'state:failed gamma>0.98'.")
]
Project = Annotated[str | None, typer.Option(metavar="NAME", help="Project to upload into.")]
Steps = Annotated[str | None, typer.Option(metavar="N", help="Total budget of steps, such as 1e6.")]
ReturnMetric = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="Metric that is the return, where its name is unknown. It is remembered."
    ),
]
ReturnKind = Annotated[
    str | None,
    typer.Option(
        metavar="KIND",
        help="What that metric is: episode (the default), mean or evaluation. none forgets it.",
    ),
]
RunId = Annotated[str, id_argument("Run id.")]
AnyId = Annotated[str, id_argument("Run, experiment or sweep id.")]


def command(
    app: typer.Typer, name: str | None = None, aliases: Sequence[str] = ()
) -> Callable[[Callable[..., None]], None]:
    """Registers a command that prints an expected error's message, and no traceback.

    `aliases` are older names, which work but are hidden from the help.
    """

    def register(function: Callable[..., None]) -> None:
        @functools.wraps(function)
        def wrapper(**options: Any) -> None:
            try:
                function(**options)
            except BrokenPipeError:
                raise
            except (CommandError, RLCoreError, OSError) as error:
                from rldeck.commands import output

                if options.get("as_json") and isinstance(error, Refused):
                    output.print_json(error.problem)
                trace = error.traceback if isinstance(error, CodeError) else ""
                typer.echo(output.sanitize(f"{trace}{error}"), err=True)
                raise typer.Exit(1) from None

        app.command(name)(wrapper)
        for alias in aliases:
            app.command(alias, hidden=True)(wrapper)

    return register


def data_folder(path: Path | None) -> "DataFolder":
    """Resolves `--data`, and exports it as RLDECK_DATA for Django and for child processes."""
    from webapp.core.datafolder import DataFolder

    data = DataFolder(path)
    os.environ["RLDECK_DATA"] = str(data.path)
    return data


def connect(data: Path | None) -> "Client":
    from rldeck.client import Client

    data_folder(data)
    return Client()


def parse_steps(text: str | None) -> int | None:
    """Parses a number of steps as a spec does, so that 1e6 is accepted."""
    from rlcore.core.fields import whole_number

    return None if text is None else whole_number(text, "steps")


def parse_duration(text: str, option: str) -> float:
    """Parses 90, 90s, 15m, 1h30m, 2d, or Slurm's 1:30:00 and 2-00:00:00, into seconds."""
    number = r"(\d+(?:\.\d+)?)"
    typed = text.strip().lower()
    match = re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", typed) or re.fullmatch(
        f"(?:{number} ?d ?)?(?:{number} ?h ?)?(?:{number} ?m(?:in)? ?)?(?:{number} ?s|^{number})?", typed
    )
    if not (match and typed):
        raise CommandError(f"{option} must look like 4h, 90m, 600s or 4:00:00, not {text!r}.")
    units = (86400, 3600, 60, 1, 1)
    return sum(float(count or 0) * seconds for count, seconds in zip(match.groups(), units, strict=False))


def read_spec(file: Path, overrides: list[str] | None) -> dict[str, Any]:
    from rlcore.spec import text

    experiment = text.read_file(file)
    text.apply_overrides(experiment, overrides or [])
    return experiment
