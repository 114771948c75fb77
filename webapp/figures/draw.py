"""Draws the figure of figure.json and figure.csv, which lie beside this file. Needs Matplotlib 3.10.

    python draw.py figure.pdf

The name's ending chooses the format. Labels, colours and the width are in figure.json.
"""

import csv
import json
import math
import sys
import textwrap
from collections import defaultdict
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.ticker import EngFormatter, MaxNLocator

FONT_POINTS = 8
# In inches.
LINE_HEIGHT, NARROWEST_PANEL = 0.135, 1.5
STYLE: dict[Any, Any] = {
    "font.size": FONT_POINTS,
    "axes.titlesize": FONT_POINTS,
    "figure.labelsize": FONT_POINTS,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "0.9",
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "legend.handlelength": 3,
    "savefig.dpi": 300,
    # TrueType, as publishers refuse Type 3 fonts.
    "pdf.fonttype": 42,
    "text.parse_math": False,
}

Layout = dict[str, Any]
Columns = dict[str, list[float]]
Points = dict[tuple[int, int], Columns]


def read(file: Path) -> Points:
    """By the numbers of the panel and of the series."""
    points: Points = defaultdict(lambda: defaultdict(list))
    with file.open(encoding="utf-8-sig", newline="") as opened:
        for row in csv.DictReader(opened):
            for name in ("x", "value", "low", "high"):
                points[int(row["panel"]), int(row["series"])][name].append(float(row[name] or "nan"))
    return dict(points)


def inches(text: str) -> float:
    widths = [
        text_to_path.get_text_width_height_descent(line, FontProperties(), ismath=False)[0]
        for line in text.split("\n")
    ]
    return max(widths) / 72


def wrapped(text: str, width: float) -> str:
    for length in range(min(len(text), int(width * 30)), 1, -1):
        if inches(lines := textwrap.fill(text, length)) <= width:
            return lines
    return text


def height(*texts: str) -> float:
    return LINE_HEIGHT * max(text.count("\n") + 1 for text in texts)


def draw_curve(axes: Axes, points: Columns, style: dict[str, Any], offset: float) -> None:
    every = max(len(points["x"]) // 5, 1)
    axes.fill_between(points["x"], points["low"], points["high"], color=style["color"], alpha=0.18, lw=0)
    axes.plot(points["x"], points["value"], markevery=slice(int(offset * every), None, every), **style)
    if max(points["x"]) >= 10_000:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def curves(layout: Layout, points: Points) -> Figure:
    width, count = layout["width"], len(layout["panels"])
    rows = math.ceil(count / max(int((width - 0.2) / NARROWEST_PANEL), 1))
    columns = math.ceil(count / rows)
    panel_width = (width - 0.2) / columns
    plot_height = min(0.7 * panel_width, 2.3)
    titles = [wrapped(title, panel_width - 0.5) for title in layout["panels"]]
    labels = [wrapped(series["label"], width - 0.7) for series in layout["series"]]
    beside = max(min(int(width / (max(map(inches, labels)) + 0.7)), len(labels)), 1)
    legend_rows = math.ceil(len(labels) / beside)
    x_label = wrapped(layout["x_label"], panel_width - 0.5)
    y_label = wrapped(layout["y_label"], rows * plot_height)
    total = rows * (plot_height + height(*titles) + 0.1) + height(x_label) + 0.15
    figure = Figure((width, total + legend_rows * (height(*labels) + 0.06)), layout="constrained")
    for panel, title in enumerate(titles):
        axes = figure.add_subplot(rows, columns, panel + 1, title=title)
        axes.set(
            xlabel=x_label if panel + columns >= count else "", ylabel=y_label if rows == 1 > panel else ""
        )
        axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
        for number, series in enumerate(layout["series"]):
            if (panel, number) in points:
                draw_curve(axes, points[panel, number], series["style"], (number + 0.5) / len(labels))
    if rows > 1:
        figure.supylabel(y_label)
    handles = [Line2D([], [], **series["style"]) for series in layout["series"]]
    figure.legend(handles, labels, loc="outside lower center", ncols=math.ceil(len(labels) / legend_rows))
    return figure


def intervals(layout: Layout, points: Points) -> Figure:
    width, count = layout["width"], len(layout["panels"])
    labels = [wrapped(series["label"], 0.35 * width) for series in layout["series"]]
    room = width - max(map(inches, labels)) - 0.2
    rows = math.ceil(count / max(int(room / 0.8), 1))
    columns = math.ceil(count / rows)
    titles = [wrapped(title, room / columns - 0.1) for title in layout["panels"]]
    x_label = wrapped(layout["x_label"], width - 0.2)
    edges = [0, *accumulate(height(label) + 0.1 for label in labels)]
    places = [(top + bottom) / 2 for top, bottom in pairwise(edges)]
    panel_height = edges[-1] + height(*titles) + 0.4
    figure = Figure((width, rows * panel_height + height(x_label) + 0.1), layout="constrained")
    for panel, title in enumerate(titles):
        axes = figure.add_subplot(rows, columns, panel + 1, title=title, ylim=(edges[-1], 0))
        axes.set_yticks(places, [label * (panel % columns == 0) for label in labels])
        axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
        axes.grid(False, axis="y")
        for number, (series, place) in enumerate(zip(layout["series"], places, strict=True)):
            (value,), (low,), (high,) = (points[panel, number][name] for name in ("value", "low", "high"))
            axes.plot([low, high], [place] * 2, color=series["style"]["color"], lw=6, solid_capstyle="butt")
            axes.plot(value, place, marker="|", markersize=9, color="black")
    figure.supxlabel(x_label)
    return figure


def main(target: str) -> None:
    mpl.rcdefaults()
    mpl.rcParams.update(STYLE)
    folder = Path(__file__).parent
    layout = json.loads((folder / "figure.json").read_text("utf-8"))
    draw = {"curves": curves, "intervals": intervals}[layout["plot"]]
    draw(layout, read(folder / "figure.csv")).savefig(target)


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "figure.pdf")
