"""A dataset's transitions in memory, sampled as a replay buffer's are."""

import hashlib
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from rlcore.core.errors import spec_error
from rlcore.data.datasets.episodes import EpisodeData, flat_actions, flat_observations
from rlcore.data.normalizer import Normalizer
from rlcore.data.replay.observations import ObservationStorage
from rlcore.data.replay.uniform import Batch
from rlcore.envs.catalog import EnvProperties
from rlcore.envs.space_json import EnvSpaces

CHUNK_ROWS = 1024


class OfflineDataset:
    def __init__(self, paths: Sequence[Path], env: EnvProperties) -> None:
        episodes, digest = deque(_read(paths, env)), hashlib.sha256()
        self._observations = ObservationStorage(
            env.observation_space, sum(len(episode.rewards) + 1 for episode in episodes)
        )
        filled, pieces = 0, []
        # Each is dropped once it is copied, so that the dataset is never in memory twice.
        while episodes:
            episode = episodes.popleft()
            observations = flat_observations(env.observation_space, episode.observations)
            self._observations.write(slice(filled, filled + len(observations)), observations)
            piece = (
                np.arange(filled, filled + len(observations) - 1),
                flat_actions(env.action_space, episode.actions),
                episode.rewards.astype(np.float32),
                (episode.terminations == 0).astype(np.float32),
            )
            for array in (observations, *piece):
                digest.update(array.tobytes())
            pieces.append(piece)
            filled += len(observations)
        self._row, self._action, self._reward, self._not_terminated = map(
            np.concatenate, zip(*pieces, strict=True)
        )
        self.digest = digest.hexdigest()
        """The SHA-256 of all that training reads from the dataset."""

    def __len__(self) -> int:
        return len(self._row)

    def sample(
        self, size: int, normalizer: Normalizer, rng: np.random.Generator, gamma: float = 1.0
    ) -> Batch:
        indices = rng.integers(len(self), size=size)
        observation, next_observation = (
            normalizer.observations(self._observations.read(self._row[indices] + later)) for later in (0, 1)
        )
        return Batch(
            observation,
            self._action[indices],
            self._reward[indices],
            next_observation,
            gamma * self._not_terminated[indices],
        )

    def fit_normalizer(self, normalizer: Normalizer) -> None:
        if normalizer.observation_moments:
            for start in range(0, len(self), CHUNK_ROWS):
                normalizer.update_observations(self._observations.read(self._row[start : start + CHUNK_ROWS]))


def _read(paths: Sequence[Path], env: EnvProperties) -> Iterator[EpisodeData]:
    # Only now, so that other runs do not carry HDF5.
    from rlcore.data.datasets.minari_files import DatasetFile

    for path in paths:
        with DatasetFile(path) as file:
            if reason := EnvSpaces.of(file).mismatch(EnvSpaces.of(env), "It", env.id):
                raise spec_error("dataset", reason)
            yield from (episode._replace(infos=None) for episode in file.episodes())
