"""Finding, comparing, exporting and importing runs, in the browser."""

import json
import re
import uuid
from urllib.parse import urlencode

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.rig.browsing import card, drag_across, drawn, serious_violations, until
from tests.rig.processes import wait_for
from tests.training import tiny_spec

pytestmark = pytest.mark.local

HOSTILE = "<a href=//x>=1+1</a><script>window.hit=1</script> %{x} ../中文"
RETURN = "eval/return"


@pytest.fixture
def project():
    return f"p{uuid.uuid4().hex[:8]}"


@pytest.fixture
def report(api, project):
    def report(experiment, seed, values, state="succeeded", **described):
        identity = {"name": f"seed {seed}", "project": project, "experiment": experiment, "seed": seed}
        run = api.post("/runs", identity | {"env": "Maze"} | described)
        steps = list(range(1, len(values) + 1))
        for name in (RETURN, "train/loss"):
            points = {
                "name": name,
                "steps": steps,
                "values": list(values),
                "times": [1e9 + step / 2 for step in steps],
            }
            api.post(f"/runs/{run['id']}/metrics", points)
        if state != "running":
            api.post(f"/runs/{run['id']}/finish", {"state": state})
        return run

    return report


@pytest.fixture
def two_methods(report):
    for seed in range(5):
        report("good", seed, [1, 10 + seed**2, 20 + seed], algorithm="ppo", params={"gamma": 0.99, "size": 1})
    for seed, values in enumerate([[1, 4, 5], [1, 6, 7], [1, 2]]):
        state = "failed" if seed == 2 else "succeeded"
        report(
            HOSTILE, seed, values, state, algorithm="dqn", params={"gamma": 0.9, "size": 1}, tags=[HOSTILE]
        )


def downloaded(page, control):
    with page.expect_download() as download:
        control.click()
    return download.value.path().read_bytes()


def test_filter_sort_tag_delete_and_undo(page, stack, api, project, two_methods):
    page.goto(f"{stack.url}/runs")
    search, names = page.get_by_role("searchbox", name="Filter"), page.locator(".group .name")
    search.fill(f"project:{project} gama>0.98")
    search.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean params.gamma?")
    search.fill(f"project:{project}")
    search.press("Enter")
    expect(names).to_have_text([HOSTILE, "good"])
    expect(page.locator("thead")).to_contain_text("gamma")
    expect(page.locator("thead")).not_to_contain_text("size")
    expect(page.locator(".sparkline")).to_have_count(8)
    page.get_by_role("link", name="Evaluation").click()
    expect(names).to_have_text(["good", HOSTILE])

    page.get_by_label("Choose all of good").check()
    page.get_by_label("Choose good, seed 4").uncheck()
    (unticked,) = api.get("/runs", q=f"project:{project} seed=4")["items"]
    api.http.patch(f"/runs/{unticked['id']}", json={"name": "renamed"})
    expect(page.get_by_role("link", name="renamed")).to_be_visible()
    expect(page.locator(".pick :checked")).to_have_count(4)
    assert not serious_violations(page)
    page.get_by_label("Tag", exact=True).fill("paper")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("Tagged 4 runs.")
    assert sorted(run["seed"] for run in api.get("/runs", q=f"project:{project} tag:paper")["items"]) == [
        0,
        1,
        2,
        3,
    ]

    page.get_by_label("Choose all 8 runs").check()
    page.once("dialog", lambda dialog: dialog.dismiss())
    page.get_by_role("button", name="Delete").click()
    assert api.get("/runs", project=project)["count"] == 8
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_role("alert")).to_contain_text("8 runs are in the trash")
    assert api.get("/runs", project=project)["count"] == 0
    page.get_by_role("button", name="Undo").click()
    expect(names).to_have_text(["good", HOSTILE])
    assert page.evaluate("window.hit") is None


