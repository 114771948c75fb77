"""Benchmarks of workers: scheduling at scale, a lost worker, concurrent runs, HTTP, and a 2 GB snapshot."""

import argparse
import hashlib
import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from statistics import median
from typing import Any

import psutil

from benchmarks import simulated_workers
from benchmarks.measuring import describe_machine, memory_growth, seconds
from tests.rig.processes import wait_for
from tests.rig.stack import Stack, WorkerProcess
from webapp.core import boot
from worker import devices

CARTPOLE = {"algorithm": "ppo", "env": "CartPole-v1", "steps": 50_000, "execution": "eager"}


def scale(stack: Stack) -> None:
    stack.scheduler.end()
    stack.api.submit(CARTPOLE)
    variations = [
        {"priority": index % 3, "resources": {"device": ("cpu", "cuda")[index % 2]}} for index in range(10)
    ]
    specs = [CARTPOLE | overrides | {"seeds": list(range(1000))} for overrides in variations]
    times = [seconds(partial(stack.api.submit_seeds, spec)) for spec in specs]
    print(f"Submitting 1,000 runs: median {median(times):.2f} s, slowest {max(times):.2f} s of 10")

    # These workers are only database rows, and send no heartbeats.
    os.environ.update(stack.environment("scheduler"), RLDECK_LOST_SECONDS="3600")
    boot.setup()
    from webapp.runs.models import Run
    from webapp.scheduler.scheduler import Scheduler
    from webapp.workers.inventory import Gpu, Inventory
    from webapp.workers.models import Worker

    for index in range(200):
        gpus = [Gpu(uuid=f"GPU-{index}-{card}", name="A100", memory=2**35) for card in range(index % 3)]
        inventory = Inventory(cpus=4, memory=2**36, gpus=gpus, algorithms=["ppo"], envs=["CartPole-v1"])
        Worker.objects.create(name=f"worker-{index}", slots=4, inventory=inventory.model_dump())
    scheduler, running = Scheduler(), Run.objects.filter(state="running")
    first = seconds(scheduler.run_pass)
    print(
        f"A first pass over 10,001 queued runs and 200 idle workers: {first:.2f} s, placing {running.count()}"
    )
    times = []
    for _ in range(5):
        running.update(claimed=True)
        Run.objects.filter(pk__in=list(running.values_list("pk", flat=True)[:20])).update(state="succeeded")
        times.append(seconds(scheduler.run_pass))
    print(f"A later pass, with 20 slots freed: median {median(times):.2f} s, slowest {max(times):.2f} s of 5")


def recovery(stack: Stack) -> None:
    api, killed = stack.api, stack.start_worker("killed", 1)
    run_id = api.submit(CARTPOLE | {"steps": 10**7, "snapshots": {"every": 10_000}})
    api.wait(run_id, "running", step=30_000)
    stack.start_worker("spare", 1)
    killed.end()
    elapsed = seconds(lambda: wait_for(lambda: api.run(run_id)["resume"], "the resume"))
    print(f"From SIGKILL of a worker to its run training on another: {elapsed:.1f} s")


def side_by_side(stack: Stack) -> None:
    cores = devices.cpus()
    stack.start_worker("all-cores", cores)

    def slowest_throughput(count: int) -> float:
        run_ids = stack.api.submit_seeds(CARTPOLE | {"seeds": list(range(count))})
        # Not through the API, whose polling would take a core's time.
        wait_for(stack.workers["all-cores"].trainers, "trainers")
        psutil.wait_procs(stack.workers["all-cores"].trainers())
        throughputs = []
        for run_id in run_ids:
            stack.api.wait(run_id)
            curve = stack.api.get(f"/runs/{run_id}/metrics", name="train/entropy")
            throughputs.append(
                (curve["steps"][-1] - curve["steps"][0]) / (curve["times"][-1] - curve["times"][0])
            )
        return float(min(throughputs))

    alone, together = map(
        median, zip(*((slowest_throughput(1), slowest_throughput(cores)) for _ in range(5)), strict=True)
    )
    print(f"{cores} runs on {cores} cores: the slowest keeps {together / alone:.0%} of {alone:,.0f} steps/s")


