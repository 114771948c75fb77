import json
import math

import numpy as np
import pytest

from webapp.analysis import aggregates

# Seven seeds on each of three environments.
ONE = [
    [0.8, 0.58, 0.82, 0.64, 0.83, 0.97, 0.32],
    [0.57, 0.39, 0.84, 0.62, 0.27, 0.16, 0.18],
    [0.93, 0.75, 0.88, 1.09, 0.99, 0.89, 0.54],
]
OTHER = [
    [0.54, 0.64, 0.47, 0.22, 0.4, 0.59, 0.57],
    [0.23, 0.5, 0.54, 0.43, 0.82, 0.77, 0.58],
    [0.77, 0.07, 0.73, 0.46, 0.5, 0.55, 0.72],
]
# What rliable 1.2.0 gives for them, with 50,000 resamples, and 10,000 for the last two.
RLIABLE = {
    "one": {
        "iqm": (0.715455, 0.5864, 0.8091),
        "median": (0.708571, 0.5543, 0.8357),
        "mean": (0.669524, 0.5829, 0.7548),
        "optimality_gap": (0.334762, 0.2514, 0.42),
    },
    "other": {
        "iqm": (0.54, 0.4664, 0.6191),
        "median": (0.542857, 0.4343, 0.6286),
        "mean": (0.528571, 0.4467, 0.6033),
        "optimality_gap": (0.471429, 0.3967, 0.5533),
    },
}
RLIABLE_IMPROVEMENT = (0.697279, 0.5510, 0.8367)
RLIABLE_PROFILE_OF_21 = {0.25: (19, 17, 21), 0.5: (16, 13, 19), 0.75: (10, 6, 14), 1.0: (1, 0, 3)}
# Two bootstraps differ by chance.
RESAMPLING_ERROR = 0.007


@pytest.fixture
def ask(client):
    def ask(suffix="", **query):
        reply = client.get(f"/api/v1/statistics{suffix}", query)
        assert reply.status_code == 200, reply.text
        return reply.getvalue().decode("utf-8-sig") if suffix else reply.json()

    return ask


@pytest.fixture
def scored(reported):
    def scored(algorithm, env, scores, state="succeeded"):
        for score in scores:
            described = {"experiment": f"{algorithm} {env}", "algorithm": algorithm, "env": env}
            reported({"eval/return": [0, score]}, state, **described)

    return scored


def assert_like(estimate, expected):
    assert estimate["value"] == pytest.approx(expected[0], abs=1e-6)
    assert (estimate["low"], estimate["high"]) == pytest.approx(expected[1:], abs=RESAMPLING_ERROR)


def test_the_estimates_are_rliables(ask, scored):
    bounds = {"a": (0, 100), "b": (-200, 0), "c": (5, 6)}
    for algorithm, rows in {"one": ONE, "other": OTHER}.items():
        for (env, (low, high)), row in zip(bounds.items(), rows, strict=True):
            scored(algorithm, env, low + (high - low) * np.array(row))
    result = ask(bounds=json.dumps(bounds))
    for method in result["methods"]:
        for name, expected in RLIABLE[method["name"]].items():
            assert_like(method[name], expected)
    (improvement,) = result["improvements"]
    assert (improvement["method"], improvement["over"]) == ("one", "other")
    assert_like(improvement["probability"], RLIABLE_IMPROVEMENT)
    assert ask(bounds=json.dumps(bounds)) == result


def test_the_profile_is_rliables():
    profile = aggregates.Sample(np.array(ONE)).profile(np.array(list(RLIABLE_PROFILE_OF_21)))
    np.testing.assert_allclose(21 * np.array(profile), list(RLIABLE_PROFILE_OF_21.values()), atol=1e-9)


def test_an_environment_with_more_seeds_weighs_no_more():
    sample = aggregates.Sample([np.zeros(2), np.ones(30)])
    assert [sample.mean().value, sample.iqm().value, sample.optimality_gap().value] == pytest.approx(
        [0.5] * 3
    )


