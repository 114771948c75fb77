import json
from urllib.parse import urlencode

import numpy as np
import pytest
from django.test import Client

from tests.webapp.browsers import messages_after
from webapp.accounts.models import Role
from webapp.people import members
from webapp.projects.models import Membership
from webapp.runs.models import Playback
from webapp.sharing.models import Share
from webapp.workspace import contents
from webapp.workspace.models import SavedView


@pytest.fixture
def scored(reported):
    def scored(name, *scores, **described):
        described = {"env": "Maze", "experiment": name} | described
        return [
            reported({"eval/return": [score]}, seed=seed, **described) for seed, score in enumerate(scores)
        ]

    return scored


def rows(browser, **query):
    return [(row.experiment.name, row.is_drawn) for row in browser.get("/", query).context["shown"].rows]


@pytest.mark.parametrize("query", ["q=tag%3Ax", "order=-return&page=2", "state=failed", "group=none"])
def test_the_old_addresses_of_the_table_lead_to_it(signed_in, query):
    assert signed_in.get(f"/?{query}")["Location"] == f"/runs?{query}"


def test_the_first_are_on_and_one_that_was_switched_on_stays_listed(signed_in, scored):
    a, _, c, _ = (
        scored(name, score)[0].experiment_id for name, score in zip("abcd", [3, 4, 1, 2], strict=True)
    )
    assert rows(signed_in, first=2, listed=3, off=c, on=a) == [
        ("d", True),
        ("c", False),
        ("b", False),
        ("a", True),
    ]
    assert rows(signed_in, first=1, sort="-eval/return", filter="eval/return>1") == [
        ("b", True),
        ("a", False),
        ("d", False),
    ]


def test_a_filter_acts_on_the_seeds_of_the_list_and_of_the_charts(signed_in, scored):
    scored("a", 1, 2, 30)
    page = signed_in.get("/", {"filter": "seed<2"}).context
    (band,) = signed_in.get(f"{page['layout']['url']}&name=eval/return&by=experiment").json()["bands"]
    assert (page["shown"].rows[0].score, band["centre"], band["group"]) == (1.5, [1.5], "a")


def test_an_experiment_too_large_to_draw_is_listed_and_said_so(signed_in, scored, monkeypatch):
    monkeypatch.setattr(contents, "MAX_COMPARED", 2)
    scored("small", 1), scored("large", 1, 2, 3)
    assert rows(signed_in) == [("large", False), ("small", True)]
    assert "1 of the experiments that are on is not drawn" in signed_in.get("/").text


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"filter": "gama>1"}, "Did you mean params.gamma?"),
        ({"by": "gama"}, "Did you mean gamma?"),
        ({"sort": "tag"}, "they give no order"),
        ({"panels": '[{"kind": "curves"}]'}, "needs a metric"),
        ({"panels": "["}, "Invalid JSON"),
        ({"groups": "[]"}, "Write it as in"),
        ({"listed": "0"}, "listed: Must be greater"),
    ],
)
def test_a_fault_in_the_address_is_named_and_is_not_saved(signed_in, scored, query, cause):
    scored("a", 1, params={"gamma": 1})
    assert cause in signed_in.get("/", query).text
    signed_in.post("/views/new", {"name": "mine", "project": "default"}, query_params=query)
    assert not SavedView.objects.exists()


def test_only_a_noisy_curve_is_smoothed_by_default_and_keeps_its_raw_line(signed_in, reported):
    noisy = np.tile([0, 10], 250)
    run = reported({"episode/return": noisy, "eval/return": noisy, "train/loss": noisy[:20]})

    def chart(*names):
        return signed_in.get("/curves", {"runs": run.id, "name": names, "smoothing": "auto"}).json()

    (line,) = chart("episode/return")["lines"]
    assert (line["unsmoothed"]["y"], line["y"][-1]) == (noisy.tolist(), pytest.approx(10 / 1.9))
    assert [chart(name)["smoothed"] for name in ("episode/return", "eval/return", "train/loss")] == [
        "EMA 0.9",
        "",
        "",
    ]
    both = chart("episode/return", "eval/return")
    assert ([line["label"] for line in both["lines"]], both["smoothed"]) == (
        ["run, episode/return", "run, eval/return"],
        "EMA 0.9 on episode/return",
    )