def test_edit_a_run_and_restore_it_from_the_trash(page, stack, api, report):
    run = report("edited", 0, [1], tags=["a, b"])
    page.goto(f"{stack.url}/runs/{run['id']}")
    page.get_by_role("button", name="Edit").click()
    page.get_by_label("Name", exact=True).fill(HOSTILE)
    page.get_by_label("Notes").fill(f"one\n{HOSTILE}")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator("p.notes")).to_have_text(f"one\n{HOSTILE}")
    assert [api.run(run["id"])[field] for field in ("name", "tags")] == [HOSTILE, ["a, b"]]
    page.get_by_role("link", name="edited").click()
    page.get_by_role("button", name="Edit").click()
    page.get_by_label("Name", exact=True).fill("baseline")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("baseline")

    page.goto("about:blank")
    api.http.delete(f"/runs/{run['id']}")
    page.goto(f"{stack.url}/trash")
    assert not serious_violations(page)
    page.get_by_role("row", name="baseline").get_by_role("button", name="Restore").click()
    expect(page.get_by_role("row", name="baseline")).to_have_count(0)
    assert api.run(run["id"])["name"] == HOSTILE


def test_compare_curves_and_save_them(page, stack, project, two_methods):
    page.goto(f"{stack.url}/?q=project:{project}")
    page.get_by_label("Choose all 8 runs").check()
    page.get_by_role("link", name="Compare").click()
    chart = card(page, RETURN)
    legend = [
        "good (IQM and 95% CI of 5 seeds)",
        re.compile(r"^<a href=//x>.*%\{x\}.*\(IQM and range of 3 seeds, 1 failed\)"),
    ]
    expect(chart.locator(".legendtext")).to_have_text(legend)
    expect(chart.locator(".annotation-text")).to_have_text(["n=2"])
    expect(chart).to_contain_text("With fewer than 10 seeds the interval is too narrow")
    expect(page.locator("#diff tbody tr")).to_have_text([re.compile("algorithm"), re.compile("gamma")])
    assert chart.locator(".plot a").count() == 0

    centre = (
        "Math.abs(data.find(trace => trace.showlegend && trace.name.startsWith('good')).y[1] - arg) < 1e-9"
    )
    for choice, value in {"mean": 16, "median": 14, "IQM": 44 / 3}.items():
        page.get_by_label("Centre").select_option(label=choice)
        drawn(page, RETURN, centre, value)
    assert b"IQM and 95% CI of 5 seeds" in downloaded(page, chart.get_by_role("button", name="as SVG"))
    assert downloaded(page, chart.get_by_role("button", name="as PNG")).startswith(b"\x89PNG")
    assert b"good,IQM,3.0,22.0," in downloaded(page, chart.get_by_role("link", name="as CSV"))
    page.get_by_role("button", name="Export").click()
    assert downloaded(page, page.get_by_role("link", name="Parquet")).startswith(b"PAR1")
    page.keyboard.press("Escape")

    page.get_by_label("Show").select_option("single seeds")
    page.get_by_label("X axis").select_option("training time")
    page.get_by_label("Log scale").check()
    page.get_by_label("Smoothing weight").fill("0.5")
    page.keyboard.press("Tab")
    # Each seed as it was logged, and then smoothed.
    view = "data.length === 16 && layout.yaxis.type === 'log' && data[1].x[1] === 0.5"
    view += " && data[0].y[1] === 10 && data[1].y[1] === 7"
    drawn(page, RETURN, view)
    page.reload()
    drawn(page, RETURN, view)
    assert page.evaluate("window.hit") is None


def test_zoom_fetches_detail_cursors_are_linked_and_new_points_arrive(page, stack, api, report):
    run = report("long", 0, np.sin(np.arange(20_000)), "running")
    page.set_viewport_size({"width": 1280, "height": 1400})
    page.goto(f"{stack.url}/compare?runs={run['id']}")
    drawn(page, RETURN, "data[0].x.length <= 2000")
    api.post(f"/runs/{run['id']}/metrics", {"name": RETURN, "steps": [20_001], "values": [7]})
    drawn(page, RETURN, "data[0].y.at(-1) === 7")
    drag_across(page, RETURN, 0.5, 0.55)
    for metric in (RETURN, "train/loss"):
        drawn(page, metric, "data[0].x[0] > 9000 && data[0].x.at(-1) - data[0].x[0] === data[0].x.length - 1")
    card(page, RETURN).hover()
    expect(page.locator(".cursor:visible")).to_have_count(2)
    page.get_by_role("button", name="Reset zoom").click()
    drawn(page, "train/loss", "data[0].x[0] === 1 && layout.xaxis.range[1] >= 20000")


