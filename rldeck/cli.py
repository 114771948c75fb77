"""The `rldeck` command line, assembled from the modules of `rldeck.commands`."""

from typing import Annotated

import typer

from rldeck.commands import (
    benchmarks,
    datasets,
    experiments,
    maintenance,
    policies,
    results,
    runs,
    services,
    slurm,
    snapshots,
    sweeps,
)

# Plain help, as Rich takes longer to load than all the rest.
app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for module in (services, slurm, experiments, runs, results, snapshots, maintenance):
    app.add_typer(module.app)
app.add_typer(policies.actor_app)
app.add_typer(datasets.app, name="dataset")
app.add_typer(policies.app, name="policy")
app.add_typer(sweeps.app, name="sweep")
app.add_typer(benchmarks.app, name="benchmark")


def _print_version(requested: bool) -> None:
    if requested:
        from importlib import metadata

        print(metadata.version("rldeck"))
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """A dashboard and job orchestrator for reinforcement-learning experiments."""