@contextmanager
def report_memory(title: str, processes: dict[str, psutil.Process]) -> Iterator[None]:
    started = time.monotonic()
    with memory_growth(processes) as growth:
        yield
    grown = ", ".join(f"{name} +{size:.0f} MB" for name, size in growth.items())
    print(f"{title} in {time.monotonic() - started:.0f} s: {grown}")


def http_fleet(stack: Stack, count: int = 200) -> None:
    load = simulated_workers.measure(stack, count)
    used = ", ".join(f"{name} {cores:.2f}" for name, cores in load.cores.items())
    print(f"{count} HTTP workers with a run each use these cores: {used}")
    print(f"  {load.attempts} attempts; {load.points_stored:,} of {load.points_sent:,} points stored")
    print(f"  Longest gap between heartbeats: {load.longest_heartbeat_gap:.1f} s")
    print(f"  A small API request meanwhile: {load.page_seconds:.2f} s")


def small_http_fleet(stack: Stack) -> None:
    http_fleet(stack, 40)


def large_snapshot_over_http(stack: Stack) -> None:
    large_snapshot(stack, stack.start_http_worker("large", 1))


def large_snapshot(stack: Stack, worker: WorkerProcess | None = None) -> None:
    api, worker = stack.api, worker or stack.start_worker("large", 1)
    params = {"buffer_size": 8192, "learning_starts": 0, "train_freq": 4, "batch_size": 1, "net_arch": [2]}
    spec: dict[str, Any] = {
        "algorithm": "dqn",
        "env": "Wide-v0",
        "steps": 10**7,
        "execution": "eager",
        "params": params,
    }
    run_id = api.submit(spec)
    api.wait(run_id, "running", step=8300)
    web = {"web": psutil.Process(stack.web.popen.pid)}
    both = web | {"worker": psutil.Process(worker.popen.pid)}
    with report_memory("Saved", both | {"trainer": worker.trainers()[0]}):
        api.post(f"/runs/{run_id}/pause")
        api.wait(run_id, "paused")
    (snapshot,), path, digest = api.snapshots(run_id), stack.folder / "large.zip", hashlib.sha256()
    with (
        report_memory(f"Downloaded {snapshot['size'] / 1e9:.2f} GB in two ranges", web),
        path.open("wb") as file,
    ):
        for byte_range in (f"0-{10**9 - 1}", f"{10**9}-"):
            address = f"/snapshots/{snapshot['id']}/download"
            with api.http.stream("GET", address, headers={"Range": f"bytes={byte_range}"}) as reply:
                for chunk in reply.iter_bytes():
                    file.write(chunk)
                    digest.update(chunk)
    assert digest.hexdigest() == snapshot["sha256"]
    with report_memory("Uploaded", web), path.open("rb") as sent:
        api.http.post("/snapshots", files={"file": sent}).raise_for_status()
    with report_memory("Resumed", both):
        api.post(f"/runs/{run_id}/resume")
        assert api.wait(run_id, "running", step=snapshot["step"] + 1)["resume"] == "exact"


_ALL: list[Callable[[Stack], None]] = [
    scale,
    recovery,
    side_by_side,
    http_fleet,
    small_http_fleet,
    large_snapshot,
    large_snapshot_over_http,
]
BENCHMARKS = {benchmark.__name__: benchmark for benchmark in _ALL}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cluster", action="store_true", help="Cluster setup: PostgreSQL and SeaweedFS.")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    options = parser.parse_args()
    print(f"Measured on {describe_machine()}.\n")
    # `scale` goes last, since it sets this process up as a scheduler.
    for name in sorted(options.only, key="scale".__eq__):
        with closing(Stack(options.cluster, variables={})) as stack:
            BENCHMARKS[name](stack)


if __name__ == "__main__":
    main()
