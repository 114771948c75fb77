"""The commands that fetch metrics, statistics and the means to reproduce a run."""

import fnmatch
import sys
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rldeck.commands.options import (
    AsJson,
    Data,
    Filter,
    RunId,
    command,
    connect,
    id_argument,
)
from rldeck.errors import CommandError

if TYPE_CHECKING:
    from rldeck.client import Chosen, Client

app = typer.Typer()

Ids = Annotated[
    list[str] | None,
    id_argument("Run, experiment, sweep or benchmark ids. Default: all runs that match the filter."),
]
Metric = Annotated[str | None, typer.Option(help="Metric to score by. Default: eval/return.")]
Last = Annotated[int | None, typer.Option(help="Number of last points whose mean is a run's score.")]
Step = Annotated[int | None, typer.Option(help="Step at which to score. Default: each run's end.")]
Rows = Annotated[str | None, typer.Option(help="What makes a method: algorithm or experiment.")]
Failed = Annotated[str | None, typer.Option(help="Failed seeds: omit, or lowest for that score.")]
Bounds = Annotated[
    str | None,
    typer.Option(help='Scores for 0 and 1, as in {"CartPole-v1": [20, 500]}, or published for Atari.'),
]
By = Annotated[str | None, typer.Option(help="Keys to group by, as in gamma,tag.")]
Groups = Annotated[str | None, typer.Option(help='Names, colours and order, as in {"ppo": {"name": "PPO"}}.')]


class TableFormat(StrEnum):
    MARKDOWN = "md"
    LATEX = "tex"
    CSV = "csv"


