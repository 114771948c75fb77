"""Speed on the GPU, against Stable-Baselines3 and against one core."""

import tempfile
from typing import Any

from benchmarks.training.runner import throughputs
from benchmarks.training.workloads import GPU_LIBRARIES, STEADY_STATE, Workload
from rlcore.planning.needs import MIN_WEIGHTS_FOR_GPU

WIDTHS = ("64", "256", "512")
# Short, to fit the visit. `make bench-cuda` takes its time.
ROUNDS, SHORTENED = 3, 4


def _speeds(workload: Workload, libraries: dict[str, dict[str, Any]]) -> str:
    with tempfile.TemporaryDirectory() as cache:
        speeds = throughputs(workload._replace(steps=workload.steps // SHORTENED), libraries, cache, ROUNDS)
    return "; ".join(f"{library} {speed:,.0f}" for library, speed in speeds.items()) + " steps/s."


def against_stable_baselines3(workload: str) -> str:
    return _speeds(STEADY_STATE[workload], GPU_LIBRARIES)


def cpu_against_gpu(width: str) -> str:
    """`device: auto` should change to the GPU where that becomes the faster."""
    workload, size = STEADY_STATE["dqn-cartpole"], int(width)
    workload = workload._replace(params=workload.params | {"net_arch": [size, size]})
    devices = {device: {"resources": {"device": device}} for device in ("cpu", "cuda")}
    speeds = _speeds(workload, devices)
    return f"DQN with about {size**2:,} weights, where auto changes at {MIN_WEIGHTS_FOR_GPU:,}: {speeds}"
