"""The commands that keep an install: backup, restore and doctor."""

from pathlib import Path
from typing import Annotated

import typer

from rldeck.commands.options import AsJson, Data, command, connect, id_argument, use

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
def restore(
    id: Annotated[str, id_argument("A run, or a backup's folder.")],
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Take a run out of the trash, or fill a new install from a backup.

    A new install is a new --data, or an empty database at RLDECK_DATABASE_URL.
    """
    from rldeck.commands import output, watching

    # An id is letters and digits alone, and a run's own folder of downloads may be named by it.
    if id.isalnum() and not Path(id, "manifest.json").is_file():
        watching.report([connect(data).restore(id)], as_json)
        return
    from rldeck.commands.installed import opened

    with opened(use(data), must_exist=False):
        from webapp.operations.restore import restore_from

        manifest = restore_from(Path(id))
    if as_json:
        output.print_json(manifest.model_dump(mode="json", exclude={"sha256"}))
        return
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
