import json

import pytest

from webapp.analysis import custom_groups
from webapp.analysis.custom_groups import CustomGroups
from webapp.runs.models import Experiment, Run


@pytest.fixture
def grouped(db):
    def grouped(by="", **edits):
        custom = CustomGroups(by=by, groups=json.dumps(edits) if edits else "")
        return custom_groups.cells(list(Run.objects.order_by("created", "seed")), "algorithm", True, custom)

    return grouped


def seeds(cells):
    return [(label, [run.seed for run in group.runs]) for (label, _), group in cells.items()]


def test_groups_by_a_hyperparameter_pool_methods_that_share_seeds_and_say_so(submit, grouped):
    for gamma, rate in [(0.9, 0.1), (0.9, 0.2), (0.5, 0.1), (0.5, 0.1)]:
        submit(seeds=[0, 1], params={"gamma": gamma, "learning_rate": rate})
    cells = grouped("Gamma")
    # The last experiment repeats the one before it, and so adds nothing.
    assert seeds(cells) == [("gamma=0.9", [0, 1, 0, 1]), ("gamma=0.5", [0, 1])]
    assert custom_groups.notes(cells.values()) == [
        "Within gamma=0.9, runs differ in learning_rate, so the spread is not of seeds alone."
    ]
    assert custom_groups.notes(grouped("gamma, params.learning_rate").values()) == []


def test_groups_by_tag_and_code_keep_environments_apart(submit, reported, grouped):
    submit(tags=["b", "a"])
    submit(tags=["a", "b"], env="Acrobot-v1")
    reported({}, seed=3)
    assert list(grouped("tags,code")) == [
        ("a, b, no code of its own", "CartPole-v1"),
        ("a, b, no code of its own", "Acrobot-v1"),
        ("untagged, no code of its own", "unnamed environment"),
    ]


def test_later_seeds_join_their_method_and_a_repeat_or_another_method_does_not(submit, grouped):
    submit(name="first", seeds=[0, 1])
    submit(name="more", seeds=[2])
    submit(name="again", seeds=[1])
    submit(name="other", seeds=[3], params={"gamma": 0.1})
    assert seeds(grouped("experiment")) == [("first", [0, 1, 2]), ("again", [1]), ("other", [3])]


def test_groups_are_renamed_merged_recoloured_and_put_in_order(submit, grouped):
    for number, name in enumerate("abcd"):
        submit(name=name, seeds=[number], params={"gamma": number / 10})
    cells = grouped("experiment", d={"colour": 0}, c={"name": "ours"}, a={"name": "ours"})
    assert seeds(cells) == [("d", [3]), ("ours", [2, 0]), ("b", [1])]
    assert [group.colour for group in cells.values()] == [0, 2, 1]


def test_experiments_that_have_one_colour_get_two_in_a_chart_and_its_table(submit, signed_in):
    runs = [
        submit(name=name, seeds=[0, 1], params={"gamma": gamma}) for name, gamma in {"a": 0, "b": 1}.items()
    ]
    Experiment.objects.update(colour=5)
    page = signed_in.get("/compare", {"experiments": ",".join(run.experiment_id for run in runs)}).context
    assert [group.colour for group in page["diff"]["groups"]] == [5, 6]
    assert [group.colour for group in page["table"].groups] == [5, 6]


def test_tables_and_figures_follow_the_groups(reported, client):
    for seed, gamma in enumerate([0.5, 0.5, 0.9]):
        reported({"eval/return": [1, seed]}, env="Maze", experiment=str(gamma), params={"gamma": gamma})
    query = {"by": "gamma", "groups": json.dumps({"gamma=0.9": {"name": "far", "colour": 3}, "x": {}})}
    result = client.get("/api/v1/statistics", query).json()
    assert [(one["name"], one["colour"], one["cells"][0]["scores"]) for one in result["methods"]] == [
        ("far", 3, [2]),
        ("gamma=0.5", 0, [0, 1]),
    ]
    assert "No group is named x, so it was not changed." in result["notes"]
    picture = client.get("/api/v1/figure.svg", query).text
    assert ("<!-- far -->" in picture, "#cc79a7" in picture) == (True, True)
    for bad, cause in [({"by": "gama"}, "Did you mean gamma?"), ({"groups": '{"a": 1}'}, "Write it as in")]:
        assert cause in client.get("/api/v1/statistics", bad).json()["detail"]
