"""`rldeck benchmark`. `rldeck submit` launches one, and `statistics` and `figure` take its id."""

from typing import Annotated

import typer

from rldeck.commands.options import AsJson, Data, Wait, command, connect, id_argument

app = typer.Typer(help="List, show, extend, rerun and cancel benchmarks.", no_args_is_help=True)

BenchmarkId = Annotated[str, id_argument("Benchmark id.")]


@command(app, "list")
def list_benchmarks(as_json: AsJson = False, data: Data = None) -> None:
    """List benchmarks, newest first."""
    from rldeck.commands import output

    listed = connect(data).benchmarks.all()
    if as_json:
        return output.print_json(listed)
    rows = ((one.id, one.name, one.state, len(one.seeds), sum(one.counts.values())) for one in listed)
    return output.print_table(("BENCHMARK", "NAME", "STATE", "SEEDS", "RUNS"), rows)


@command(app)
def show(id: BenchmarkId, wait: Wait = False, as_json: AsJson = False, data: Data = None) -> None:
    """Show a benchmark's cells, and which differences its seeds support."""
    from rldeck.commands import benchmark_status

    client = connect(data)
    benchmark_status.report(client, client.benchmarks.get(id), wait, as_json)


@command(app, "add-seeds")
def add_seeds(
    id: BenchmarkId,
    seeds: Annotated[int, typer.Argument(min=1, help="Number of seeds to add.")],
    wait: Wait = False,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Give every cell the same new seeds."""
    from rldeck.commands import benchmark_status

    client = connect(data)
    benchmark_status.report(client, client.benchmarks.add_seeds(id, seeds), wait, as_json)


@command(app)
def rerun(id: BenchmarkId, wait: Wait = False, as_json: AsJson = False, data: Data = None) -> None:
    """Resume the runs that failed or were cancelled, and launch anew those that were deleted."""
    from rldeck.commands import benchmark_status

    client = connect(data)
    benchmark_status.report(client, client.benchmarks.rerun(id), wait, as_json)


@command(app)
def cancel(id: BenchmarkId, as_json: AsJson = False, data: Data = None) -> None:
    """Cancel a benchmark's queued and running runs. `rerun` resumes them."""
    from rldeck.commands import benchmark_status

    client = connect(data)
    benchmark_status.report(client, client.benchmarks.cancel(id), False, as_json)


@command(app)
def delete(id: BenchmarkId, as_json: AsJson = False, data: Data = None) -> None:
    """Delete a benchmark. Its runs stay."""
    from rldeck.commands import output

    connect(data).benchmarks.delete(id)
    if as_json:
        output.print_json({"id": id})