def test_final_scores_are_plotted_against_a_hyperparameter(signed_in, scored):
    scored("a", 1, 3, params={"rate": 0.001}), scored("b", 7, params={"rate": 0.1}), scored("c", 9)
    (plot,) = signed_in.get("/panel", {"against": "rate", "by": "project"}).json()["plots"]
    assert [(point["x"], point["scores"], point["iqm"]) for point in plot["points"]] == [
        (0.001, [1, 3], 2),
        (0.1, [7], 7),
    ]
    assert (plot["scale"], "1 of the runs have no params.rate." in plot["notes"]) == ("log", True)


def test_the_videos_panel_has_each_groups_latest(signed_in, run):
    fields = {"run": run, "episodes": 1, "seed": 0, "records_video": True, "state": "succeeded"}
    early, late = (Playback.objects.create(step=step, **fields) for step in (10, 20))
    page = signed_in.get("/", {"panels": '[{"kind": "videos"}]'}).text
    assert (early.id in page, late.id in page, "CartPole-v1, step 20" in page) == (False, True, True)


def test_a_saved_view_and_its_link_stay_live_and_keep_to_their_project(signed_in, scored, project, person):
    scored("early", 1, project=project.name, tags=["paper"], params={"rate": 1})
    scored("elsewhere", 2, tags=["paper"])
    panels = [{"kind": "curves", "metrics": ["eval/return"]}, {"kind": "scatter", "against": "rate"}]
    query = {
        "filter": "tag:paper",
        "panels": json.dumps(panels),
        "groups": '{"early": {"name": "Ours"}}',
        "left": "5",
    }
    typed = {"name": "Figure 2", "project": project.name, "notes": "Why it works"}
    saved = signed_in.post(f"/views/new?{urlencode(query)}", typed, follow=True)
    assert ("lacks 1 experiment of others" in saved.text, saved.context["is_changed"]) == (True, False)
    assert "of that name already" in signed_in.post("/views/new", typed, follow=True).text
    view = SavedView.objects.get()
    (link,) = messages_after(signed_in, f"/views/{view.id}/share", {"title": "For review"})

    scored("late", 3, project=project.name, tags=["paper"], params={"rate": 2})
    scored("untagged", 4, project=project.name)
    colleague = person("colleague", project, Role.VIEWER).get(view.get_absolute_url(), follow=True)
    assert [row.experiment.name for row in colleague.context["shown"].rows] == ["late", "early"]
    shared = Client().get(link)
    curves, scatter = shared.context["charts"]["charts"]
    assert [line["group"] for line in curves["curves"]["lines"]] == ["Ours", "late"]
    assert [point["x"] for point in scatter["scatter"]["points"]] == [1, 2]
    assert ("left=5" in shared.context["charts"]["query"], "Why it works" in shared.text) == (True, True)
    assert ("elsewhere" in shared.text, "untagged" in shared.text) == (False, False)
    assert "For review" in signed_in.get(project.get_absolute_url()).text


def test_a_live_link_outlasts_other_changes_of_roles_and_ends_with_its_owners(scored, project, person, user):
    scored("a", 1, project=project.name)
    member, other = (person(name, project, Role.MEMBER, is_guest=True) for name in ("member", "other"))
    member.post("/views/new", {"name": "mine", "project": project.name})
    (link,) = messages_after(member, f"/views/{SavedView.objects.get().id}/share", {"title": "t"})
    members.set_role(user, project, other.user, Role.VIEWER)
    assert Client().get(link).status_code == 200
    members.set_role(user, project, member.user, Role.VIEWER)
    Membership.objects.filter(user=member.user).update(role=Role.MEMBER)
    assert (Client().get(link).status_code, Share.objects.count()) == (404, 0)


def test_the_switcher_keeps_lists_and_actions_to_one_project(signed_in, scored, project):
    (inside,), (outside,) = scored("in", 1, project=project.name), scored("out", 1)
    assert rows(signed_in, project=project.name) == [("in", True)]
    table = signed_in.get("/runs", {"project": project.name})
    assert (inside.id in table.text, outside.id in table.text) == (True, False)
    assert table.context["scope"] == 'project:"walking"'
    assert 'href="/sweeps?project=walking"' in signed_in.get(inside.get_absolute_url()).text
    assert signed_in.get("/sweeps", {"project": "nowhere"}).status_code == 404


def test_search_finds_pages_and_things_by_words_or_id(signed_in, scored):
    (run,) = scored("Reward shaping", 1)

    def found(text):
        return [place["url"] for place in signed_in.get("/search", {"text": text}).json()["places"]]

    assert [found(text) for text in ("SHAP rew", f" {run.id}", "datas", "%")] == [
        [run.experiment.get_absolute_url()],
        [run.get_absolute_url()],
        ["/datasets"],
        [],
    ]