@command(app)
def metrics(
    id: RunId,
    name: Annotated[
        str | None, typer.Argument(help="Metric name, such as episode/return. Default: list the names.")
    ] = None,
    points: Annotated[
        int | None,
        typer.Option(min=1, help="Downsample to this many points, keeping the ends and the spikes."),
    ] = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Print a metric as CSV."""
    from rlcore.core.errors import suggestion
    from rldeck.commands import output

    client = connect(data)
    names = client.metric_names(id)
    if not name:
        return output.print_json(names) if as_json else output.print_table(["METRIC"], zip(names))
    if name not in names:
        raise CommandError(
            f"The run has no {name}. {suggestion(name, names) if names else 'It has no points yet.'}"
        )
    columns = {
        key: column.tolist() for key, column in client.metric(id, name, points=points)._asdict().items()
    }
    if as_json:
        return output.print_json(columns, one_line=True)
    print("step,value,time")
    for row in zip(*columns.values(), strict=True):
        print(*row, sep=",")
    return None


@command(app)
def files(
    id: RunId,
    patterns: Annotated[
        list[str] | None, typer.Argument(metavar="PATH", help="Paths, folders or globs. Default: all files.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="DIR", help="Folder to download them into.")
    ] = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """List or download the files that a run's script wrote."""
    from rldeck.commands import output

    client = connect(data)
    chosen = client.files(id)
    left_out = client.files_left_out(id)
    if patterns:
        matches = {pattern: [file for file in chosen if _matches(file.path, pattern)] for pattern in patterns}
        if missing := [pattern for pattern, matching in matches.items() if not matching]:
            raise CommandError(
                output.sanitize(f"The run has no file {missing[0]}. {left_out.get(missing[0], '')}".strip())
            )
        chosen = list({file.path: file for matching in matches.values() for file in matching}.values())
    for file in chosen if out else ():
        client.download_file(id, file, out or "")
    if as_json:
        output.print_json(chosen)
    else:
        output.print_table(("FILE", "BYTES"), ((file.path, file.size) for file in chosen))
    for path, reason in () if patterns else left_out.items():
        print(output.sanitize(f"Not kept: {path}. {reason}"), file=sys.stderr)


def _matches(path: str, pattern: str) -> bool:
    return f"{path}/".startswith(f"{pattern.rstrip('/')}/") or fnmatch.fnmatchcase(path, pattern)


@command(app)
def export(
    out: Annotated[
        Path, typer.Option("--out", "-o", help="Output file: .csv, .parquet, or .zip for TensorBoard events.")
    ],
    ids: Ids = None,
    q: Filter = "",
    name: Annotated[str | None, typer.Option(help="Metric name. Default: all metrics.")] = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Export the metrics of runs as CSV, Parquet or TensorBoard events."""
    from rldeck.commands import output

    formats: dict[str, Literal["csv", "parquet", "tensorboard"]] = {
        ".csv": "csv",
        ".parquet": "parquet",
        ".zip": "tensorboard",
    }
    if out.suffix.lower() not in formats:
        raise CommandError(f"The file's name must end in {' or '.join(formats)}.")
    client = connect(data)
    client.export(out, *_resolve_ids(client, ids), q=q, name=name, format=formats[out.suffix.lower()])
    output.print_saved(out, as_json)


@command(app)
def statistics(
    ids: Ids = None,
    q: Filter = "",
    metric: Metric = None,
    last: Last = None,
    step: Step = None,
    rows: Rows = None,
    failed: Failed = None,
    bounds: Bounds = None,
    by: By = None,
    groups: Groups = None,
    format: Annotated[TableFormat, typer.Option(help="Markdown, LaTeX or CSV.")] = TableFormat.MARKDOWN,
    appendix: Annotated[
        bool, typer.Option("--appendix", help="Print hyperparameters and compute instead.")
    ] = False,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Print final scores, IQM and confidence intervals as tables."""
    from rldeck.commands import output

    client = connect(data)
    scoring = {"metric": metric, "last": last, "step": step, "rows": rows, "failed": failed, "bounds": bounds}
    scoring |= {"by": by, "groups": groups}
    if as_json and (appendix or format != TableFormat.MARKDOWN):
        raise CommandError("--json goes with neither --appendix nor --format.")
    if as_json:
        output.print_json(client.statistics(*_resolve_ids(client, ids), q=q, **scoring))
    else:
        table = client.statistics_table(
            *_resolve_ids(client, ids), q=q, format=format.value, appendix=appendix, **scoring
        )
        print(output.sanitize(table), end="")


@command(app)
def figure(
    out: Annotated[
        Path,
        typer.Option("--out", "-o", help="Output file: .pdf, .svg, .png, or .zip with data and a script."),
    ],
    ids: Ids = None,
    q: Filter = "",
    kind: Annotated[str, typer.Option(help="curves, aggregates, profile or improvement.")] = "curves",
    width: Annotated[float, typer.Option(help="Width in inches.")] = 5.5,
    label: Annotated[
        list[str] | None, typer.Option(help="Label to replace, as in 'ppo -> PPO (ours)'. Repeatable.")
    ] = None,
    x: Annotated[str, typer.Option(help="Axis of curves: steps, episodes or time.")] = "steps",
    smoothing: Annotated[float, typer.Option(help="Weight of the moving average of curves.")] = 0,
    centre: Annotated[str, typer.Option(help="Line of curves: iqm, mean or median.")] = "iqm",
    left: Annotated[float | None, typer.Option(help="Zoom: where the axis of curves begins.")] = None,
    right: Annotated[float | None, typer.Option(help="Zoom: where it ends.")] = None,
    metric: Metric = None,
    last: Last = None,
    step: Step = None,
    rows: Rows = None,
    failed: Failed = None,
    bounds: Bounds = None,
    by: By = None,
    groups: Groups = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Draw learning curves or aggregate scores for a paper."""
    from rldeck.commands import output

    # An arrow, as a method's name may hold an equals sign.
    pairs = [text.partition("->") for text in label or []]
    if not all(arrow for _, arrow, _ in pairs):
        raise CommandError("Give each --label as 'old -> new'.")
    labels = {old.strip(): new for old, _, new in pairs}
    client = connect(data)
    drawing = {"kind": kind, "width": width, "x": x, "smoothing": smoothing, "centre": centre}
    drawing |= {"left": left, "right": right}
    scoring = {"metric": metric, "last": last, "step": step, "rows": rows, "failed": failed, "bounds": bounds}
    scoring |= {"by": by, "groups": groups}
    client.figure(out, *_resolve_ids(client, ids), q=q, labels=labels, **drawing, **scoring)
    output.print_saved(out, as_json)


@command(app)
def reproduce(
    id: Annotated[str, id_argument("Run or experiment id. With --check, also a folder that this wrote.")],
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="DIR", help="New folder. Default: reproduce-ID.")
    ] = None,
    check: Annotated[
        bool,
        typer.Option("--check", help="Train to the first snapshot, and exit with 1 if the weights differ."),
    ] = False,
    trust_code: Annotated[
        bool,
        typer.Option(
            "--trust-code", help="Let --check run the run's own code, and install its requirements."
        ),
    ] = False,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Write a folder from which `rldeck train` repeats a run."""
    from rldeck.commands.reproduce import run

    run(id, out, check, trust_code, as_json, data)


def _resolve_ids(client: "Client", ids: list[str] | None) -> list["Chosen"]:
    """Expands a sweep to its trials, and rejects a mistyped id, which would look like an empty run."""
    from rldeck.errors import Refused
    from rldeck.replies import Sweep

    resolved: list[Chosen] = []
    for one in ids or ():
        # If it is no benchmark's, `find` says what is wrong.
        with suppress(Refused):
            resolved.append(client.benchmarks.get(one))
            continue
        item = client.find(one)
        resolved.append(item.id)
        if isinstance(item, Sweep):
            resolved += [trial.experiment for trial in item.trials if trial.experiment]
    return resolved
