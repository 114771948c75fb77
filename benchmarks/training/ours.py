"""Trains with rldeck as `rldeck train` does, which writes every metric to a file."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.training.profiler import PARTS, sampling_profile
from benchmarks.training.workloads import EVALUATE_EVERY, EVALUATION_EPISODES, Workload
from rlcore.planning.resolve import resolve
from rlcore.spec.plan import plans
from rlcore.training.folder import RunFolder
from rlcore.training.loop import Report


def spec_of(
    workload: Workload, more_params: dict[str, Any] | None = None, **overrides: Any
) -> dict[str, Any]:
    # The peers' DQN has no double Q-learning, which would cost one more pass through the network.
    params = workload.params | ({"double_q": False} if workload.algorithm == "dqn" else {})
    return {
        "algorithm": workload.algorithm,
        "env": workload.env,
        "params": params | (more_params or {}),
    } | overrides


def _reports(spec: dict[str, Any]) -> Iterator[Report]:
    with tempfile.TemporaryDirectory() as folder:
        yield from RunFolder(Path(folder), plans(resolve(spec, use_preset=False))[0]).train()


def rounds(workload: Workload, **overrides: Any) -> Iterator[int]:
    """Yields the steps taken so far, after each round."""
    spec = spec_of(workload, steps=10**9, evaluation={"episodes": 0}, snapshots={"minutes": 0}, **overrides)
    last = 0
    for report in _reports(spec):
        if report.step >= last + workload.steps:
            yield (last := report.step)


def profile(workload: Workload, **overrides: Any) -> Iterator[float]:
    """Yields the share of the time that each of `PARTS` takes, over some rounds after the first."""
    steps = rounds(workload, **overrides)
    next(steps)
    with sampling_profile() as seconds:
        next(steps), next(steps)
    yield from (seconds[part] / seconds.total() for part in PARTS)


def evaluations(workload: Workload, seed: int, **overrides: Any) -> Iterator[float]:
    evaluation = {"every": EVALUATE_EVERY, "episodes": EVALUATION_EPISODES}
    for report in _reports(
        spec_of(workload, steps=workload.steps, seeds=[seed], evaluation=evaluation, **overrides)
    ):
        yield from (point.value for point in report.points if point.name == "eval/return")
