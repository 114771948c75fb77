"""A run records the packages and the own code that it uses, and a change in either is a reason."""

import json
import sys
from importlib import metadata

import pytest

import rlcore
from rlcore.snapshots.reader import SnapshotFile
from rlcore.training import provenance
from tests.rig.processes import ROOT
from tests.training import tiny_spec

ENVIRONMENT = """
import gymnasium as gym
from . import rewards

def make():
    return gym.wrappers.TransformReward(gym.make("CartPole-v1"), rewards.shaped)

def never_called():
    import pathspec
    from lab import late
"""


@pytest.fixture
def rerun(tmp_path, monkeypatch):
    """Trains, makes a change, deletes the last snapshot and trains again. Gives the new last manifest."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lab").mkdir()
    files = {
        "lab/__init__.py": "",
        "lab/envs.py": ENVIRONMENT,
        "lab/rewards.py": "import psutil\ndef shaped(reward): return reward",
        "lab/late.py": "",
        "lab/plots.py": "",
        "learner.py": (ROOT / "examples/own_code/reinforce.py").read_text(),
    }
    for name, source in files.items():
        (tmp_path / name).write_text(source)
    spec = tiny_spec(env="lab.envs:make", steps=64, snapshots={"every": 32})
    spec |= {"algorithm": "learner:Reinforce", "params": {"n_steps": 16, "n_envs": 1}}

    def rerun(change):
        rlcore.train(spec, "out")[0].unlink()
        change()
        return SnapshotFile(rlcore.train(spec, "out")[0]).manifest

    yield rerun
    for name in [name for name in sys.modules if name.partition(".")[0] in ("lab", "learner")]:
        del sys.modules[name]


@pytest.mark.parametrize("file", ["learner.py", "lab/rewards.py", "lab/late.py", "lab/plots.py"])
def test_an_edit_to_code_that_the_run_uses_is_a_reason(file, rerun, tmp_path):
    manifest = rerun(lambda: (tmp_path / file).write_text((tmp_path / file).read_text() + "\nEDITED = 1"))
    reasons = [reason.partition(" from ")[0] for reason in manifest.approximate]
    assert reasons == ([] if file == "lab/plots.py" else ["At step 32, own code changed"])


def test_so_is_another_version_of_a_package_that_it_imports(rerun, monkeypatch):
    installed = metadata.version
    upgrade = {"psutil": "99", "pytest": "99"}
    manifest = rerun(
        lambda: monkeypatch.setattr(metadata, "version", lambda name: upgrade.get(name) or installed(name))
    )
    assert manifest.approximate == [f"At step 32, psutil changed from {installed('psutil')} to 99."]
    assert manifest.runtime["pathspec"] == installed("pathspec")


@pytest.mark.extra("mujoco")
def test_a_simulator_counts_only_where_it_is_used():
    import gymnasium.envs.mujoco.hopper_v5 as hopper

    assert "mujoco" in provenance.provenance(cls.__module__ for cls in hopper.HopperEnv.__mro__)
    assert "mujoco" not in provenance.provenance(
        ["gymnasium.envs.classic_control.cartpole", "gymnasium.core"]
    )


@pytest.mark.parametrize(
    ("recorded", "source"),
    [
        (None, None),
        ({"url": "file:///scratch/attempt-1/maze", "dir_info": {}}, "local files"),
        (
            {"url": "https://me:secret@example.org/maze", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "git+https://example.org/maze@abc",
        ),
    ],
)
def test_a_package_that_came_from_no_index_has_a_source(recorded, source, tmp_path, monkeypatch):
    (about := tmp_path / "maze-1.0.dist-info").mkdir()
    (about / "METADATA").write_text("Name: maze\nVersion: 1.0\n")
    if recorded:
        (about / "direct_url.json").write_text(json.dumps(recorded))
    monkeypatch.syspath_prepend(tmp_path)
    assert provenance.installed_version("maze source") == source
