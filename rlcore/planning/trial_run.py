"""A few tiny updates with a user's own algorithm, encoder, optimizer or extension, before a run begins.

It brings mistakes out before anything is queued, and tells whether the gradient steps can be compiled.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from rlcore.algorithms import registry
from rlcore.algorithms.agent import Agent
from rlcore.algorithms.common.config import NetworkConfig, OffPolicyConfig
from rlcore.algorithms.extension.base import DATA_HOOKS
from rlcore.core import references
from rlcore.core.errors import SpecError, spec_error
from rlcore.core.protocols import Array
from rlcore.core.randomness import generator
from rlcore.data.normalizer import Normalizer
from rlcore.data.replay.uniform import Batch
from rlcore.envs import catalog
from rlcore.envs.flat_env import StepOptions
from rlcore.envs.spaces import ActionCodec
from rlcore.envs.vector.make import make_vec_env
from rlcore.envs.vector.protocol import VecEnv
from rlcore.snapshots import tree
from rlcore.spec.own_code import agent_code
from rlcore.spec.plan import Plan

# These make a run start sooner and repeat less, and leave the shapes of its batches alone.
SOONER = {
    "learning_starts": 16,
    "train_freq": 1,
    "gradient_steps": 1,
    "policy_delay": 1,
    "n_epochs": 1,
    "n_critic_updates": 1,
    "fit_steps": 1,
    "discriminator_steps": 1,
    "replay_ratio": 1,
    "cg_max_steps": 1,
}
SMALLER = {
    "n_envs": 2,
    "n_steps": 16,
    "sequence_length": 1,
    "batch_size": 8,
    "buffer_size": 256,
    "n_episodes": 2,
    "max_episode_length": 8,
    "meta_batch_size": 2,
}
MAX_ITERATIONS = 100
# Of those that update. A Python value that changes shows between the first and the last.
UPDATES = 2
MAX_REASON_LENGTH = 200


def needs_trial(plan: Plan) -> bool:
    """Nothing tells how to shorten an own algorithm that has none of our networks' hyperparameters."""
    spec = plan.spec
    is_known = isinstance(registry.config_of(spec), NetworkConfig) or not references.is_reference(
        spec.algorithm
    )
    return (is_known or bool(spec.extensions)) and any(map(references.is_reference, spec.agent_names))


def trial_run(plan: Plan, device: str = "cpu", trace: bool = False) -> str:
    """Raises `SpecError`. With `trace`, it returns why the steps cannot be compiled, if they cannot."""
    try:
        return _run(_shortened(plan, SOONER | SMALLER), device, trace)
    except SpecError:
        if not references.is_reference(plan.spec.algorithm):
            raise
    # An own algorithm may rightly count on the sizes that it was given.
    return _run(_shortened(plan, SOONER), device, trace)


def _shortened(plan: Plan, limits: dict[str, int]) -> Plan:
    config, params = registry.config_of(plan.spec), dict(plan.spec.params)
    if isinstance(config, NetworkConfig) or not references.is_reference(plan.spec.algorithm):
        params |= {name: min(params[name], limits[name]) for name in limits if type(params.get(name)) is int}
    params |= {"update_unit": "steps"} if isinstance(config, OffPolicyConfig) else {}
    return plan.model_copy(update={"spec": plan.spec.model_copy(update={"params": params})})


def _run(plan: Plan, device: str, trace: bool) -> str:
    traces, updates = [], 0
    with _training(plan, device) as (agent, envs):
        sampler = agent.sampler(envs, _StandInDataset(envs.observation, ActionCodec(agent.action_space).size))
        for _ in range(MAX_ITERATIONS):
            if agent.iterate(sampler) or not agent.steps:
                updates += 1
                traces += [_traces(agent)] if trace else []
            if updates == UPDATES:
                break
        agent.algorithm.policy().act(agent.normalizer.observations(envs.observation), None)
        if not agent.extensions:
            return _why_eager(traces)
        tree.split(agent.extensions.state_dict(), "extensions", {})
        for hook in agent.extensions.unused_hooks.intersection(DATA_HOOKS) if updates else ():
            raise spec_error("extensions", f"{plan.spec.algorithm} never has the sampler call their {hook}.")
        return (trace and agent.extensions.why_not_compiled()) or _why_eager(traces)


@contextmanager
def _training(plan: Plan, device: str) -> Iterator[tuple[Agent, VecEnv]]:
    spec, env = plan.spec, catalog.inspect(plan.spec)
    field, _ = agent_code(spec.model_dump())[-1]
    # Within a trial of the environment, nothing that a run would notice is changed for good.
    with (
        catalog.trial_env(spec.training_env, "cannot be made"),
        references.reporting_errors(field, "A trial update failed"),
    ):
        agent = Agent(plan, env.observation_space, env.action_space, device)
        seeds = [generator(plan.seed, "trial", index) for index in range(agent.config.n_envs)]
        limit = getattr(agent.config, "max_episode_length", None)
        options = StepOptions(limit, info_keys=agent.info_keys, dtype=agent.observation_dtype)
        with closing(make_vec_env(spec.training_env, seeds, options, resumable=True)) as envs:
            yield agent, envs


class _StandInDataset:
    """The real one is not at hand where a spec is validated. It repeats the first observations."""

    def __init__(self, observation: Array, action_size: int) -> None:
        self.observation, self._action_size = observation, action_size

    def sample(
        self, size: int, normalizer: Normalizer, rng: np.random.Generator, gamma: float = 1.0
    ) -> Batch:
        observation = normalizer.observations(
            self.observation[rng.integers(len(self.observation), size=size)]
        )
        zeros = np.zeros((size, self._action_size), np.float32)
        return Batch(observation, zeros, zeros[:, 0], observation, zeros[:, 0] + gamma)


def _traces(agent: Agent) -> Any:
    """For each step that has been taken. Or else the error, which is no mistake."""
    try:
        return {index: step.describe_trace() for index, step in enumerate(agent.steps) if step.count}
    except Exception as error:
        return error


def _why_eager(traces: list[Any]) -> str:
    for error in [trace for trace in traces if isinstance(trace, Exception)]:
        places = [
            line.strip() for line in references.user_traceback(error).splitlines() if _is_own_place(line)
        ]
        place = f" at {places[-1]}" if places else ""
        return f"it cannot be traced{place}: {_cause(error)}"[:MAX_REASON_LENGTH]
    if traces and any(traces[0][index] != traces[-1][index] for index in traces[0]):
        return "a loss uses a value from Python or NumPy that changes, which compiling would freeze"
    return ""


def _cause(error: Exception) -> str:
    # Torch's words for this, the usual cause, are those of its symbolic shapes.
    if type(error).__name__ == "GuardOnDataDependentSymNode":
        return "Python code depends on a tensor's values there"
    return str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")


def _is_own_place(line: str) -> bool:
    return line.lstrip().startswith('File "') and "-packages" not in line and "/lib/python" not in line