def test_a_small_constant_is_not_drawn_as_zero(page, stack, api, report):
    run = report("flat", 0, [0.0004] * 3, "running")
    page.goto(f"{stack.url}/compare?runs={run['id']}")
    drawn(page, RETURN, "layout.yaxis.range[0] > 0 && layout.yaxis.range[1] < 0.001")
    api.post(f"/runs/{run['id']}/metrics", {"name": RETURN, "steps": [9], "values": [7]})
    drawn(page, RETURN, "layout.yaxis.range[1] >= 7")


def test_statistics_their_tables_and_a_report_that_needs_no_server(
    page, stack, project, report, two_methods, tmp_path
):
    report("elsewhere", 0, [1, 2], algorithm="ppo", env="Cliff")
    page.goto(f"{stack.url}/compare/statistics?q=project:{project}")
    expect(page.locator(".grid .missing")).to_have_count(1)
    expect(page.locator(".grid")).to_contain_text("range, n=2, 1 failed")
    page.get_by_text("Normalisation").click()
    page.get_by_label("counts as 0 on Maze").fill("0")
    page.get_by_label("counts as 1 on Maze").fill("1,000")
    page.keyboard.press("Enter")
    drawn(page, "iqm", "Math.abs(data[0].x[0] - 0.022) < 1e-9")
    drawn(page, "improvement", "Math.abs(data[0].x[0] - 1) < 1e-9")
    assert b"| ppo | 0.022 [" in downloaded(page, page.get_by_role("link", name="Markdown"))
    assert rb"{}ppo & 0.022 [" in downloaded(page, page.get_by_role("link", name="LaTeX"))
    assert b"<svg" in downloaded(page, card(page, "profiles").get_by_role("button", name="as SVG"))

    (tmp_path / "report.html").write_bytes(downloaded(page, page.get_by_role("link", name="Report")))
    page.goto("about:blank")
    page.context.set_offline(True)
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".js-plotly-plot")).to_have_count(8)
    expect(page.locator("#curves")).to_contain_text("ppo (IQM and 95% CI of 5 seeds)")
    expect(page.locator("main")).to_contain_text("0.022 [")
    assert (page.evaluate("window.hit"), serious_violations(page)) == (None, [])
    page.emulate_media(media="print")
    expect(page.get_by_role("button")).to_have_count(0)
    widths = "[...new Set([...document.querySelectorAll('.main-svg')].map((one) => one.clientWidth))]"
    assert page.evaluate(f"dispatchEvent(new Event('beforeprint')), {widths}") == [660]


def test_a_figure_is_relabelled_and_saved_as_it_is_shown(page, stack, project, two_methods):
    page.goto(f"{stack.url}/compare?q=project:{project}&smoothing=0.6")
    page.get_by_role("link", name="Figure").click()
    expect(page.locator("figcaption")).to_contain_text("EMA 0.6")
    page.get_by_label("ppo", exact=True).fill("PPO & co")
    page.get_by_role("button", name="Relabel").click()
    expect(page.get_by_role("link", name="SVG")).to_have_attribute("href", re.compile("PPO"))
    saved = downloaded(page, page.get_by_role("link", name="SVG"))
    assert (b"<!-- PPO &amp; co -->" in saved, b"EMA 0.6" in saved) == (True, True)


def test_import_a_folder_of_seeds_one_of_them_broken(page, stack, api, project, tmp_path):
    rows = {"seed_1": "9,9,1", "seed_2": "12;12;0,5", "seed_3": "3.Mai,9,1\n9,9,2"}
    for folder, row in rows.items():
        (tmp_path / "logs" / folder).mkdir(parents=True)
        (tmp_path / "logs" / folder / "model.zip").write_text("not a log")
        (tmp_path / "logs" / folder / "monitor.csv").write_text(
            f"{(';' if ';' in row else ',').join('rlt')}\n{row}\n"
        )
    page.goto(stack.url)
    page.get_by_text("Experiments", exact=True).click()
    page.get_by_role("link", name="Import", exact=True).click()
    page.get_by_label("A folder").set_input_files(tmp_path / "logs")
    page.get_by_label("Project").fill(project)
    expect(page.locator("#import-status")).to_have_text("2 runs in 1 experiment. Nothing is stored yet.")
    assert not api.get("/runs", project=project)["items"]
    page.get_by_role("button", name="Import").click()
    expect(page.locator("#import-status")).to_have_text("Imported 2 runs in 1 experiment.")
    expect(page.get_by_role("row", name="seed_3/monitor.csv")).to_contain_text(
        "monitor.csv, line 2: r is '3.Mai'"
    )
    assert not serious_violations(page)
    assert len({run["experiment"] for run in api.get("/runs", project=project)["items"]}) == 1
    page.get_by_role("link", name="seed_2").click()
    assert drawn(page, "episode/return", "data[0].y") == [12]


