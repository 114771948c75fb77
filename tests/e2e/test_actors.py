"""Remote actors, and the pages of tasks, datasets and published policies."""

import hashlib
import re
import signal

import httpx
import pytest
from playwright.sync_api import expect

from rlcore.envs.recorded import DATASET_ONLY_ENV
from rlcore.envs.task_families import POINT_NAVIGATION
from rldeck.actor.folder import ActorFolder
from rldeck.actor.sync import ActorSync
from rldeck.connection import Connection
from rldeck.session import Session
from tests.datasets import recorded
from tests.rig.browsing import drawn, serious_violations, until
from tests.rig.processes import Process, base_environment, free_port, wait_for
from tests.training import tiny_spec, train
from webapp.core.datafolder import DataFolder
from webapp.core.ids import new_id


@pytest.fixture
def name(deck):
    """A published policy on CartPole."""
    (run,) = deck.wait(deck.submit(tiny_spec(steps=32)))
    return deck.policies.publish(f"pole{new_id()}", deck.snapshots(run)[-1]).name


@pytest.fixture
def start_actor(stack, deck, name, tmp_path):
    started = []

    def start(actor, *options, url=stack.url):
        variables = {
            "RLDECK_URL": url,
            "RLDECK_TOKEN": deck.policies.token(name, actor),
            "RLDECK_DATA": str(tmp_path / actor),
        }
        command = [
            "rldeck",
            "act",
            name,
            "--sync-seconds=3",
            "--env=Unhurried-v0",
            "--evaluate-every=2",
            *options,
        ]
        started.append(Process(command, base_environment() | variables, tmp_path / f"{actor}.log"))
        return started[-1]

    yield start
    for process in started:
        print(process.log.read_text())
        process.destroy()


def played_by(process):
    return sum(map(int, re.findall(r"Version \d+: (\d+) episode", process.log.read_text())))


@pytest.mark.slow
def test_two_actors_upload_an_offline_run_learns_from_them_and_they_switch_to_it(
    deck, api, name, start_actor
):
    actors, first = [start_actor(actor) for actor in ("ada", "bo")], deck.policies.get(name)

    def both_uploaded(version):
        arrived = {
            (episode["actor"], episode["evaluation"])
            for episode in deck.datasets.episodes(first.dataset)
            if episode["policy_sha256"] == version.sha256
        }
        return arrived == {(actor, evaluation) for actor in ("ada", "bo") for evaluation in (True, False)}

    wait_for(lambda: both_uploaded(first.current), "both actors' episodes")
    (run,) = deck.wait(deck.submit(tiny_spec("bc", DATASET_ONLY_ENV, 50, dataset=first.dataset)))
    assert run.state == "succeeded", run.error
    second = deck.policies.publish(name, deck.snapshots(run)[-1])
    wait_for(lambda: both_uploaded(second.current), "both actors to switch")
    assert [actor.end(signal.SIGTERM) for actor in actors] == [0, 0]
    episodes = deck.datasets.episodes(first.dataset)
    assert (len(episodes), {episode["user"] for episode in episodes}) == (
        sum(map(played_by, actors)),
        {"admin"},
    )
    assert hashlib.sha256(api.http.get(f"/policies/{name}/file").content).hexdigest() == second.current.sha256


@pytest.mark.slow
def test_through_an_outage_it_plays_its_cached_copy_and_each_episode_arrives_once(
    stack, deck, name, start_actor, tmp_path, monkeypatch
):
    url, dataset = f"http://127.0.0.1:{free_port()}", deck.policies.get(name).dataset
    folder = ActorFolder(tmp_path / "ada/actors", f"{url}/policies/{name}")
    sync = ActorSync(
        Session(Connection(DataFolder(tmp_path), stack.url, deck.policies.token(name, "ada")), 0),
        name,
        folder,
    )
    sync.run_once()
    folder.cache(policy := sync.latest_policy)
    folder._lock.release()

    cut_off = start_actor("ada", "--episodes=3", url=url)
    assert cut_off.popen.wait() == 0
    assert "Using the cached copy" in cut_off.log.read_text()
    assert folder.pending_files()

    handle_request = httpx.HTTPTransport.handle_request

    def loses_replies(transport, request):
        reply = handle_request(transport, request)
        if request.method == "POST":
            raise httpx.ReadError("The line broke.")
        return reply

    with monkeypatch.context() as patched:
        patched.setattr(httpx.HTTPTransport, "handle_request", loses_replies)
        sync.run_once()
    assert folder.pending_files()
    assert deck.datasets.get(dataset).episodes
    (folder.path / "episodes-0.zip").write_text("torn")
    sync.run_once()
    assert (deck.datasets.get(dataset).episodes, folder.pending_files(), sync.refused_files) == (3, [], 1)
    assert (folder.refused / "episodes-0.zip").exists()

    with folder.policy_file(policy).open("ab") as file:
        file.write(b"changed")
    cut_off.start()
    assert cut_off.popen.wait() == 1
    assert "There is no cached copy" in cut_off.log.read_text()
    assert not folder.pending_files()


