from typing import Any, Literal

from django.http import HttpRequest, HttpResponseBase
from ninja import File, Form, Query, Router, Status, UploadedFile

from rlcore.core.errors import spec_error
from rlcore.training.folder_layout import SnapshotNumber
from webapp.analysis import appendix, latex, tables
from webapp.analysis.scores import ScoreOptions
from webapp.analysis.statistics import Statistics, StatisticsRequest, statistics
from webapp.api import openapi
from webapp.api.bodies import attachment, small_attachment
from webapp.api.schemas import ImportOut, ImportReportOut, RunOut
from webapp.exchange import export, folder_runs, importing, log_uploads, training_folders
from webapp.figures import files as figure_files
from webapp.figures.contents import FigureRequest, contents
from webapp.figures.labels import Labels
from webapp.http.authentication import user_of
from webapp.runs import listing
from webapp.runs.selection import Selection

router = Router(tags=["statistics, exports and imports"])

_TABLES = {
    "csv": (tables.csv, "text/csv"),
    "md": (tables.markdown, "text/markdown"),
    "tex": (latex.document, "text/x-tex"),
}


@router.get("/statistics", response=Statistics)
def get_statistics(
    request: HttpRequest, selection: Query[Selection], options: Query[StatisticsRequest]
) -> Any:
    """Final scores by method and environment, and their aggregates after Agarwal et al. 2021."""
    return statistics(selection.compared(user_of(request)), options)


@router.get("/statistics.{suffix}", openapi_extra=openapi.replies_with("text/*"))
def export_statistics(
    request: HttpRequest,
    suffix: Literal["csv", "md", "tex"],
    selection: Query[Selection],
    options: Query[StatisticsRequest],
) -> HttpResponseBase:
    """The same statistics as tables: CSV, Markdown or LaTeX."""
    write, content_type = _TABLES[suffix]
    content = write(statistics(selection.compared(user_of(request)), options)).encode(
        "utf-8-sig" if suffix == "csv" else "utf-8"
    )
    return small_attachment(content, f"{content_type}; charset=utf-8", f"statistics.{suffix}")


@router.get("/appendix.{suffix}", openapi_extra=openapi.replies_with("text/*"))
def export_appendix(
    request: HttpRequest,
    suffix: Literal["md", "tex"],
    selection: Query[Selection],
    options: Query[ScoreOptions],
) -> HttpResponseBase:
    """Tables of the hyperparameters and the compute of the statistics' methods: Markdown or LaTeX."""
    found = appendix.tables(selection.compared(user_of(request)), options)
    content = latex.appendix(found) if suffix == "tex" else tables.as_markdown(found.values())
    return small_attachment(content.encode(), f"{_TABLES[suffix][1]}; charset=utf-8", f"appendix.{suffix}")


@router.get("/figure.{suffix}", openapi_extra=openapi.replies_with(*figure_files.CONTENT_TYPES.values()))
def export_figure(
    request: HttpRequest,
    suffix: figure_files.Suffix,
    selection: Query[Selection],
    options: Query[FigureRequest],
) -> HttpResponseBase:
    """A figure for a paper. The zip has the PDF, its caption, its data and a script that redraws it."""
    labels = Labels(options.labels)
    figure = contents(selection.compared(user_of(request)), options, labels)
    labels.check_all_used()
    content = figure_files.file(figure, options.width, suffix)
    return small_attachment(content, figure_files.CONTENT_TYPES[suffix], f"{options.kind}.{suffix}")


@router.get(
    "/export",
    openapi_extra=openapi.replies_with(
        "application/octet-stream", *(kind for _, kind, _ in export.FORMATS.values())
    ),
)
def export_runs(
    request: HttpRequest,
    selection: Query[Selection],
    format: export.FormatName = "csv",
    name: str | None = None,
) -> HttpResponseBase:
    """Every point of the chosen runs, or of their one metric `name`."""
    pieces, content_type, suffix = export.FORMATS[format]
    return attachment(pieces(list(selection.queryset(user_of(request))), name), content_type, f"runs{suffix}")


@router.post("/imports", response={200: ImportOut, 201: ImportOut})
def import_logs(
    request: HttpRequest, options: Form[importing.FolderImportOptions], files: File[list[UploadedFile]]
) -> Any:
    """Imports the logs of one folder. `run` is their first training, and `runs` has all."""
    report = importing.import_logs(user_of(request), options, log_uploads.of_folder(options.folder, files))
    reasons = [
        file.reason if file.is_fault else f"{file.path.rpartition('/')[2]} was passed over. {file.reason}"
        for file in report.passed_over
    ]
    if not report.runs:
        raise spec_error("", " ".join(reasons[:20]))
    reply, first = _with_runs(request, report), report.runs[0]
    is_new = any(run.outcome == "created" for run in report.runs)
    summary = {"run": reply["runs"][0]["run"], "outcome": first.outcome, "points": first.points}
    return Status(201 if is_new else 200, reply | summary | {"notes": first.notes + reasons})


@router.post("/imports/archive", response=ImportReportOut)
def import_archive(
    request: HttpRequest, options: Form[importing.ImportOptions], archive: File[UploadedFile]
) -> Any:
    """Imports a tree of logs from an uncompressed tar file, and sorts it into runs and experiments."""
    with log_uploads.of_archive(archive) as files:
        return _with_runs(request, importing.import_logs(user_of(request), options, files))


def _with_runs(request: HttpRequest, report: importing.ImportReport) -> dict[str, Any]:
    stored = listing.runs(user_of(request), with_trash=True).filter(pk__in=[run.id for run in report.runs])
    by_id: dict[str | None, RunOut] = {run.id: run for run in RunOut.all_of(list(stored))}
    return dict(report) | {"runs": [dict(run) | {"run": by_id.get(run.id)} for run in report.runs]}


@router.post("/imports/folders", response=training_folders.ImportedFolder)
def import_folder(request: HttpRequest, folder: training_folders.TrainingFolder) -> Any:
    """Finds or makes the experiment of a folder that `rldeck train` wrote, with a run for each seed."""
    return training_folders.import_folder(user_of(request), folder)


@router.post("/runs/{run_id}/import", response=folder_runs.ImportedProgress)
def import_progress(
    request: HttpRequest, run_id: str, progress: File[UploadedFile], metrics: File[UploadedFile]
) -> Any:
    """Brings an imported run up to its seed's folder, and says which snapshots it lacks."""
    return folder_runs.import_progress(user_of(request), run_id, progress, metrics)


@router.post("/runs/{run_id}/import/snapshots", response={204: None})
def import_snapshot(
    request: HttpRequest, run_id: str, file: File[UploadedFile], number: Form[SnapshotNumber]
) -> Any:
    """Adds a snapshot to an imported run, once however often it comes. `number` is its position, from 1."""
    folder_runs.import_snapshot(user_of(request), run_id, file, number)
    return Status(204, None)
