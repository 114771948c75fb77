"""Environments in worker processes."""

from multiprocessing.context import SpawnProcess

import pytest

from rlcore.planning.resolve import resolve
from rlcore.planning.warnings import launch_warnings
from rlcore.snapshots.reader import SnapshotFile
from tests.training import tiny_spec, train

pytestmark = pytest.mark.usefixtures("trusted")


def spec_with(processes, env="CartPole-v1"):
    params = {"n_envs": 5, "subprocess_envs": bool(processes)}
    evaluation, snapshots = {"episodes": 3, "every": 80}, {"every": 80}
    resources = {"cpus": processes or 1}
    return tiny_spec(env=env, params=params, resources=resources, evaluation=evaluation, snapshots=snapshots)


def test_a_process_for_each_cpu_serves_training_and_evaluation_and_changes_nothing(tmp_path, monkeypatch):
    started, start = [], SpawnProcess.start
    monkeypatch.setattr(SpawnProcess, "start", lambda process: started.append(process) or start(process))
    in_processes = train(spec_with(2), tmp_path)
    assert [process.is_alive() for process in started] == [False, False]
    assert len(in_processes.series("eval/return")) == 2
    assert in_processes[:2] == train(spec_with(0), tmp_path)[:2]


@pytest.mark.slow
def test_nor_does_their_number_matter_to_one_that_draws_from_the_global_generators(tmp_path):
    one, three = (
        train(spec_with(count, "tests.batched_envs:DrawsFromGlobals"), tmp_path) for count in (1, 3)
    )
    assert one[:2] == three[:2]
    assert len(set(one.series("episode/return"))) == len(one.series("episode/return"))
    resumed = train(
        SnapshotFile(three.snapshots[80]).manifest.plan, tmp_path / "resumed", three.snapshots[80]
    )
    assert (resumed.weights, resumed.approximate) == (one.weights, [])


def test_the_launch_warns_that_one_process_gains_nothing():
    assert launch_warnings(resolve(spec_with(2))) == []
    assert "raise resources.cpus" in launch_warnings(resolve(spec_with(1)))[0]
