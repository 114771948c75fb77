"""Reads a snapshot, trusting nothing in it."""

import hashlib
import json
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load

from rlcore.core import heartbeat
from rlcore.core.errors import SnapshotError
from rlcore.core.protocols import Array, State
from rlcore.snapshots import tree
from rlcore.snapshots.manifest import FORMAT_VERSION, MANIFEST_NAME, Manifest, weights_sha256

MAX_MEMBER_BYTES = 256 * 2**20
MAX_MANIFEST_BYTES = 32 * 2**20
# Ours are stored uncompressed; this leaves room for one that was unpacked and zipped again.
MAX_EXPANSION = 100

_FORMAT_FAULTS = (zipfile.BadZipFile, zlib.error, SafetensorError, EOFError, OSError)
_CONTENT_FAULTS = (LookupError, ValueError, TypeError, RuntimeError)


class SnapshotFile:
    """Every method raises `SnapshotError`, naming the file, if it meets damage."""

    def __init__(self, path: Path, name: str | None = None) -> None:
        self._path, self._name = path, name or str(path)
        with self._open() as archive:
            self._check_sizes(archive)
            self.manifest = self._read_manifest(archive)

    @property
    def policy_only(self) -> bool:
        """Such a file can act, but cannot be resumed."""
        return "algorithm" not in self.manifest.sections

    def verify(self) -> None:
        with self._open() as archive:
            for member in self.manifest.members:
                self._member(archive, member)
            if weights_sha256(self._arrays(archive, "networks")) != self.manifest.weights_sha256:
                raise self._damaged("its weights do not match their hash")

    def section(self, name: str) -> State:
        with self._open() as archive:
            state: State = tree.join(
                self.manifest.sections[name].tree, self._arrays(archive, name).__getitem__
            )
        return state

    def _arrays(self, archive: zipfile.ZipFile, section: str) -> dict[str, Array]:
        homes = self.manifest.sections[section].arrays
        arrays: dict[str, Array] = {}
        # Grown in place, so that a large array is never in memory twice.
        joined: dict[str, bytearray] = defaultdict(bytearray)
        for member in dict.fromkeys(member for members in homes.values() for member in members):
            for name, piece in load(self._member(archive, member)).items():
                arrays[name] = piece
                if len(homes[name]) > 1:
                    joined[name] += piece.data
        for name, content in joined.items():
            arrays[name] = np.frombuffer(content, arrays[name].dtype).reshape(-1, *arrays[name].shape[1:])
        return arrays

    def _member(self, archive: zipfile.ZipFile, member: str) -> bytes:
        content = _read(archive, member)
        heartbeat.beat()
        if hashlib.sha256(content).hexdigest() != self.manifest.members[member]:
            raise self._damaged(f"{member} does not match its hash")
        return content

    def _check_sizes(self, archive: zipfile.ZipFile) -> None:
        unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > max(MAX_EXPANSION * self._path.stat().st_size, MAX_MANIFEST_BYTES):
            raise self._damaged(f"it unpacks to over {MAX_EXPANSION} times its size")
        for member in archive.infolist():
            limit = MAX_MANIFEST_BYTES if member.filename == MANIFEST_NAME else MAX_MEMBER_BYTES
            if member.file_size > limit:
                raise self._damaged(f"{member.filename} is over the limit of {limit // 2**20} MiB")

    def _read_manifest(self, archive: zipfile.ZipFile) -> Manifest:
        if MANIFEST_NAME not in archive.namelist():
            raise SnapshotError(
                f"{self._name} is not an rldeck snapshot: it has no {MANIFEST_NAME} at its top level."
            )
        data = json.loads(_read(archive, MANIFEST_NAME))
        if (version := data["format_version"]) > FORMAT_VERSION:
            raise SnapshotError(
                f"{self._name} has snapshot format {version}, and this rldeck reads up to {FORMAT_VERSION}. "
                "Upgrade rldeck."
            )
        try:
            return Manifest.model_validate(data)
        except ValidationError as error:
            field = ".".join(map(str, error.errors()[0]["loc"]))
            raise self._damaged(f"its manifest has no valid {field}") from None

    @contextmanager
    def _open(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self._path) as archive:
                yield archive
        except FileNotFoundError:
            raise SnapshotError(f"{self._name} is missing.") from None
        except KeyError as error:
            raise self._damaged(f"a part is missing ({error.args[0]})") from error
        except (*_FORMAT_FAULTS, *_CONTENT_FAULTS) as error:
            reason = "it is cut short, or no zip file" if "not a zip file" in str(error) else str(error)
            raise self._damaged(reason) from error

    def _damaged(self, reason: str) -> SnapshotError:
        return SnapshotError(f"{self._name} is damaged: {reason}.")


def _read(archive: zipfile.ZipFile, member: str) -> bytes:
    # With a size, so that a member that understates its own is never unpacked further.
    with archive.open(member) as file:
        return file.read(archive.getinfo(member).file_size + 1)
