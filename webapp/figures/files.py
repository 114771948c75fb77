"""A figure as a picture, or as a zip from which it can be drawn again."""

import io
import json
import re
import subprocess
import sys
import tempfile
import threading
import zipfile
from importlib.resources import files
from pathlib import Path
from typing import Literal

from rlcore.core.errors import spec_error
from webapp.core.errors import Conflict
from webapp.exchange.export import csv_text
from webapp.figures.contents import Contents, Point

Suffix = Literal["pdf", "svg", "png", "zip"]

CONTENT_TYPES = {
    "pdf": "application/pdf",
    "svg": "image/svg+xml",
    "png": "image/png",
    "zip": "application/zip",
}
TIMEOUT_SECONDS = 120
_two_at_a_time = threading.Semaphore(2)


def file(figure: Contents, width: float, suffix: Suffix) -> bytes:
    sources = _sources(figure, width)
    if suffix != "zip":
        return _drawn(sources, f"figure.{suffix}")
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in (sources | {"figure.pdf": _drawn(sources, "figure.pdf")}).items():
            archive.writestr(name, member)
    return content.getvalue()


def _sources(figure: Contents, width: float) -> dict[str, bytes]:
    layout = {
        "plot": figure.plot,
        "width": width,
        "x_label": figure.x_label,
        "y_label": figure.y_label,
        "panels": figure.panels,
        "series": [series._asdict() for series in figure.series],
    }
    rows = [
        (figure.panels[point.panel], figure.series[point.series].label, *point) for point in figure.points
    ]
    return {
        "draw.py": files(__package__).joinpath("draw.py").read_bytes(),
        "figure.json": json.dumps(layout, indent=2, ensure_ascii=False).encode(),
        "figure.csv": csv_text([("title", "label", *Point._fields), *rows]).encode("utf-8-sig"),
        "caption.txt": "\n\n".join([figure.caption, *figure.notes]).encode() + b"\n",
    }


def _drawn(sources: dict[str, bytes], name: str) -> bytes:
    """Runs the script that users get. In a child process, as Matplotlib's settings are global."""
    with _two_at_a_time, tempfile.TemporaryDirectory() as folder:
        for source, content in sources.items():
            Path(folder, source).write_bytes(content)
        command = [sys.executable, "-P", str(Path(folder, "draw.py")), str(Path(folder, name))]
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            raise Conflict(f"Drawing the figure took over {TIMEOUT_SECONDS} s. Choose fewer runs.") from None
        if missing := re.search(r"Glyph (\d+) .* missing from", done.stderr):
            sign = chr(int(missing[1]))
            raise spec_error("labels", f"The figure's font has no {sign!r}. Replace the label that holds it.")
        if "constrained_layout not applied" in done.stderr:
            raise spec_error("width", "The labels leave no room for the plot. Shorten them, or widen it.")
        if done.returncode:
            cause = done.stderr.strip().rpartition("\n")[2] or "It was killed."
            raise Conflict(f"Matplotlib could not draw the figure. {cause}")
        return Path(folder, name).read_bytes()
