"""What is tried on a GPU, be it real or simulated. It needs no pytest, which a GPU's host may lack."""

from unittest import mock

import torch
from gymnasium.spaces import Discrete

import tests.envs  # noqa: F401
from rlcore.algorithms import registry
from rlcore.data.replay.uniform import ReplayBuffer
from rlcore.optim.gradient_step import GradientStep
from rlcore.snapshots.reader import SnapshotFile
from rlcore.training.loop import Training
from tests.training import assert_resumes_exactly_here, plan_for, tiny_spec, train

ORDINARY = {"encoder": "tests.own_parts:Ordinary"}
PENDULUM, ARROWS = {"env": "Pendulum-v1"}, {"env": "rldeck/Arrows-v0"}
FEATURES = {
    "ppo-rnd": ("ppo", {"extensions": ["rnd"]}),
    "ppo-icm": ("ppo", {"extensions": ["icm"]}),
    "dqn-rnd": ("dqn", {"extensions": ["rnd"]}),
    "sac-icm": ("sac", {"extensions": ["icm"]}),
    "dqn-own-extensions": (
        "dqn",
        {
            "extensions": ["tests.own_parts:Jitter", "tests.own_parts:Reconstruct"],
            "params": {"encoder": "tests.own_parts:Plain"},
        },
    ),
    "dqn-own-encoder": ("dqn", {"params": ORDINARY}),
    "sac-own-encoder": ("sac", {"params": ORDINARY}),
    "ppo-own-encoder": ("ppo", {"params": {"encoder": "tests.own_parts:Plain"}}),
    "ppo-own-optimizer": ("ppo", {"params": {"optimizer": "torch.optim:RAdam"}}),
    "ppo-gsde": ("ppo", PENDULUM | {"params": {"use_sde": True, "normalize_observations": True}}),
    "ppo-masks": ("ppo", {"env": "Taxi-v4", "env_args": {}}),
    "ppo-pixels": ("ppo", ARROWS | {"params": {"encoder": "impala_cnn", "n_epochs": 1}}),
    "dqn-pixels": ("dqn", ARROWS | {"frame_stack": 2, "params": {"train_freq": 8}}),
    "dqn-hindsight": (
        "dqn",
        {"env": "rldeck/BitFlipping-v0", "params": {"replay": "hindsight", "n_steps": 1}},
    ),
    "td3-parameter-noise": ("td3", {"params": {"noise_type": "parameter"}}),
    "sac-prioritized": ("sac", {"params": {"replay": "prioritized", "normalize_observations": True}}),
}
CASES = {algorithm.name: (algorithm.name, {}) for algorithm in registry.algorithms()} | FEATURES


def spec_of(case, execution, device="cuda"):
    name, rest = CASES[case]
    takes_discrete = Discrete in registry.find_algorithm(name).spaces.actions
    if "env" not in rest:
        rest = rest | {"env": "Drifting-v0", "env_args": {"actions": "discrete" if takes_discrete else "box"}}
    evaluation = {"every": 0, "episodes": 2}
    steps = 448 if "n_episodes" in tiny_spec(name, **rest)["params"] or name in ("cem", "cma-es") else 128
    return tiny_spec(
        name, steps=steps, execution=execution, evaluation=evaluation, resources={"device": device}, **rest
    )


def check_case(case, folder):
    """It trains and resumes exactly, eagerly and as a graph, and its snapshot goes on on a CPU."""
    eager = assert_resumes_exactly_here(spec_of(case, "eager"), folder / "eager")
    step, halfway = next(iter(eager.snapshots.items()))
    assert SnapshotFile(halfway).manifest.runtime["device"] == "cuda"
    if not registry.find_algorithm(CASES[case][0]).Config.eager_only:
        graph = assert_resumes_exactly_here(spec_of(case, "compiled"), folder / "graph")
        assert SnapshotFile(graph.snapshots[step]).manifest.runtime["execution"] == "compiled"
        # A graph launches the very kernels of the eager step.
        assert graph.weights == eager.weights, "The graph computes something other than the eager step."
    on_cpu = train(spec_of(case, "eager", "cpu"), folder / "cpu", halfway)
    assert f"At step {step:,}, device changed from cuda to cpu." in on_cpu.approximate


def check_that_updates_never_wait(algorithm):
    """Only on a real GPU."""

    def forbidding_waits(owner, name):
        function = getattr(owner, name)

        def call(*arguments, **named):
            torch.cuda.set_sync_debug_mode("error")
            try:
                return function(*arguments, **named)
            finally:
                torch.cuda.set_sync_debug_mode("default")

        return mock.patch.object(owner, name, call)

    spec = spec_of(algorithm, "compiled")
    with Training(plan_for(spec)) as training:
        reports = training.run()
        # Capturing the graph does wait.
        next(report for report in reports if report.step >= spec["steps"] // 2)
        with forbidding_waits(GradientStep, "__call__"), forbidding_waits(ReplayBuffer, "sample"):
            assert [report.step for report in reports][-1] == spec["steps"]
