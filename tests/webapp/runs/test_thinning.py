"""Older snapshots drop a large replay buffer, and the launch says what an experiment will take."""

import pytest

from tests.training import tiny_spec
from webapp.cleanup.files import referenced_keys
from webapp.core.models import PendingDeletion
from webapp.core.storage.folder import FolderStore
from webapp.pages.launch_form import LaunchForm
from webapp.runs import launch, retention
from webapp.worker_interface.payloads import ThinnedFile

LARGE = {"algorithm": "dqn", "params": {"buffer_size": 10**7}}


@pytest.fixture
def save_large(save):
    def save_large(job, run, step):
        return save(
            job, run, step, thin_file=ThinnedFile(file_name=f"{step}-thin.zip", size=7, sha256="thin")
        )

    return save_large


def test_the_newest_two_the_pinned_and_the_forked_stay_whole(user, submit, start, save_large, signed_in):
    job = start(run := submit(**LARGE))
    first, pinned = save_large(job, run, 10), save_large(job, run, 20)
    retention.pin(pinned.id, True)
    launch.fork(user, save_large(job, run, 30), {})
    for step in (40, 50, 60):
        save_large(job, run, step)
    assert [one.step for one in run.snapshots.filter(thinned=True)] == [10, 40]

    thinned = run.snapshots.first()
    assert (thinned.key, thinned.size, thinned.sha256) == (first.thin_key, 7, "thin")
    assert PendingDeletion.objects.filter(path=first.key).exists()
    assert referenced_keys([first.key, first.thin_key, pinned.thin_key]) == {first.thin_key, pinned.thin_key}
    page = signed_in.get(run.get_absolute_url()).text
    assert (page.count(">no replay<"), page.count(">with replay<")) == (2, 4)
    assert "first refills" in signed_in.get(f"/snapshots/{first.id}/fork").text


def test_a_discarded_one_takes_both_its_files_along(submit, start, save_large):
    job = start(run := submit(**LARGE, snapshots={"keep": "last"}))
    first, *_ = [save_large(job, run, step) for step in (10, 20, 30)]
    assert set(PendingDeletion.objects.values_list("path", flat=True)) == {first.key, first.thin_key}


@pytest.mark.parametrize(
    ("free", "warning"), [(10**8, "take up to 3."), (4 * 10**9, "may fill the storage after"), (10**13, None)]
)
def test_the_launch_warns_when_storage_cannot_hold_the_whole_experiment(free, warning, user, monkeypatch):
    monkeypatch.setattr(FolderStore, "free_bytes", lambda self: free)
    spec = tiny_spec(**LARGE, steps=10**7, seeds=[0, 1, 2], snapshots={"every": 0, "keep": "all"})
    warnings = launch.submit(user, spec).warnings
    assert [warning in one for one in warnings] == [True] * bool(warning)


def test_the_preview_counts_every_seed(user, signed_in):
    sent = {"algorithm": "dqn", "env": "CartPole-v1", "steps": "1e7", "params.buffer_size": "1e7"}
    one, five = (LaunchForm(user, sent | {"seed_count": count}, 1) for count in (1, 5))
    assert one.check()
    assert five.check()
    assert one.footprint.memory > 10**7 * 36
    assert (five.footprint.memory, five.footprint.disk) == (5 * one.footprint.memory, 5 * one.footprint.disk)
    assert "Older ones drop a large replay buffer" in signed_in.post("/launch/preview", sent).text