def test_an_offline_run_on_a_worker_equals_an_uninterrupted_run_and_starts_an_online_one(api, deck, tmp_path):
    dataset = deck.datasets.upload(f"d{new_id()}", recorded()).name
    spec = tiny_spec("bc", steps=40, dataset=dataset, snapshots={"every": 20})
    (run,) = deck.wait(deck.submit(spec))
    middle, last = deck.snapshots(run)
    assert len(deck.record(last, dataset, 2).returns) == 2
    assert deck.datasets.get(dataset).episodes == 6
    (fork,) = deck.wait(deck.fork(middle))
    assert (
        deck.snapshots(fork)[-1].weights_sha256
        == last.weights_sha256
        == train(spec | {"dataset": recorded()}, tmp_path).weights
    )
    (online,) = deck.wait(deck.submit(tiny_spec(steps=16, start_from=last.id)))
    assert "It starts from these networks of bc: log_std, actor." in api.log(online.id)


def fits_and_is_accessible(page):
    for width in (360, 1280):
        page.set_viewport_size({"width": width, "height": 900})
        until(page, "width => document.documentElement.scrollWidth === width", arg=width)
    assert not serious_violations(page)


@pytest.mark.local
def test_record_train_and_publish_in_the_browser(page, stack, deck):
    (run,) = deck.wait(deck.submit(tiny_spec(steps=32)))
    page.goto(f"{stack.url}/snapshots/{deck.snapshots(run)[-1].id}")
    page.get_by_role("button", name="Record a dataset").click()
    page.fill("#dataset", dataset := f"d{new_id()}")
    page.get_by_role("button", name="Record", exact=True).click()
    expect(page.locator("#outcomes")).to_contain_text("mean return")
    page.get_by_role("link", name=dataset).click()
    assert drawn(page, "returns", "data[0].y.reduce((sum, count) => sum + count)") == 10
    expect(page.locator("#policies")).to_contain_text("seed 0, step 32")
    fits_and_is_accessible(page)

    page.get_by_role("link", name="Train on it").click()
    expect(page.locator("#dataset")).to_have_value(dataset)
    page.get_by_label("Updates").fill("40")
    page.get_by_role("button", name="Launch").click()
    expect(page.locator("#status")).to_contain_text("40 of 40 updates")
    expect(page.locator('[data-metric="episode/return"]')).to_have_count(0)
    page.get_by_role("button", name="Publish its best").click()
    page.fill("#published-name", dataset)
    page.fill("#published-dataset", dataset)
    page.get_by_role("button", name="Publish", exact=True).click()
    expect(page.locator("h1")).to_contain_text(f"{dataset}/latest version")
    page.get_by_label("Whose machine").fill("robot")
    page.get_by_role("button", name="Make a token").click()
    expect(page.get_by_role("alert")).to_contain_text("rla_")
    fits_and_is_accessible(page)
    for path in ("datasets", "policies"):
        page.goto(f"{stack.url}/{path}")
        fits_and_is_accessible(page)


@pytest.mark.local
def test_meta_rl_launches_from_the_form_and_shows_each_task_before_and_after(page, stack, api):
    page.goto(
        f"{stack.url}/launch?env={POINT_NAVIGATION}&algorithm=maml-vpg&steps=1&seed_count=2&params.n_envs=2&params.n_episodes=2"
    )
    page.get_by_role("button", name="Launch").click()
    expect(page.locator("#tasks")).to_contain_text("the mean of 2 seeds")
    expect(page.locator("#tasks thead th")).to_have_text(
        ["Task", "Return before", "Return after", "Success before", "Success after"]
    )
    runs = api.get(f"/experiments/{page.url.rpartition('/')[2]}")["runs"]
    last = [api.curves(run["id"])["eval/tasks/7/return"][1][-1] for run in runs]
    assert drawn(page, "tasks", "data.length === 3 && Math.abs(data[2].y[7] - arg) < 1e-9", sum(last) / 2)
    assert drawn(page, "eval/return_before", "data.length")
    fits_and_is_accessible(page)
