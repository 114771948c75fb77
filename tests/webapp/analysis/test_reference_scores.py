import pytest

from webapp.analysis import reference_scores


@pytest.mark.parametrize(
    "env", ["ALE/Pong-v5", "PongNoFrameskip-v4", "envpool:Pong-v5", "ALE/Pong-v5, env_args.frameskip=1"]
)
def test_a_game_is_known_by_any_of_its_ids(env):
    assert reference_scores.bounds(env) == (-20.7, 14.6)


def test_every_game_has_the_name_that_ale_gives_it():
    roms = pytest.importorskip("ale_py.roms")
    ids = [f"ALE/{rom.title().replace('_', '')}-v5" for rom in roms.get_all_rom_ids()]
    assert sum(map(bool, map(reference_scores.bounds, ids))) == 57


def test_published_bounds_give_human_normalised_scores_and_their_source(reported, client):
    reported({"eval/return": [30.5], "loss": [1]}, env="ALE/Breakout-v5", algorithm="dqn", experiment="a")
    reported({"eval/return": [-20.7]}, env="ALE/Pong-v5", algorithm="dqn", experiment="a")
    result = client.get("/api/v1/statistics", {"bounds": "published"}).json()
    assert (result["methods"][0]["mean"]["value"], "DQN Zoo" in result["notes"][-1]) == (0.5, True)
    assert "loss is not one" in client.get("/api/v1/statistics?bounds=published&metric=loss").text
    reported({"eval/return": [1]}, env="MinAtar/Breakout-v1")
    assert "not for MinAtar/Breakout-v1" in client.get("/api/v1/statistics", {"bounds": "published"}).text
