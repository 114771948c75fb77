"""Breaks a cluster at random while it trains, then checks each run against an uninterrupted reference run."""

import argparse
import contextlib
import random
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import psutil

from benchmarks.measuring import describe_machine
from tests.rig.backends import Cluster
from tests.rig.processes import Process, wait_for
from tests.rig.proxy import Fault, FaultyProxy
from tests.rig.stack import Stack

FAULTS = ("trainer", "worker", "scheduler", "web", "redis", "postgres", "freeze")
NETWORK_FAULTS = ("cut upload", "lost reply", "lost write reply", "damaged request")
WORKERS, SLOTS = 3, 2
SECONDS_BETWEEN_FAULTS = 4
# Held-v0's pace while its file exists.
STEPS_PER_SECOND = 33
LONGEST_OUTAGE, LONGEST_FREEZE = 4, 25
PATIENCE_SECONDS = 1800
PARAMS = {
    "ppo": {"n_steps": 32, "n_epochs": 2, "net_arch": [16], "normalize_observations": True},
    "dqn": {"train_freq": 8, "buffer_size": 500, "net_arch": [16]},
}


class Report(NamedTuple):
    faults: Counter[str]
    attempts: int
    problems: list[str]


class FaultInjector:
    """Outages overlap: each is repaired at its own time, whatever has been broken since."""

    def __init__(self, stack: Stack, seed: int, proxy: FaultyProxy | None) -> None:
        self.done: Counter[str] = Counter()
        self._stack, self._rng = stack, random.Random(seed)
        self._repairs: dict[object, tuple[float, Callable[[], object]]] = {}
        self._kinds = FAULTS + NETWORK_FAULTS if proxy else FAULTS
        self._armed: list[str] = []
        """The network fault that the next suitable request will meet."""
        if proxy:
            proxy.choose_fault = self._network_fault

    def inject(self, count: int) -> None:
        plan = [self._kinds[index % len(self._kinds)] for index in range(count)]
        self._rng.shuffle(plan)
        for fault in plan:
            self._pass_time(self._rng.uniform(0, 2 * SECONDS_BETWEEN_FAULTS))
            # A generator for each, so that waiting for a victim does not shift the later draws.
            rng = random.Random(self._rng.random())
            if fault in NETWORK_FAULTS:
                self._armed.append(fault)
                self._repair_until(lambda: not self._armed, f"a victim of {fault}")
            else:
                self._repair_until(partial(self._try_fault, fault, rng), f"a victim of {fault}")
            self.done[fault] += 1
            print(f"Fault {self.done.total()} of {count}: {fault}", file=sys.stderr, flush=True)
        self._repair_until(lambda: not self._repairs, "the last outage to end")

    def _network_fault(self, call: str, size: int) -> Fault | None:
        victims: dict[str, tuple[bool, Fault]] = {
            "cut upload": (call == "upload_piece" and size > 0, "cut"),
            "lost reply": (call not in ("write", "report_usage"), "lose reply"),
            "lost write reply": (call == "write", "lose reply"),
            "damaged request": (call in ("write", "upload_piece") and size > 0, "damage request"),
        }
        for name, (is_victim, fault) in victims.items():
            with contextlib.suppress(ValueError):
                if is_victim:
                    self._armed.remove(name)
                    return fault
        return None

    def _pass_time(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        self._repair_until(lambda: time.monotonic() >= until, "the next fault")

    def _repair_until(self, condition: Callable[[], bool], what: str) -> None:
        def repair_and_check() -> bool:
            for victim in [victim for victim, (due, _) in self._repairs.items() if due <= time.monotonic()]:
                self._repairs.pop(victim)[1]()
            return condition()

        wait_for(repair_and_check, what, PATIENCE_SECONDS)

    def _try_fault(self, fault: str, rng: random.Random) -> bool:
        stack, backend = self._stack, self._stack.backend
        assert isinstance(backend, Cluster)
        if fault == "trainer":
            trainers = [trainer for worker in stack.workers.values() for trainer in worker.trainers()]
            with contextlib.suppress(IndexError, psutil.NoSuchProcess):
                rng.choice(trainers).kill()
                return True
            return False
        services = {
            "scheduler": stack.scheduler,
            "web": stack.web,
            "redis": backend.redis,
            "postgres": backend.postgres,
        }
        victim = services.get(fault) or rng.choice(list(stack.workers.values()))
        if victim in self._repairs:
            return False
        repair: Callable[[], object] = victim.start
        if fault == "freeze":
            victim.popen.send_signal(signal.SIGSTOP)
            repair = partial(victim.popen.send_signal, signal.SIGCONT)
        elif fault == "postgres":
            # A background job inherits SIGQUIT as ignored, so a server that has only just started misses it.
            wait_for(partial(_has_quit, victim), "PostgreSQL to quit")
        else:
            victim.end()
        outage = rng.uniform(0, LONGEST_FREEZE if fault == "freeze" else LONGEST_OUTAGE)
        self._repairs[victim] = time.monotonic() + outage, repair
        return True


def _has_quit(process: Process) -> bool:
    process.popen.send_signal(signal.SIGQUIT)
    return not process.running


def _spec(seed: int, steps: int, hold: str) -> dict[str, Any]:
    algorithm = ("ppo", "dqn")[seed % 2]
    return {
        "algorithm": algorithm,
        "env": "Held-v0",
        "env_args": {"hold": hold},
        "steps": steps,
        "seeds": [seed],
        "params": PARAMS[algorithm],
        "evaluation": {"every": steps // 2, "episodes": 1},
        "snapshots": {"every": 100, "keep": 5},
        "execution": "eager",
    }


def _problems(stack: Stack, run_id: str, reference_id: str) -> list[str]:
    api = stack.api
    api.wait(run_id, seconds=PATIENCE_SECONDS)
    outcome, reference = api.outcome(run_id), api.outcome(reference_id)
    kinds = [event["kind"] for event in api.get(f"/runs/{run_id}/events", limit=1000)["items"]]
    with contextlib.suppress(TimeoutError):
        wait_for(
            lambda: len(stack.backend.stored(run_id)) == len(api.snapshots(run_id)), "stray files to go", 30
        )
    checks = {
        "its weights differ from the reference run's": outcome.weights == reference.weights,
        "its curves differ from the reference run's": outcome.curves == reference.curves,
        "it did not end exactly once": kinds.count("succeeded") == 1 and kinds[-1] == "succeeded",
        "it is approximate": api.run(run_id)["resume"] != "approximate",
        "its files do not match its snapshots": len(stack.backend.stored(run_id))
        == len(api.snapshots(run_id)),
    }
    return [f"Run {run_id}: {problem}." for problem, passed in checks.items() if not passed]


def run(runs: int, faults: int, seed: int, http: bool = False) -> Report:
    with (
        contextlib.closing(Stack(cluster=True)) as stack,
        contextlib.closing(FaultyProxy(stack.url)) as proxy,
    ):
        hold = stack.folder / "hold"
        span = faults * SECONDS_BETWEEN_FAULTS * STEPS_PER_SECOND
        # Most runs begin and end among the faults. The first outlast them, so every fault has a victim.
        lasting = [3 * span] * (2 if http else 1)
        budgets = lasting + [span * min(WORKERS * SLOTS, runs) // runs] * (runs - len(lasting))
        specs = [_spec(seed, steps, str(hold)) for seed, steps in enumerate(budgets)]
        for number in range(WORKERS):
            if http:
                stack.start_http_worker(f"worker-{number}", SLOTS, url=proxy.url)
            else:
                stack.start_worker(f"worker-{number}", SLOTS)
        if http:
            stack.start_worker("celery", 1)
        references = [stack.api.submit(spec | {"snapshots": {}}) for spec in specs]
        for reference in references:
            stack.api.wait(reference, seconds=PATIENCE_SECONDS)

        hold.write_text("0")
        run_ids = [stack.api.submit(spec) for spec in specs]
        injector = FaultInjector(stack, seed, proxy if http else None)
        injector.inject(faults)
        wait_for(stack.healthy, "the server")
        hold.unlink()
        problems = [
            problem for pair in zip(run_ids, references, strict=True) for problem in _problems(stack, *pair)
        ]
        if problems:
            print(stack.logs(), file=sys.stderr)
        return Report(injector.done, sum(stack.api.run(run_id)["attempt"] for run_id in run_ids), problems)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"runs": 30, "faults": 100, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--http", action="store_true", help="Use HTTP workers, and break their requests too.")
    options, started = parser.parse_args(), time.monotonic()
    report = run(options.runs, options.faults, options.seed, options.http)
    print(describe_machine())
    print(f"{report.faults.total()} faults in {time.monotonic() - started:.0f} s: {dict(report.faults)}")
    print(f"{options.runs} runs took {report.attempts} attempts.")
    print("\n".join(report.problems) or "Each ended once, with the reference run's weights and curves.")
    return int(bool(report.problems))


if __name__ == "__main__":
    sys.exit(main())