def test_the_workspace_draws_what_is_switched_on_and_keeps_how_it_was_arranged(
    page, stack, project, two_methods, report
):
    def legend_is(*labels):
        starts = [re.compile(f"^{re.escape(label[:12])}( |,|$|=1)") for label in labels]
        expect(card(page, RETURN).locator(".legendtext")).to_have_text(starts)

    page.goto(f"{stack.url}/?project={project}")
    legend_is("good", HOSTILE)
    expect(page.locator(".panel .grid")).to_contain_text("range, n=2, 1 failed")
    page.get_by_role("link", name="good").hover()
    drawn(page, RETURN, "data.every((trace) => (trace.opacity < 1) === (trace.meta.group !== 'good'))")
    card(page, RETURN).locator(".nsewdrag").first.hover(position={"x": 300, "y": 10}, force=True)
    expect(page.locator("li.highlighted .name")).to_have_text("good")
    page.get_by_role("switch", name="Draw good").click()
    legend_is(HOSTILE)
    page.get_by_role("switch", name="Draw good").click()
    report("late", 0, [1, 2, 3], algorithm="a2c", params={"gamma": 0.9})
    legend_is("good", HOSTILE, "late")

    page.get_by_label("Group", exact=True).fill("gamma")
    page.keyboard.press("Enter")
    legend_is("gamma=0.99", "gamma=0.9")
    expect(page.locator("#experiments h2")).to_have_text(["gamma=0.99 5 runs", "gamma=0.9 4 runs"])
    page.get_by_role("button", name="Edit groups").click()
    page.get_by_label("Name of gamma=0.9", exact=True).fill("myopic")
    page.get_by_label("Colour of gamma=0.9", exact=True).select_option("pink")
    page.get_by_label("Move gamma=0.9 up").click()
    assert not serious_violations(page)
    page.locator("#groups").get_by_role("button", name="Apply").click()
    legend_is("myopic", "gamma=0.99")
    drawn(page, RETURN, "data.find((trace) => trace.showlegend).line.color === '#cc79a7'")

    page.get_by_role("button", name="Add panel").click()
    page.locator("#panel-kind").select_option("scatter")
    page.get_by_label("Hyperparameter", exact=True).select_option("gamma")
    assert not serious_violations(page)
    page.get_by_role("button", name="Add", exact=True).click()
    drawn(page, "gamma", "data[0].y.join() === '5,7,3'")
    page.get_by_label("Remove Final scores").click()
    page.get_by_label("Move Final score against gamma earlier").click()
    titles = ["Final score against gamma", "Evaluation return"]
    expect(page.locator(".panel h2")).to_have_text(titles)

    page.get_by_role("button", name="Save view").click()
    page.get_by_label("Name", exact=True).fill(f"view of {project}")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text(f"view of {project}")
    page.goto(f"{stack.url}/workers")
    page.keyboard.press("/")
    page.keyboard.type(f"{project} view")
    page.keyboard.press("Enter")
    expect(page.locator(".panel h2")).to_have_text(titles)
    legend_is("myopic", "gamma=0.99")
    page.get_by_role("button", name="Share").click()
    page.get_by_role("button", name="Make a link").click()
    link = page.locator("#secret").inner_text()
    page.get_by_role("link", name="Evaluation return for a paper").click()
    expect(page.get_by_label("myopic", exact=True)).to_be_visible()
    page.goto(link)
    legend_is("myopic", "gamma=0.99")
    drawn(page, "gamma", "data[0].y.join() === '5,7,3'")
    assert page.evaluate("window.hit") is None


