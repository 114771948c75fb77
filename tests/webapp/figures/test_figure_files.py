"""Figures for papers: their numbers, their words, and the files that Matplotlib draws."""

import csv
import io
import json
import re
import subprocess
import sys
import zipfile
from importlib.resources import files

import pytest
from PIL import Image

from rlcore.core.errors import SpecError
from webapp.figures import styles
from webapp.figures.contents import FigureRequest, contents
from webapp.figures.labels import Labels
from webapp.runs.models import Experiment, Run


@pytest.fixture
def benchmark_runs(reported):
    for level, method in enumerate(["ppo", "sac"], 1):
        for env in ("Maze", "Cliff"):
            for seed in range(5 if method == "ppo" else 2):
                described = {"experiment": method, "env": env, "seed": seed}
                reported({"eval/return": [0, 100 * level + seed**2]}, **described)


def shown(**options):
    return contents(list(Run.objects.order_by("created")), FigureRequest(**options), Labels(""))


def test_curves_have_a_panel_for_each_environment_and_say_what_they_are(benchmark_runs):
    figure = shown()
    assert (figure.panels, [one.label for one in figure.series]) == (["Cliff", "Maze"], ["ppo", "sac"])
    ends = {point.series: point for point in figure.points if (point.panel, point.x) == (1, 20)}
    assert (ends[0].value, ends[1][3:]) == (pytest.approx(100 + 14 / 3), (200.5, 200, 201))
    assert figure.caption == (
        "Evaluation return. Lines are the IQM of 2 to 5 seeds, and bands are 95% bootstrap confidence "
        "intervals, or with under 5 seeds, the range of the seeds."
    )
    smoothed = shown(smoothing=0.5)
    assert (smoothed.x_label, smoothed.y_label) == (
        "Environment steps",
        "Evaluation return (EMA 0.5)",
    )
    assert smoothed.points[-1].value == pytest.approx(200.5 * 2 / 3)


def test_scores_are_those_of_the_statistics_and_colours_are_the_same_everywhere(client, benchmark_runs):
    Experiment.objects.update(colour=3)
    methods = client.get("/api/v1/statistics", {"step": 20}).json()["methods"]
    figure = shown(kind="aggregates", step=20)
    assert [point[3:] for point in figure.points if figure.panels[point.panel] == "IQM"] == [
        tuple(method["iqm"].values()) for method in methods
    ]
    assert "last point of each run up to step 20" in figure.caption
    for kind in ("curves", "aggregates", "profile"):
        colours = [one.style["color"] for one in shown(kind=kind).series]
        assert colours == [styles.COLOURS[method["colour"]] for method in methods] == ["#cc79a7", "#56b4e9"]
    improvement = shown(kind="improvement")
    assert (improvement.series[0].label, improvement.points[0].value) == ("sac over ppo", 1)


def test_a_method_without_a_finite_point_is_named_and_left_out(benchmark_runs, reported):
    reported({"eval/return": [float("nan")] * 3}, "failed", experiment="td3", env="Maze")
    figure = shown()
    assert (len(figure.series), "td3 has no finite eval/return on Maze." in figure.notes) == (2, True)
    assert "1 of the runs have points that are not finite, which are left out." in figure.notes


def test_methods_differ_in_colour_and_in_greyscale():
    made = styles.of_methods({str(number): number % 8 for number in range(16)}).values()
    assert (
        len({one["color"] for one in made}) == len({(one["marker"], one["linestyle"]) for one in made}) == 16
    )
    with pytest.raises(SpecError, match="17 methods"):
        styles.of_methods({str(number): 0 for number in range(17)})
    css = files("webapp.pages").joinpath("static/rldeck/rldeck.css").read_text()
    assert tuple(re.findall(r"--series-\d: (#\w+)", css)[:8]) == styles.COLOURS


def test_the_zip_redraws_the_same_picture_with_whole_labels(client, benchmark_runs, tmp_path):
    long = "=_" + "a label with $ and \\ in it, " * 4 + "the end"
    query = {"width": 3.25, "labels": json.dumps({"ppo": long})}
    zipfile.ZipFile(io.BytesIO(client.get("/api/v1/figure.zip", query).content)).extractall(tmp_path)
    pdf = (tmp_path / "figure.pdf").read_bytes()
    assert (b"/MediaBox [ 0 0 234 " in pdf, b"/Type3" in pdf, b"/Subtype /Image" in pdf) == (
        True,
        False,
        False,
    )
    with (tmp_path / "figure.csv").open(encoding="utf-8-sig") as opened:
        assert {row["label"] for row in csv.DictReader(opened)} == {f"'{long}", "sac"}
    assert "rldeck" not in (script := (tmp_path / "draw.py").read_text())
    assert "webapp" not in script
    subprocess.run([sys.executable, "draw.py", "again.png"], cwd=tmp_path, check=True)
    assert (tmp_path / "again.png").read_bytes() == client.get("/api/v1/figure.png", query).content
    grey = Image.open(tmp_path / "again.png").convert("L")
    left, top, right, bottom = grey.point(lambda level: level < 255).getbbox()
    assert 0 < left < right < grey.width
    assert 0 < top < bottom < grey.height


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"labels": '{"pppo": "PPO"}'}, "Did you mean ppo?"),
        ({"labels": "ppo=PPO"}, "Give labels"),
        ({"labels": '{"ppo": "中"}', "kind": "aggregates"}, "font has no '中'"),
        ({"metric": "loss"}, "None of the chosen runs has a curve of loss"),
        ({"kind": "profile", "step": 30}, "no environment on which every method"),
        ({"kind": "improvement", "q": "experiment:ppo"}, "needs two methods"),
        ({"q": "env:none"}, "No run is chosen"),
    ],
)
def test_what_cannot_be_drawn_is_refused_with_its_cause(client, benchmark_runs, query, message):
    reply = client.get("/api/v1/figure.pdf", query)
    assert (reply.status_code, message in reply.json()["errors"][0]["message"]) == (422, True)
