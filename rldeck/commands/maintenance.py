"""The commands that maintain an install: backup, restore and doctor."""

from pathlib import Path
from typing import Annotated

import typer

from rldeck.commands.options import AsJson, Data, command, connect, data_folder, id_argument

app = typer.Typer()


@command(app)
def backup(
    folder: Annotated[Path, typer.Argument(help="Backup folder, which must be new.")], data: Data = None
) -> None:
    """Back up the database and every stored file. The backup is consistent even while rldeck runs."""
    from rldeck.commands.install import open_install

    with open_install(data_folder(data)):
        from webapp.operations.backup import back_up

        manifest = back_up(folder)
    typer.echo(f"Saved {manifest} in {folder}.")
    for key in manifest.missing:
        typer.echo(f"{key} is missing from storage, and so from the backup.", err=True)
    raise typer.Exit(bool(manifest.missing))


@command(app)
def restore(
    id: Annotated[str, id_argument("Run id, or a backup folder.")],
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Restore a run from the trash, or a backup into a new install.

    A new install is a new --data, or an empty database at RLDECK_DATABASE_URL.
    """
    from rldeck.commands import output, watch

    # A folder of downloads may be named after its run, so only a manifest marks a folder as a backup.
    if id.isalnum() and not Path(id, "manifest.json").is_file():
        watch.print_status([connect(data).restore(id)], as_json)
        return
    from rldeck.commands.install import open_install

    with open_install(data_folder(data), must_exist=False):
        from webapp.operations.restore import restore_from

        manifest = restore_from(Path(id))
    if as_json:
        output.print_json(manifest.model_dump(mode="json", exclude={"sha256"}))
        return
    typer.echo(
        f"Restored {manifest}. Runs that were running resume from their last snapshots once rldeck is up."
    )


@command(app)
def doctor(as_json: AsJson = False, data: Data = None) -> None:
    """Diagnose this install and this machine, and suggest fixes."""
    from rldeck.commands import output
    from rldeck.commands.install import open_install

    with open_install(data_folder(data)):
        from webapp.operations.doctor import examine

        findings = list(examine())
    if as_json:
        output.print_json(
            [
                {"part": finding.part, "verdict": finding.verdict, "message": finding.message}
                for finding in findings
            ]
        )
    else:
        for finding in findings:
            typer.echo(output.sanitize(f"{finding.verdict:<8} {finding.part:<11} {finding.message}"))
    raise typer.Exit(any(finding.verdict == "broken" for finding in findings))
