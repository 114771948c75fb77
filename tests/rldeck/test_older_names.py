"""Programs written against a release keep working, and the help shows only the current names."""

from pathlib import Path

import pytest

from tests.rldeck.python_api import public_api
from tests.training import tiny_spec


@pytest.mark.parametrize(
    "file", sorted(Path(__file__).parent.glob("python-api-*.txt")), ids=lambda file: file.name
)
def test_every_released_name_and_parameter_is_still_there(file):
    assert set(file.read_text().splitlines()) - set(public_api()) == set()


@pytest.mark.local
def test_older_methods_and_commands_do_what_the_current_ones_do(cli, environment, deck, tmp_path):
    (run,) = deck.wait(deck.submit(tiny_spec(steps=32, evaluation={"episodes": 1})))
    (snapshot,) = deck.snapshots(run)
    assert deck.frame(run).equals(deck.dataframe(run))

    videos = tmp_path / "older.webm", tmp_path / "current.webm"
    assert deck.film(snapshot, videos[0], 1).returns == deck.record_video(snapshot, videos[1], 1).returns
    assert [video.read_bytes()[:4] for video in videos] == [b"\x1aE\xdf\xa3"] * 2

    for delete in (
        deck.policies.withdraw,
        deck.policies.delete,
        lambda name: cli("policy", "withdraw", name),
        lambda name: cli("policy", "delete", name),
    ):
        name = deck.policies.publish(f"p{run.id}", snapshot).name
        delete(name)
        assert name not in [policy.name for policy in deck.policies.all()]


@pytest.mark.local
def test_a_run_has_its_requested_action_under_both_names(cli, environment, api, hold):
    run_id = api.submit(hold.spec())
    api.wait(run_id, "running", step=1)
    (run,) = cli("pause", run_id, "--json")
    assert run["requested_action"] == run["wish"] == "pause"


@pytest.mark.parametrize(("options", "seconds"), [([], 10), (["--sync-seconds=3"], 3), (["--every=3"], 3)])
def test_act_takes_its_sync_interval_by_either_name(cli, monkeypatch, options, seconds):
    intervals = []
    monkeypatch.setenv("RLDECK_TOKEN", "unused")
    monkeypatch.setattr("torch.set_num_threads", lambda count: None)
    monkeypatch.setattr(
        "rldeck.actor.loop.RemoteActor.run", lambda actor, stop: intervals.append(actor._options.sync_seconds)
    )
    cli("act", "lander", *options)
    assert intervals == [seconds]


@pytest.mark.parametrize(
    ("command", "current", "older"), [("policy", "delete", "withdraw"), ("act", "--sync-seconds", "--every")]
)
def test_help_shows_only_the_current_name(cli, command, current, older):
    words = cli(command, "--help").split()
    assert current in words
    assert older not in words
