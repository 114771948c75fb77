import pytest

from tests.training import tiny_spec
from webapp.accounts.models import User
from webapp.pages import table
from webapp.runs import filters, launch, lifecycle, listing
from webapp.runs.models import Run


@pytest.fixture
def search(client, submit, reported):
    submit(name="far", params={"gamma": 0.999, "net_arch": [8, 8]}, tags=["baseline", "two words"])
    lifecycle.pause(submit(name="near", env="Acrobot-v1", params={"gamma": 0.9}).id, "someone")
    launch.submit(User.objects.create_user("other"), tiny_spec("dqn", name="theirs", params={"gamma": 0.98}))
    reported({"eval/return": [900, 450], "loss": [2]}, name="outside", params={"optimiser": {"name": "Adam"}})

    def search(q="", **query):
        reply = client.get("/api/v1/runs", {"q": q, "order": "experiment"} | query).json()
        return reply.get("detail") or " ".join(run["spec"]["name"] for run in reply["items"])

    return search


@pytest.mark.parametrize("listed", [0, filters.MAX_LISTED], ids=["many matches", "few"])
def test_filters(search, listed, monkeypatch):
    monkeypatch.setattr(filters, "MAX_LISTED", listed)
    expected = {
        "experiment:FAR,near": "far near",
        "experiment!=far algorithm:ppo": "near",
        "algorithm:sac": "",
        "algorithm!=sac tag:baseline": "far",
        "state:paused": "near",
        "State: Paused, queued  algorithm = PPO": "far near",
        "env:acrobot-v1": "near",
        "tag:baseline": "far",
        "tag:\N{LEFT DOUBLE QUOTATION MARK}two words\N{RIGHT DOUBLE QUOTATION MARK}": "far",
        "tag!=baseline algorithm!=dqn": "near outside",
        "user:other": "theirs",
        "params.gamma>0.98": "far",
        "gamma >= 9.8e-1": "far theirs",
        "gamma=.90": "near",
        "net_arch=[8,8]": "far",
        "optimiser.name:adam": "outside",
        "eval/return<500": "outside",
        "return>500": "",
        "kind:external loss=2": "outside",
        "AR": "far near",
        '"%"': "",
        '"\'; DROP TABLE runs_run; --"': "",
    }
    assert {q: search(q) for q in expected} == expected


def test_a_faulty_filter_names_its_cause(search, client):
    causes = {
        "params.gama>0.9": "Did you mean params.gamma?",
        "state:pased": "Did you mean paused?",
        "gamma>high": "compared with a number",
        "gamma>0,98": "compares a number with one other",
        "gamma>": "Cannot read on from '>'",
        '"open': "Cannot read on",
        "a " * 101: "100 values at most",
    }
    for q, cause in causes.items():
        assert cause in search(q)
    assert "Did you mean params.gamma?" in client.get("/runs", {"q": "gama>0.9"}).text


def test_any_hyperparameter_or_metric_sorts_and_runs_without_it_come_last(search):
    assert search(order="gamma") == "near theirs far outside"
    assert search(order="-params.gamma") == "far theirs near outside"
    assert search(order="loss").startswith("outside")
    assert search(order="-env").endswith("near outside")


def test_only_hyperparameters_that_differ_get_a_column(submit, user):
    submit(params={"gamma": 0.5})
    submit(params={"gamma": 0.6})
    shown = table.flat(listing.runs(user), None)
    assert (shown.keys, shown.shared) == (["params.gamma"], ["ppo", "CartPole-v1"])
    assert [row.config for row in shown.rows] == [["0.6"], ["0.5"]]


def test_experiments_rank_by_their_iqm_and_no_failed_seed_counts(reported, user):
    for name, scores in {"lucky": [1, 2, 4, 1000], "steady": [10] * 12}.items():
        for score in scores:
            reported({"eval/return": [score]}, experiment=name)
    reported({"eval/return": [5000]}, "failed", experiment="lucky")
    groups = table.grouped(user, listing.runs(user, "-return"), None, "-return").groups
    assert [(group.experiment.name, group.eval_return, group.scored, group.hidden) for group in groups] == [
        ("steady", pytest.approx(10), 12, 2),
        ("lucky", 3, 4, 0),
    ]


def test_an_action_on_many_says_what_it_left_and_needs_a_choice(signed_in, submit, reported):
    queued, outside, spared = submit(tags=["x"]), reported({}, "running", tags=["x"]), submit()
    assert "Choose some runs first." in signed_in.post("/chosen/delete", follow=True).text
    page_text = signed_in.post("/chosen/pause", {"all": "1", "q": "tag:x"}, follow=True).text
    assert "Paused 1 run." in page_text
    assert "1 left as it was. The run trains elsewhere" in page_text
    assert dict(Run.objects.values_list("id", "state")) == {
        queued.id: "paused",
        outside.id: "running",
        spared.id: "queued",
    }


def test_labels_change_and_the_spec_does_not(client, run):
    labels = {"name": "best", "notes": "one\ntwo", "tags": ["a", "b"]}
    changed = client.patch(f"/api/v1/runs/{run.id}", labels, "application/json").json()
    assert changed | labels | {"spec": run.spec} == changed
    assert client.patch(f"/api/v1/runs/{run.id}", {"name": ""}, "application/json").json()["name"] == "seed 0"
    renamed = client.patch(f"/api/v1/experiments/{run.experiment_id}", {"name": "new"}, "application/json")
    assert (renamed.json()["name"], client.get("/api/v1/runs?q=new").json()["count"]) == ("new", 1)