def test_a_missing_cell_is_shown_and_kept_out_of_the_aggregates(ask, scored):
    scored("ppo", "a", [10, 20])
    scored("ppo", "b", [1000])
    scored("sac", "a", [30, 40])
    result = ask()
    ppo, sac = result["methods"]
    assert [(env["name"], env["aggregated"]) for env in result["environments"]] == [("a", True), ("b", False)]
    assert (sac["cells"][1], ppo["cells"][1]["iqm"]) == (None, {"value": 1000, "low": None, "high": None})
    assert (ppo["cells"][0]["spread"], ppo["mean"]) == ("range", {"value": 0.375, "low": None, "high": None})
    assert "Not every method has a score on b" in result["notes"][0]


def test_failed_and_unfinished_seeds_are_counted_and_never_scored_as_finished(ask, scored):
    scored("ppo", "a", [10, 20, math.nan])
    scored("ppo", "a", [900], "failed")
    scored("ppo", "a", [800], "running")

    def cell(**query):
        first = ask(**query)["methods"][0]["cells"][0]
        return first["scores"], first["failed"], first["unfinished"]

    assert cell() == ([10, 20], 2, 1)
    assert cell(failed="lowest") == ([10, 20, 0, 0], 2, 1)
    assert cell(step=20, last=2) == ([5, 10, 450, 400], 1, 0)


def test_tables_keep_names_as_text(ask, scored):
    scored("=a_b|<i>&$", "50% \\input", [-1234.5, 2])
    assert r"| =a\_b\|\<i\>\&\$ | " + "\N{MINUS SIGN}616 [\N{MINUS SIGN}1,234, 2.00] (range, n=2) |" in ask(
        ".md"
    )
    latex = ask(".tex")
    assert r"{}Method & 50\% \textbackslash{}input \\" in latex
    assert r"{}=a\_b\textbar{}\textless{}i\textgreater{}\&\$ & $-$616 [$-$1,234, 2.00]" in latex
    assert "iqm,'=a_b|<i>&$,50% \\input,,-616.25,-1234.5,2.0,range,2,0,0" in ask(".csv")


@pytest.mark.parametrize(
    ("bounds", "cause"),
    [('{"a": [1, 1]}', "differ"), ('{"z": [0, 1]}', "No chosen run is on z"), ("0,1", "Give two numbers")],
)
def test_faulty_bounds_are_named_on_the_page_and_by_the_api(client, scored, bounds, cause):
    scored("ppo", "a", [1])
    assert cause in client.get("/api/v1/statistics", {"bounds": bounds}).json()["detail"]
    assert cause in client.get("/compare/statistics", {"bounds": bounds}).text


@pytest.mark.parametrize(
    ("later", "seeds", "methods"),
    [({"gamma": 0.9}, (3, 4), 1), ({"gamma": 0.9}, (2, 3), 2), ({"gamma": 0.5}, (3, 4), 2)],
    ids=["more seeds", "a seed again", "another gamma"],
)
def test_seeds_under_a_second_name_join_their_method_and_only_those(ask, reported, later, seeds, methods):
    for name, env, params, own in [
        ("first", "a", {"gamma": 0.9}, (0, 1, 2)),
        ("elsewhere", "b", {"gamma": 0.9}, (0, 1, 2)),
        ("later", "a", later, seeds),
    ]:
        for seed in own:
            reported(
                {"eval/return": [0, seed + 1]},
                experiment=name,
                algorithm="ppo",
                env=env,
                params=params,
                seed=seed,
            )
    result = ask()
    on_a = [method["cells"][0]["scores"] for method in result["methods"] if method["cells"][0]]
    assert (len(on_a), sum(map(len, on_a))) == (methods, 5)
    joined = "later has the hyperparameters of first and other seeds, so they count as one."
    assert (joined in result["notes"], bool(result["thresholds"])) == (methods == 1, methods == 1)


def test_one_tracked_experiment_on_two_environments_repeats_no_seed_and_has_no_one_iqm(
    ask, reported, signed_in
):
    for env, level in (("a", 1), ("b", 1000)):
        for seed in (0, 1):
            reported({"eval/return": [0, level]}, experiment="both", env=env, seed=seed)
    assert not [note for note in ask()["notes"] if "more than once" in note or "differ in" in note]
    (group,) = signed_in.get("/runs", {"order": "-return"}).context["table"].groups
    assert (group.eval_return, group.sort_number) == (None, None)
