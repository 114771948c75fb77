import shutil
import threading

import pytest

from rldeck.actor.folder import ActorFolder, CachedPolicy
from rldeck.actor.loop import ActorOptions, RemoteActor
from rldeck.actor.runner import PolicyRunner
from rldeck.actor.sync import ActorSync
from tests.training import tiny_spec, train


@pytest.mark.parametrize(("busy", "files"), [(False, 4), (True, 1)])
def test_while_an_upload_is_under_way_episodes_gather_into_one_file(tmp_path, busy, files):
    _, path = train(tiny_spec(steps=16), tmp_path).snapshots.popitem()
    folder = ActorFolder(tmp_path / "actors", "policy")
    sync = ActorSync(None, "pole", folder)
    sync.latest_policy, sync.busy, sync.run_once = CachedPolicy(1, "0" * 64), busy, lambda: None
    shutil.copy(path, folder.policy_file(sync.latest_policy))
    options = ActorOptions(episodes=4, noise=0, evaluate_every=1, sync_seconds=1e-6, seed=0)
    RemoteActor("pole", folder, sync, PolicyRunner(None, [], trust_code=False), options).run(
        threading.Event()
    )
    assert len(folder.pending_files()) == files
