"""The commands that keep an install: backup, restore and doctor."""

from pathlib import Path
from typing import Annotated

import typer

from rldeck.commands.options import AsJson, Data, command, use

app = typer.Typer()


@command(app)
def backup(folder: Annotated[Path, typer.Argument(help="A new folder.")], data: Data = None) -> None:
    """Copy the database and every stored file, as of one moment. rldeck may be running."""
    from rldeck.commands.installed import opened

    with opened(use(data)):
        from webapp.operations.backup import back_up

        manifest = back_up(folder)
    typer.echo(f"Saved {manifest} in {folder}.")
    for key in manifest.missing:
        typer.echo(f"{key} is missing from storage, and so from the backup.", err=True)
    raise typer.Exit(bool(manifest.missing))


@command(app)
def restore(folder: Annotated[Path, typer.Argument(help="A backup.")], data: Data = None) -> None:
    """Fill a new install from a backup: a new --data, or an empty RLDECK_DATABASE_URL."""
    from rldeck.commands.installed import opened

    with opened(use(data), must_exist=False):
        from webapp.operations.restore import restore_from

        manifest = restore_from(folder)
    typer.echo(
        f"Restored {manifest}. Runs that were running go on from their last snapshots once rldeck is up."
    )


@command(app)
def doctor(as_json: AsJson = False, data: Data = None) -> None:
    """Check this install and this machine, and say how to mend what is wrong."""
    from rldeck.commands import output
    from rldeck.commands.installed import opened

    with opened(use(data)):
        from webapp.operations.doctor import examine

        findings = list(examine())
    if as_json:
        output.print_json([own._asdict() for own in findings])
    else:
        for own in findings:
            typer.echo(output.harmless(f"{own.verdict:<8} {own.part:<11} {own.message}"))
    raise typer.Exit(any(own.verdict == "broken" for own in findings))
