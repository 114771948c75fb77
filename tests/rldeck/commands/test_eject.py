import sys

import pytest


def test_the_copy_trains_from_the_file_beside_it(cli, tmp_path):
    assert "rldeck submit my_td3.yaml --code ." in cli("eject", "TD3")
    cli("train", "my_td3.yaml", "--out", "out", "--set", "steps=50", "--set", "seeds=[0]")
    sys.modules.pop("my_td3")
    assert list(tmp_path.glob("out/*/**/*.zip"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["ppo", "-o", "mine.py"], "mine.yaml exists already"),
        (["ppo", "-o", "my-ppo.py"], "could not import my-ppo.py"),
        (["ppo", "-o", "random.py"], "would hide the installed module random"),
        (["ppp"], "Did you mean ppo?"),
    ],
)
def test_a_bad_name_is_refused_and_nothing_is_written(cli, tmp_path, words, message):
    (tmp_path / "mine.yaml").write_text("kept")
    assert message in " ".join(cli("eject", *words, code=1).split())
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("mine.yaml", "kept")]
