import pytest

pytestmark = [pytest.mark.local, pytest.mark.usefixtures("environment")]

MATRIX = {"variants": {"near": {"params": {"gamma": 0.5}}, "far": None}, "envs": "CartPole-v1"}


def test_a_benchmark_is_launched_cancelled_rerun_and_tabled(cli, spec_file, deck):
    file = spec_file({"algorithm": "a2c", "steps": 16, "benchmark": MATRIX})
    assert cli("submit", file, "--dry-run") == "2 cells, 2 runs, 32 steps.\n"
    assert "Only a server runs a benchmark" in cli("train", file, "--out", "out", code=1)
    done = cli("submit", file, "--wait", "--json")
    assert (done["variants"], done["counts"]) == (["near", "far"], {"succeeded": 2})
    deck.delete(deck.experiment(done["cells"][0]["experiment"]).runs[0])
    assert "1 deleted" in cli("benchmark", "show", done["id"])
    assert cli("benchmark", "rerun", done["id"], "--wait").count("1 succeeded") == 2
    assert cli("benchmark", "cancel", done["id"], "--json")["counts"] == {"succeeded": 2}
    assert sorted(method["name"] for method in cli("statistics", done["id"], "--json")["methods"]) == [
        "far",
        "near",
    ]
    cli("benchmark", "delete", done["id"])
    assert done["id"] not in cli("benchmark", "list")
