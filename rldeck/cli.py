"""Puts the commands together."""

from typing import Annotated

import typer

from rldeck.commands import (
    datasets,
    launching,
    operating,
    policies,
    results,
    runs,
    serving,
    snapshots,
    sweeps,
)

# Plain help, as Rich takes longer to load than all the rest.
app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for module in (serving, launching, runs, results, snapshots, operating):
    app.add_typer(module.app)
app.add_typer(policies.acting)
app.add_typer(datasets.app, name="dataset")
app.add_typer(policies.app, name="policy")
app.add_typer(sweeps.app, name="sweep")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib import metadata

        print(metadata.version("rldeck"))
        raise typer.Exit


@app.callback()
def main(version: Annotated[bool, typer.Option("--version", callback=_print_version)] = False) -> None:
    """A dashboard and job orchestrator for reinforcement-learning experiments."""
