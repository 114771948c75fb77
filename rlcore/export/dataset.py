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
from rlcore.core import heartbeat
from rlcore.core.errors import DatasetError
from rlcore.core.fields import validate
from rlcore.core.files import file_sha256
from rlcore.core.protocols import Array
from rlcore.core.randomness import generator
from rlcore.core.references import trust_snapshot
from rlcore.data.datasets import minari_files
from rlcore.data.datasets.episodes import EpisodeData, invalid_reason
from rlcore.data.datasets.record_options import RecordOptions
from rlcore.envs import catalog
from rlcore.envs.spaces import ActionCodec, flatten_observation
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec.experiment import ExperimentSpec


def play_episode(
    agent: Agent, env: catalog.Env, rng: np.random.Generator, noise: float, max_length: int | None
) -> EpisodeData:
    """One episode. Noise is measured with actions scaled from -1 to 1."""
    policy, codec, seed = agent.algorithm.policy(), ActionCodec(agent.action_space), int(rng.integers(2**31))
    # Copies, since an environment may reuse its buffers.
    observations, actions, outcomes, memory = [copy.deepcopy(env.reset(seed=seed)[0])], [], [], None
    while True:
        heartbeat.beat()
        normalized = agent.normalizer.observations(
            flatten_observation(agent.observation_space, observations[-1])[None]
        )
        chosen, memory, _ = policy.act(normalized, memory)
        actions.append(codec.decode(_with_noise(np.array(chosen, np.float32).ravel(), codec, noise, rng)))
        observation, reward, terminated, truncated, _ = env.step(copy.deepcopy(actions[-1]))
        observations.append(copy.deepcopy(observation))
        outcomes.append((float(reward), bool(terminated), bool(truncated) or len(actions) == max_length))
        if any(outcomes[-1][1:]):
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


def _with_noise(action: Array, codec: ActionCodec, noise: float, rng: np.random.Generator) -> Array:
    if noise:
        action[: codec.continuous] += rng.normal(0, noise, codec.continuous)
        for column, choices in enumerate(codec.choices, codec.continuous):
            action[column] = rng.integers(choices) if rng.random() < noise else action[column]
    return action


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
    with trust_snapshot(trust_code, *spec.names), closing(catalog.env_factory(spec)()) as env:
        agent = load_agent(snapshot)

        def next_episode() -> EpisodeData:
            episode = play_episode(agent, env, rng, options.noise, spec.evaluation.max_length)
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
        spec.wrappers or spec.frame_stack or spec.atari_preprocessing or catalog.inspect(spec).tasks.training
    )
    if wrapped or not (registered and isinstance(registered.entry_point, str)):
        return {}
    with closing(catalog.env_factory(spec)()) as env:
        return {"env_spec": env.spec.to_json()} if env.spec else {}
