"""Minari's datasets, as its folder or a zip of that. Reading one makes no environment, and runs nothing."""

import tempfile
import uuid
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from types import MappingProxyType
from typing import Any, Self

import h5py
import minari
import numpy as np
from gymnasium import Space
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from rlcore.core import disk, heartbeat
from rlcore.core.errors import DatasetError
from rlcore.core.files import atomic_write
from rlcore.data.datasets.episodes import EpisodeData, invalid_reason
from rlcore.envs.space_json import EnvSpaces, from_json

MAX_UNPACKED_BYTES = 64 * 2**30
MAX_MEMBERS = 10**6
MAX_METADATA_BYTES = 64 * 2**20
TAGS = ("policy_sha256", "evaluation", "user", "actor")
METADATA, HDF5 = PurePosixPath("data/metadata.json"), "main_data.hdf5"


class DatasetFile:
    """A context manager. It raises `DatasetError`, naming the file, if it meets damage."""

    def __init__(self, path: Path, name: str | None = None, max_bytes: int = MAX_UNPACKED_BYTES) -> None:
        self._path, self._name, self._max_bytes = path, name or str(path), max_bytes

    def __enter__(self) -> Self:
        with ExitStack() as cleanup, self._reporting_errors():
            if self._path.is_dir():
                self._open(self._data_folder())
            else:
                self._open(self._unpacked(Path(cleanup.enter_context(tempfile.TemporaryDirectory()))))
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def _data_folder(self) -> Path:
        if (self._path / METADATA.name).exists() and not (self._path / METADATA).exists():
            return self._path
        return self._single_dataset([found.parent for found in self._path.rglob(str(METADATA))])

    def _unpacked(self, folder: Path) -> Path:
        with zipfile.ZipFile(self._path) as archive:
            members = archive.infolist()
            if len(members) > MAX_MEMBERS or sum(member.file_size for member in members) > self._max_bytes:
                raise self._too_large()
            archive.extractall(folder)
        # Of a zip of what is inside `data`, too.
        bare = [folder] if (folder / METADATA.name).exists() else []
        return self._single_dataset([found.parent for found in folder.rglob(str(METADATA))] or bare)

    def _single_dataset(self, folders: list[Path]) -> Path:
        if not folders:
            raise DatasetError(f"{self._name} is no Minari dataset: it has no {METADATA}.")
        if len(folders) > 1:
            raise DatasetError(f"{self._name} holds {len(folders)} datasets. Give one at a time.")
        return folders[0]

    def _open(self, data: Path) -> None:
        if (data / METADATA.name).stat().st_size > MAX_METADATA_BYTES:
            raise self._too_large()
        try:
            self.metadata: dict[str, Any] = MinariStorage.read_raw_metadata(data)
        except ValueError as error:
            raise DatasetError(f"The {METADATA} of {self._name} is not valid JSON: {error}.") from None
        if not isinstance(self.metadata.get("total_episodes"), int):
            raise DatasetError(f"The {METADATA} of {self._name} gives no whole number as total_episodes.")
        # Minari would otherwise make the environment that the file names, which can import any module.
        if missing := [key for key in ("observation_space", "action_space") if not self.metadata.get(key)]:
            raise DatasetError(
                f"{self._name} states no {missing[0]} in its {METADATA}. Both spaces are needed."
            )
        if self.metadata["data_format"] == "hdf5":
            self._check_self_contained(data / HDF5)
        self._storage = MinariStorage.read(data)
        self.observation_space, self.action_space = map(from_json, EnvSpaces.of(self._storage))

    def _check_self_contained(self, path: Path) -> None:
        """HDF5 can point into any file of the machine, and declare arrays far larger than it stores."""
        declared = 0

        def leaves_the_file(name: str, link: Any) -> bool | None:
            nonlocal declared
            if not isinstance(link, h5py.HardLink):
                return True
            if isinstance(item := file[name], h5py.Dataset):
                declared += item.nbytes
                return bool(item.external or item.is_virtual) or None
            return None

        with h5py.File(path, "r") as file:
            if file.visititems_links(leaves_the_file):
                raise DatasetError(f"{self._name} links to data elsewhere, which is not followed.")
        if declared > self._max_bytes:
            raise self._too_large()

    def episodes(self) -> Iterator[EpisodeData]:
        with self._reporting_errors():
            numbers = range(self._storage.total_episodes)
            if not numbers:
                raise DatasetError(f"{self._name} holds no episode.")
            described = self._storage.get_episode_metadata(numbers)
            for found, about in zip(self._storage.get_episodes(numbers), described, strict=True):
                heartbeat.beat()
                episode = EpisodeData(
                    **{name: found[name] for name in EpisodeData._fields[:5]},
                    seed=about.get("seed"),
                    tags={name: about[name] for name in TAGS if name in about},
                    infos=found["infos"] or None,
                )
                if reason := invalid_reason(episode, self.observation_space, self.action_space):
                    raise DatasetError(f"Episode {found['id']} of {self._name} is refused: {reason}.")
                yield episode

    def _too_large(self) -> DatasetError:
        return DatasetError(
            f"{self._name} is over a limit: {self._max_bytes / 2**30:.3g} GiB unpacked, "
            f"{MAX_MEMBERS:,} files or {MAX_METADATA_BYTES // 2**20} MiB of metadata."
        )

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except DatasetError:
            raise
        except zipfile.BadZipFile as error:
            raise DatasetError(
                f"{self._name} is damaged, or no zip of a Minari dataset's folder: {error}."
            ) from error
        # Minari checks by assert, and h5py, Arrow and Pillow each have errors of their own.
        except Exception as error:
            if not self._path.exists():
                raise DatasetError(f"The dataset {self._name} is missing.") from None
            if disk.is_full(error):
                raise
            cause = f"{type(error).__name__}: {str(error)[:300]}".strip(": ")
            raise DatasetError(f"{self._name} cannot be read as a Minari dataset ({cause}).") from error


