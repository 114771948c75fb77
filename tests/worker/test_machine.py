import signal

import pytest

from tests.training import tiny_spec
from webapp.workers.inventory import Gpu
from worker import devices, usage_sampler
from worker.fork_client import trainer_environment
from worker.trainer_monitor import ResumePoint, Sinks, TrainerMonitor


@pytest.mark.parametrize(
    ("visible_devices", "kept"),
    [(None, "abc"), ("", ""), ("2, 0", "ac"), ("GPU-b", "b"), ("-1", ""), ("NoDevFiles", "")],
)
def test_a_worker_offers_only_the_gpus_that_it_was_given(visible_devices, kept):
    detected = [Gpu(uuid=f"GPU-{letter}123", name=letter, memory=1) for letter in "abc"]
    assert "".join(gpu.name for gpu in devices.visible(detected, visible_devices)) == kept


def test_a_containers_limits_bound_what_is_announced(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "CGROUP", tmp_path)
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    (tmp_path / "memory.max").write_text("1048576\n")
    assert (devices.cpus(), devices.memory()) == (1, 2**20)
    (tmp_path / "memory.max").write_text("max\n")
    assert devices.memory() > 2**20


def test_trainers_get_allowed_variables_and_what_the_operator_adds():
    allowed = {"PATH", "SIM_KEY", "OPENBLAS_CORETYPE", "MKL_CBWR"}
    given = dict.fromkeys([*allowed, "RLDECK_DATABASE_URL", "AWS_SECRET_ACCESS_KEY"], "x")
    assert given.keys() & trainer_environment(given, ["SIM_*"]).keys() == allowed


def test_a_kill_is_put_down_to_memory_only_if_the_kernel_counted_one(tmp_path, monkeypatch):
    counter = tmp_path / "memory.events"
    monkeypatch.setattr(usage_sampler, "OOM_COUNTERS", [counter])
    counter.write_text("oom 4\noom_kill 2\n")
    monitor = TrainerMonitor(None, "", None, ResumePoint(0, {}, False), Sinks(None, None, None))
    result = monitor._result_of_exit(-signal.SIGKILL)
    assert (result.outcome, result.message) == ("fault", "The trainer was killed (SIGKILL).")
    counter.write_text("oom 5\noom_kill 3\n")
    assert "ran out of memory" in monitor._result_of_exit(-signal.SIGKILL).message


@pytest.mark.cuda
def test_runs_share_a_gpu_and_one_that_outgrows_its_share_is_told(stack, api):
    (worker,) = stack.online("main")
    assert worker["inventory"]["gpus"]
    spec = tiny_spec(resources={"device": "cuda", "gpu_share": 0.5})
    first, second = api.submit(spec), api.submit(spec)
    assert api.outcome(first) == api.outcome(second)
    assert api.run(first)["runtime"]["device"] == "cuda"
    greedy = api.submit(
        tiny_spec(params={"net_arch": [8192] * 4}, resources={"device": "cuda", "gpu_share": 0.001})
    )
    assert "outgrew its share" in api.wait(greedy, "failed")["error"]
