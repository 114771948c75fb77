"""Placement on described inventories, so that no GPU is needed."""

from collections import Counter
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlcore.core.gpu_shares import torch_bytes
from rlcore.planning.needs import Needs, needs
from rlcore.planning.resolve import resolve
from tests.training import tiny_spec
from webapp.scheduler.machines import Load, Machine, PlacedJob, RunRequest
from webapp.scheduler.placement import decide
from webapp.workers.inventory import Gpu, GpuUsage, Inventory, Usage
from webapp.workers.time_limits import seconds_to_resume

GB = 2**30
_ids = count()


def machine(name="m", slots=4, gpus=0, placed_jobs=(), foreign=0, draining=False, **inventory):
    cards = [Gpu(uuid=f"{name}-{index}", name="A100", memory=40 * GB) for index in range(gpus)]
    stock = {
        "cpus": slots,
        "memory": 64 * GB,
        "algorithms": ["ppo"],
        "envs": ["Pole"],
        "gpus": cards,
    } | inventory
    usage = Usage(gpus={f"{name}-0": GpuUsage(foreign_memory=foreign)})
    return Machine(name, name, slots, Inventory(**stock), usage, draining, list(placed_jobs))


def job(name=None, owner=1, priority=0, runtime=(), **wanted):
    plain = Needs("ppo", "Pole", cpus=1, memory=GB, gpu="no", gpu_share=0.25, compiler=False)
    return RunRequest(
        name or f"job-{next(_ids)}", owner, priority, plain._replace(**wanted), tuple(dict(runtime).items())
    )


def why(one, *machines):
    return decide([one], list(machines)).reasons[one.id]


@pytest.mark.parametrize(
    ("wanted", "reason"),
    [
        ({"env": "Hopper"}, "the environment Hopper"),
        ({"algorithm": "mine"}, "the algorithm mine"),
        ({"gpu": "required"}, "a GPU"),
        ({"cpus": 5}, "5 CPUs"),
        ({"memory": 65 * GB}, "65.0 GB of memory"),
        ({"compiler": True}, "a C++ compiler"),
    ],
)
def test_a_run_that_no_worker_can_run_says_so_and_blocks_nothing(wanted, reason):
    decisions = decide([job("odd", priority=9, **wanted), job("plain")], [machine(slots=4)])
    assert (decisions.reasons, list(decisions.starts)) == (
        {"odd": f"No online worker has {reason}."},
        ["plain"],
    )


def test_other_reasons_to_wait():
    assert why(job()).startswith("No worker is online.")
    assert why(job(), machine(draining=True)) == "Every worker that could run it is draining."
    assert why(job(), machine(slots=1, placed_jobs=[PlacedJob(job())])) == "Waiting for a free slot."
    assert why(job(cpus=4), machine(placed_jobs=[PlacedJob(job())])) == "Waiting for 4 free CPUs."
    assert (
        why(job(memory=64 * GB), machine(placed_jobs=[PlacedJob(job())]))
        == "Waiting for 64.0 GB of free memory."
    )


def test_shares_fill_one_gpu_before_the_next():
    jobs = [job(gpu="required", gpu_share=0.1) for _ in range(10)]
    decisions = decide(
        [*jobs, job("whole", gpu="required", gpu_share=1), job("late", gpu="required")],
        [machine(slots=16, gpus=2)],
    )
    assert Counter(gpu for _, gpu in decisions.starts.values()) == {"m-0": 10, "m-1": 1}
    assert decisions.reasons == {"late": "Waiting for 25% of a GPU."}


def test_memory_that_other_programs_hold_is_respected():
    assert (
        len(decide([job(gpu="required") for _ in range(4)], [machine(gpus=1, foreign=20 * GB)]).starts) == 2
    )
    assert len(decide([job(gpu="required") for _ in range(4)], [machine(gpus=1, foreign=GB)]).starts) == 4
    assert "other programs hold" in why(job(gpu="required", gpu_share=1), machine(gpus=1, foreign=20 * GB))


def test_auto_keeps_small_networks_on_the_cpu_and_gives_large_ones_a_gpu_if_there_is_one():
    small, large = (
        needs(resolve(tiny_spec(params={"net_arch": widths}))).gpu for widths in ([64, 64], [512, 512])
    )
    jobs = [job("small", gpu=small), job("large", gpu=large)]
    assert decide(jobs, [machine("gpu", gpus=1), machine("cpu")]).starts == {
        "small": ("cpu", ""),
        "large": ("gpu", "gpu-0"),
    }
    assert decide(jobs, [machine("cpu")]).starts["large"] == ("cpu", "")


def test_a_resumed_run_waits_for_a_worker_like_its_last_if_one_is_online():
    resumed = job(runtime={"device": "cpu", "instructions": "AVX2"})
    other = machine("other", runtime={"instructions": "AVX512"})
    busy = machine("alike", 1, placed_jobs=[PlacedJob(job())], runtime={"instructions": "AVX2"})
    assert why(resumed, other, busy).endswith("Only a worker like its last can resume it exactly.")
    assert decide([resumed], [other]).starts == {resumed.id: ("other", "")}


def test_an_uploaded_runtime_may_lack_any_key():
    assert len(decide([job(runtime={"torch": "1"})], [machine()]).starts) == 1


