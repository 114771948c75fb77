"""Writes a snapshot so that it appears whole or not at all, with little memory whatever its size."""

import hashlib
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import zstandard
from safetensors.numpy import save

from rlcore.core import heartbeat
from rlcore.core.files import atomic_write
from rlcore.core.protocols import Array, State
from rlcore.snapshots import tree
from rlcore.snapshots.manifest import (
    COMPRESSED_SECTIONS,
    FORMAT_VERSION,
    MANIFEST_NAME,
    REPLAY,
    Description,
    Manifest,
    Section,
    weights_sha256,
)

MEMBER_BYTES = 16 * 2**20
# A smaller section stays as it is, so that any reader of safetensors can open it.
COMPRESS_FROM_BYTES = 16 * 2**20


class Contents:
    """A snapshot's sections as JSON and arrays in the host's memory. The arrays are not copies."""

    def __init__(self, description: Description, sections: dict[str, State]) -> None:
        """`sections["networks"]` holds the weights."""
        self.description = description
        self.arrays: dict[str, dict[str, Array]] = {name: {} for name in sections}
        self.trees = {name: tree.split(state, "", self.arrays[name]) for name, state in sections.items()}
        self.sizes = {name: sum(array.nbytes for array in self.arrays[name].values()) for name in sections}


def write(path: Path, description: Description, sections: dict[str, State]) -> Manifest:
    return write_contents(path, Contents(description, sections))


def write_contents(path: Path, contents: Contents) -> Manifest:
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        manifest = _fill(archive, contents)
        write_manifest(archive, manifest)
    return manifest


def write_manifest(archive: zipfile.ZipFile, manifest: Manifest) -> None:
    archive.writestr(MANIFEST_NAME, json.dumps(manifest.model_dump(), allow_nan=False))


def _fill(archive: zipfile.ZipFile, contents: Contents) -> Manifest:
    members: dict[str, str] = {}
    unpacked_sizes: dict[str, int] = {}
    written: dict[str, Section] = {}
    compressor = zstandard.ZstdCompressor(level=1)
    for name, arrays in contents.arrays.items():
        section = written[name] = Section(tree=contents.trees[name], arrays={})
        compressed = name in COMPRESSED_SECTIONS and contents.sizes[name] >= COMPRESS_FROM_BYTES
        for index, shard in enumerate(_shards(arrays)):
            member = f"{name}-{index}.safetensors" if index else f"{name}.safetensors"
            content = save(shard)
            if compressed:
                member += ".zst"
                unpacked_sizes[member], content = len(content), compressor.compress(content)
            archive.writestr(member, content)
            heartbeat.beat()
            members[member] = hashlib.sha256(content).hexdigest()
            for array in shard:
                section.arrays.setdefault(array, []).append(member)
    return Manifest(
        **dict(contents.description),
        # A policy's file needs nothing that is newer, so an older actor can still read it.
        format_version=FORMAT_VERSION if "algorithm" in written else 1,
        weights_sha256=weights_sha256(contents.arrays["networks"]),
        sections=written,
        members=members,
        unpacked_sizes=unpacked_sizes,
        replay_bytes=contents.sizes.get(REPLAY, 0),
    )


def _shards(arrays: dict[str, Array]) -> Iterator[dict[str, Array]]:
    """Groups of about `MEMBER_BYTES`. A larger array is cut along its first axis."""
    shard: dict[str, Array] = {}
    size = 0
    for name, array in arrays.items():
        count = min(-(-array.nbytes // MEMBER_BYTES), len(array)) if array.nbytes > MEMBER_BYTES else 1
        for piece in np.array_split(array, count) if count > 1 else [array]:
            if shard and (name in shard or size + piece.nbytes > MEMBER_BYTES):
                yield shard
                shard, size = {}, 0
            shard[name] = np.asarray(piece, order="C")
            size += piece.nbytes
    if shard:
        yield shard