def write(
    target: Path,
    name: str,
    observation_space: Space[Any],
    action_space: Space[Any],
    episodes: Iterable[EpisodeData],
    metadata: Mapping[str, Any] = MappingProxyType({}),
) -> None:
    """A zip that `minari.load_dataset(f"{name}-v0")` opens, once unpacked where Minari keeps its datasets.

    `metadata` is read after the last episode.
    """
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, f"{name}-v0", "data")
        data.mkdir(parents=True)
        # JPEG would change the pixels.
        storage = MinariStorage.new(data, observation_space, action_space, jpeg_encoding=False)
        tags = []

        def buffers() -> Iterator[EpisodeBuffer]:
            for given in episodes:
                tags.append(given.tags)
                episode = given._replace(infos=_storable(given.infos))
                yield EpisodeBuffer(
                    **{key: value for key, value in episode._asdict().items() if key != "tags"}
                )

        storage.update_episodes(buffers())
        storage.update_episode_metadata(tags)
        # A file's hash then tells one that is sent twice from another with the same episodes.
        unique = {
            "dataset_id": data.parent.name,
            "minari_version": minari.__version__,
            "uuid": str(uuid.uuid4()),
        }
        storage.update_metadata({**metadata, **unique})
        with (
            atomic_write(target) as file,
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            for path in sorted(data.iterdir()):
                archive.write(path, path.relative_to(folder))


def _storable(infos: Any) -> Any:
    """Arrow gives texts as NumPy's own, and nested infos as an array of mappings. HDF5 takes neither."""
    if isinstance(infos, dict):
        return {key: _storable(value) for key, value in infos.items()}
    if isinstance(infos, np.ndarray) and infos.size and isinstance(first := infos.flat[0], dict):
        return {key: _storable(np.array([info[key] for info in infos.flat])) for key in first}
    return infos.tolist() if isinstance(infos, np.ndarray) and infos.dtype.kind == "U" else infos
