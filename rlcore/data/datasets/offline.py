"""A dataset's transitions in memory, in the form that replay gives its own."""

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

ROWS_AT_ONCE = 1024


class OfflineDataset:
    def __init__(self, paths: Sequence[Path], env: EnvProperties) -> None:
        episodes, digest = deque(_read(paths, env)), hashlib.sha256()
        self._observations = ObservationStorage(
            env.observation_space, sum(len(own.rewards) + 1 for own in episodes)
        )
        filled, pieces = 0, []
        # Each is dropped once it is copied, so that the dataset is never in memory twice.
        while episodes:
            episode = episodes.popleft()
            seen = flat_observations(env.observation_space, episode.observations)
            self._observations.write(slice(filled, filled + len(seen)), seen)
            piece = (
                np.arange(filled, filled + len(seen) - 1),
                flat_actions(env.action_space, episode.actions),
                episode.rewards.astype(np.float32),
                (episode.terminations == 0).astype(np.float32),
            )
            for array in (seen, *piece):
                digest.update(array.tobytes())
            pieces.append(piece)
            filled += len(seen)
        self._row, self._action, self._reward, self._bootstraps = map(
            np.concatenate, zip(*pieces, strict=True)
        )
        self.digest = digest.hexdigest()
        """Of all that training can see of them."""

    def __len__(self) -> int:
        return len(self._row)

    def sample(
        self, size: int, normalizer: Normalizer, rng: np.random.Generator, gamma: float = 1.0
    ) -> Batch:
        drawn = rng.integers(len(self), size=size)
        observation, reached = (
            normalizer.observations(self._observations.read(self._row[drawn] + later)) for later in (0, 1)
        )
        return Batch(
            observation, self._action[drawn], self._reward[drawn], reached, gamma * self._bootstraps[drawn]
        )

    def show_to(self, normalizer: Normalizer) -> None:
        if normalizer.observation_moments:
            for start in range(0, len(self), ROWS_AT_ONCE):
                normalizer.see(self._observations.read(self._row[start : start + ROWS_AT_ONCE]))


def _read(paths: Sequence[Path], env: EnvProperties) -> Iterator[EpisodeData]:
    # Only now, so that other runs do not carry HDF5.
    from rlcore.data.datasets.minari_files import DatasetFile

    for path in paths:
        with DatasetFile(path) as file:
            if reason := EnvSpaces.of(file).mismatch(EnvSpaces.of(env), "It", env.id):
                raise spec_error("dataset", reason)
            yield from (episode._replace(infos=None) for episode in file.episodes())