def test_a_benchmark_is_launched_by_its_form_and_fills_in(page, stack, project):
    page.goto(f"{stack.url}/benchmarks/new")
    typed = {"Name": "small", "Project": project, "Steps": "16", "Seeds": "1", "Environments": "CartPol-v1"}
    for label, text in (typed | {"Named variants": "myopic: {algorithm: a2c, params: {gamma: 0.5}}"}).items():
        page.get_by_label(label, exact=True).fill(text)
    page.get_by_label("a2c", exact=True).check()
    page.get_by_role("button", name="Launch").click()
    expect(page.get_by_role("alert")).to_contain_text("Did you mean CartPole-v1?")
    page.get_by_label("Environments").fill("CartPole-v1")
    page.get_by_role("button", name="Launch").click()
    expect(page.locator("#matrix .state")).to_have_text(["1 succeeded"] * 2)
    drawn(page, "iqm", "data.length === 2")
    page.get_by_role("button", name="Add seeds").click()
    page.get_by_label("Further seeds").fill("1")
    page.keyboard.press("Enter")
    expect(page.locator("#matrix .state")).to_have_text(["2 succeeded"] * 2)
    expect(page.locator("#differences tbody tr")).to_have_count(1)
    page.get_by_role("link", name="Curves").click()
    expect(page.locator("#experiments .name")).to_have_text(["myopic", "a2c"])


def use_screen(page, scheme, width):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 1200})


def overflowing(page):
    """The elements whose content spills out of them, outermost first."""
    spills = "one.scrollWidth > one.clientWidth + 1 && getComputedStyle(one).overflowX === 'visible'"
    return page.locator("main :not(svg *)").evaluate_all(
        f"all => all.filter(one => {spills}).map(one => one.cloneNode().outerHTML.slice(0, 80))"
    )


@pytest.mark.slow
def test_every_page_is_accessible_and_fits_its_screen(page, stack, api, project, two_methods):
    spec = tiny_spec(name="x" * 200, project=project, seeds=[0, 1], tags=["y" * 200], videos={"every": 160})
    experiment = api.post("/experiments", spec)
    run_id = api.wait(experiment["runs"][0]["id"])["id"]
    snapshot = f"snapshots/{api.snapshots(run_id)[0]['id']}"
    chosen = f"?q=project:{project}"
    matrix = {
        "algorithms": ["ppo", "dqn"],
        "variants": {"z" * 200: {"algorithm": "a2c"}},
        "envs": ["CartPole-v1", "Pendulum-v1"],
    }
    benchmark = api.post(
        "/benchmarks", {"name": "x" * 200, "project": project, "steps": 16, "benchmark": matrix}
    )
    wait_for(lambda: api.get(f"/benchmarks/{benchmark['id']}")["state"] == "ended", "the benchmark")
    panels = [
        {"kind": "curves", "metrics": [RETURN]},
        {"kind": "scatter", "against": "gamma"},
        {"kind": "table"},
        {"kind": "videos"},
    ]
    charted = [
        f"?project={project}",
        f"?{urlencode({'project': project, 'by': 'tag', 'first': 6, 'panels': json.dumps(panels)})}",
        f"benchmarks/{benchmark['id']}",
        f"runs/{run_id}",
        f"experiments/{experiment['id']}",
        f"compare{chosen}",
        f"compare/statistics{chosen}+env:Maze",
    ]
    for path in (
        chosen,
        "launch?sweep",
        "sweeps",
        "benchmarks",
        "benchmarks/new",
        "workers",
        "snapshots",
        "account",
        "import",
        "trash",
        snapshot,
        f"{snapshot}/fork",
        f"compare/figure{chosen}+env:Maze",
        *charted,
    ):
        use_screen(page, "dark", 360)
        assert page.goto(f"{stack.url}/{path}").ok
        if path in charted:
            expect(page.locator(".js-plotly-plot").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360, (path, overflowing(page))
        assert not serious_violations(page)
        use_screen(page, "light", 1280)
        until(page, "document.documentElement.scrollWidth === 1280")
        assert not serious_violations(page)
