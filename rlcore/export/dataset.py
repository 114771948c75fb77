"""Records a trained policy's episodes as a Minari dataset."""

import copy
import re
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.vector.utils import concatenate, create_empty_array

from rlcore.algorithms.agent import Agent, load_agent
from rlcore.core import global_rng, heartbeat
from rlcore.core.errors import DatasetError
from rlcore.core.fields import validate
from rlcore.core.files import file_sha256
from rlcore.core.randomness import generator
from rlcore.core.references import trust_snapshot
from rlcore.data.datasets import minari_files
from rlcore.data.datasets.episodes import EpisodeData, invalid_reason
from rlcore.data.datasets.record_options import RecordOptions
from rlcore.envs import catalog
from rlcore.envs.flat_env import FlatEnv, StepOptions
from rlcore.envs.layers import Env
from rlcore.envs.spaces import ActionCodec
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec.experiment import ExperimentSpec


def acting_env(agent: Agent, made: Env, spec: ExperimentSpec, max_length: int | None) -> FlatEnv:
    """The environment, ready for the policy of `spec`, with its wrappers' statistics frozen."""
    options = StepOptions(max_length, masked=bool(agent.mask_size), own_returns=spec.returns == "own")
    # Each episode is given its seed.
    env = FlatEnv(lambda: made, np.random.default_rng(0), options)
    if options.own_returns:
        env.load_statistics(agent.wrapper_statistics, frozen=True)
    return env


def play_episode(agent: Agent, env: FlatEnv, rng: np.random.Generator, noise: float) -> EpisodeData:
    """One episode, with the environment's own rewards. Noise is measured with actions scaled from -1 to 1."""
    policy, codec, seed = agent.algorithm.policy(), ActionCodec(agent.action_space), int(rng.integers(2**31))
    env.reset(seed)
    # Copies, since an environment may reuse its buffers.
    observations, actions, outcomes, memory = [copy.deepcopy(env.raw_observation)], [], [], None
    while True:
        heartbeat.beat()
        chosen, memory, _ = policy.act(agent.normalizer.observations(env.observation[None]), memory)
        action = np.array(chosen, np.float32).ravel()
        if noise:
            action[: codec.continuous] += rng.normal(0, noise, codec.continuous)
            for column, legal in enumerate(env.legal_choices(), codec.continuous):
                action[column] = legal[rng.integers(len(legal))] if rng.random() < noise else action[column]
        actions.append(codec.decode(action))
        reward, terminated, truncated = env.advance(action)
        observations.append(copy.deepcopy(env.raw_observation))
        outcomes.append((env.own_reward, bool(terminated), bool(truncated)))
        if terminated or truncated:
            break
        if hasattr(policy, "feedback"):
            memory = policy.feedback(memory, *np.array([[reward], [0]], np.float32))
    episode = EpisodeData(
        _stacked(agent.observation_space, observations),
        _stacked(agent.action_space, actions),
        *(np.array(column) for column in zip(*outcomes, strict=True)),  # type: ignore[arg-type]
    )
    if reason := invalid_reason(episode, agent.observation_space, agent.action_space):
        raise DatasetError(f"The environment gave an episode that cannot be kept: {reason}.")
    return episode._replace(seed=seed)


def _stacked(space: Space[Any], values: list[Any]) -> Any:
    buffer: Any = create_empty_array(space, len(values))
    return concatenate(space, values, buffer)


def record(
    path: str | PathLike[str],
    out: str | PathLike[str],
    *,
    episodes: int = 10,
    seed: int = 0,
    noise: float = 0.0,
    trust_code: bool = False,
) -> list[float]:
    """Records a snapshot's policy into `out`, a zipped Minari dataset, and gives the episodes' returns."""
    options = validate(RecordOptions, {"episodes": episodes, "noise": noise})
    snapshot, returns = SnapshotFile(Path(path)), []
    spec, rng = snapshot.manifest.plan.spec, generator(seed, "recording", snapshot.manifest.step)
    tags = {"policy_sha256": file_sha256(Path(path)), "evaluation": not options.noise}
    with (
        trust_snapshot(trust_code, *spec.policy_names, *spec.env_names),
        global_rng.isolated(seed % 2**32),
        closing(catalog.env_factory(spec.acting_env)()) as made,
    ):
        agent = load_agent(snapshot)
        env = acting_env(agent, made, spec, spec.evaluation.max_length)

        def next_episode() -> EpisodeData:
            episode = play_episode(agent, env, rng, options.noise)
            returns.append(float(episode.rewards.sum()))
            return episode._replace(tags=tags)

        minari_files.write(
            Path(out),
            re.sub(r"[^\w-]", "-", Path(out).stem),
            agent.observation_space,
            agent.action_space,
            (next_episode() for _ in range(options.episodes)),
            {"algorithm_name": f"{spec.algorithm} on {spec.env}, step {snapshot.manifest.step:,}"}
            | _env_spec(spec),
        )
    return returns


def _env_spec(spec: ExperimentSpec) -> dict[str, str]:
    """For Minari's `recover_environment`, where Gymnasium alone makes the same environment."""
    registered = catalog.env_specs().get(spec.env)
    wrapped = (
        spec.vector_env
        or spec.wrappers
        or spec.frame_stack
        or spec.atari_preprocessing
        or catalog.inspect(spec).tasks.training
    )
    if wrapped or not (registered and isinstance(registered.entry_point, str)):
        return {}
    with closing(catalog.env_factory(spec.acting_env)()) as env:
        return {"env_spec": env.spec.to_json()} if env.spec else {}
