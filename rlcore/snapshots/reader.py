"""Reads a snapshot, trusting nothing in it."""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import zstandard
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load

from rlcore.core import heartbeat
from rlcore.core.errors import SnapshotError
from rlcore.core.protocols import Array, State
from rlcore.snapshots import tree
from rlcore.snapshots.manifest import (
    COMPRESSED_SECTIONS,
    FORMAT_VERSION,
    MANIFEST_NAME,
    Manifest,
    weights_sha256,
)

MAX_MEMBER_BYTES = 256 * 2**20
MAX_MANIFEST_BYTES = 32 * 2**20
# Zip itself compresses none of ours; this leaves room for one that was unpacked and zipped again.
MAX_EXPANSION = 100

_FORMAT_FAULTS = (zipfile.BadZipFile, zlib.error, zstandard.ZstdError, SafetensorError, EOFError, OSError)
_CONTENT_FAULTS = (LookupError, ValueError, TypeError, RuntimeError)


class SnapshotFile:
    """Every method raises `SnapshotError`, naming the file, if it meets damage."""

    def __init__(self, path: Path, name: str | None = None) -> None:
        self._path, self._name = path, name or str(path)
        with self._open() as archive:
            self._check_sizes(archive)
            self.manifest = self._read_manifest(archive)
        if max(self.manifest.unpacked_sizes.values(), default=0) > MAX_MEMBER_BYTES:
            raise self._damaged(f"a part unpacks to over the limit of {MAX_MEMBER_BYTES // 2**20} MiB")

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
        for member in dict.fromkeys(member for members in homes.values() for member in members):
            for name, piece in load(self._unpacked(archive, member, section)).items():
                if name not in arrays:
                    arrays[name] = piece.copy() if len(homes[name]) > 1 else piece
                    continue
                # Grown in place, so that a large array is never in memory twice.
                start = len(arrays[name])
                arrays[name].resize((start + len(piece), *arrays[name].shape[1:]), refcheck=False)
                arrays[name][start:] = piece
        return arrays

    def _unpacked(self, archive: zipfile.ZipFile, member: str, section: str) -> bytes:
        content, sizes = self._member(archive, member), self.manifest.unpacked_sizes
        if member not in sizes:
            return content
        if section not in COMPRESSED_SECTIONS or zstandard.frame_content_size(content) != sizes[member]:
            raise self._damaged(f"{member} does not unpack as its manifest says")
        if sum(sizes.values()) > psutil.virtual_memory().total:
            raise SnapshotError(f"{self._name} unpacks to more than this machine's memory.")
        return zstandard.decompress(content)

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