def test_priority_comes_first_then_users_take_turns():
    jobs = [
        *(job(f"a{n}", owner=1) for n in range(4)),
        *(job(f"b{n}", owner=2) for n in range(4)),
        job("urgent", 1, 1),
    ]
    assert list(decide(jobs, [machine(slots=6, placed_jobs=[PlacedJob(job(owner=1))])]).starts) == [
        "urgent",
        "b0",
        "b1",
        "a0",
        "b2",
    ]


def test_small_runs_cannot_overtake_a_large_one_for_ever():
    assert decide([job(cpus=4), job()], [machine(placed_jobs=[PlacedJob(job())])]).starts == {}


def test_preemption_stops_the_fewest_lowest_and_newest():
    placed_jobs = [
        PlacedJob(job("old")),
        PlacedJob(job("new")),
        PlacedJob(job("middling", priority=1)),
        PlacedJob(job("equal", priority=2)),
    ]
    decisions = decide([job(priority=2), job()], [machine(placed_jobs=placed_jobs)])
    assert (decisions.preempted, decisions.starts) == (["new"], {})
    assert decide([job(priority=2)], [machine(placed_jobs=placed_jobs)]).preempted == [], (
        "one is already stopping"
    )


def test_preemption_for_a_gpu_spares_runs_on_the_cpu():
    placed_jobs = [
        PlacedJob(job("on-gpu", priority=1, gpu="required", gpu_share=1), "m-0"),
        PlacedJob(job("on-cpu")),
    ]
    assert decide(
        [job(priority=2, gpu="required")], [machine(gpus=1, placed_jobs=placed_jobs)]
    ).preempted == ["on-gpu"]


def test_nothing_is_preempted_in_vain():
    placed_jobs = [PlacedJob(job()), PlacedJob(job(priority=5))]
    assert decide([job(priority=1, cpus=4)], [machine(placed_jobs=placed_jobs)]).preempted == []


any_job = st.builds(
    job,
    owner=st.integers(1, 3),
    priority=st.integers(0, 2),
    cpus=st.integers(1, 4),
    gpu=st.sampled_from(["no", "preferred", "required"]),
    gpu_share=st.sampled_from([0.25, 0.5, 1]),
)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(any_job, max_size=6), min_size=1, max_size=5))
def test_however_runs_arrive_no_machine_is_overfilled_and_all_get_their_turn(arrivals):
    waiting, placed_jobs = [], {"a": [], "b": []}
    for round_number in range(100):
        waiting += arrivals[round_number] if round_number < len(arrivals) else []
        decisions = decide(
            waiting, [machine("a", 4, 2, placed_jobs["a"]), machine("b", 2, 0, placed_jobs["b"])]
        )
        assert decisions.starts.keys() | decisions.reasons.keys() == {one.id for one in waiting}
        for one in [one for one in waiting if one.id in decisions.starts]:
            machine_id, gpu = decisions.starts[one.id]
            placed_jobs[machine_id].append(PlacedJob(one, gpu))
            waiting.remove(one)
        for (name, on_machine), cpus in zip(placed_jobs.items(), (4, 2), strict=True):
            load = Load(on_machine)
            assert load.cpus <= cpus
            assert all(sum(shares) <= 1 for gpu, shares in load.gpu_shares.items() if gpu)
            waiting += [placed.job for placed in on_machine if placed.stopping]
            placed_jobs[name] = [placed for placed in on_machine if not placed.stopping][round_number % 2 :]
    assert not waiting


@pytest.mark.parametrize(
    ("seconds_left", "snapshot_gb", "starts"),
    [(31, 0, True), (29, 0, False), (400, 4, True), (300, 4, False), (1801, 100, True), (1799, 100, False)],
)
def test_a_worker_near_its_time_limit_takes_only_what_it_can_usefully_start(
    seconds_left, snapshot_gb, starts
):
    ending = machine(time_limit=3600)
    ending.usage.seconds_left = seconds_left
    decisions = decide([job("a")._replace(seconds_to_resume=seconds_to_resume(snapshot_gb * GB))], [ending])
    too_near = {"a": "Every worker that could run it is too near its time limit."}
    assert (bool(decisions.starts), decisions.reasons) == (starts, {} if starts else too_near)


def test_runs_wait_for_disk_space_and_say_how_much():
    full, small, large = machine("full"), job("small"), job("large")._replace(disk=GB)
    full.usage.free_disk = 0
    assert (
        why(small, full)
        == "The disk is full on every worker that could run it. It starts once 64 MB are free."
    )
    assert decide([small], [full, machine("other")]).starts == {"small": ("other", "")}
    decisions = decide([large, small], [machine()], free_storage=GB // 2)
    assert (decisions.reasons, list(decisions.starts)) == (
        {"large": "The disk for snapshots is full. It starts once 1,024 MB are free."},
        ["small"],
    )


@pytest.mark.parametrize(
    ("memory", "share", "count"), [(16, 0.25, 4), (5, 0.1, 5), (80, 0.1, 10), (2, 0.25, 2)]
)
def test_the_runs_on_a_gpu_fit_it_with_their_contexts(memory, share, count):
    host = machine(slots=20, gpus=1)
    host.inventory.gpus[0].memory = memory * GB
    assert len(decide([job(gpu="required", gpu_share=share) for _ in range(20)], [host]).starts) == count
    assert torch_bytes(share, memory * GB) >= 255 * 2**20
    assert count * (torch_bytes(share, memory * GB) + 700 * 2**20) <= 0.95 * memory * GB
