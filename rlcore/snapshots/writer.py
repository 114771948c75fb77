"""Writes a snapshot so that it appears whole or not at all, with little memory whatever its size."""

import hashlib
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from rlcore.core import heartbeat
from rlcore.core.files import atomic_write
from rlcore.core.protocols import Array, State
from rlcore.snapshots import tree
from rlcore.snapshots.manifest import (
    FORMAT_VERSION,
    MANIFEST_NAME,
    Description,
    Manifest,
    Section,
    weights_sha256,
)

MEMBER_BYTES = 16 * 2**20


def write(path: Path, description: Description, sections: dict[str, State]) -> Manifest:
    """`sections["networks"]` holds the weights."""
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        return _fill(archive, description, sections)


def _fill(archive: zipfile.ZipFile, description: Description, sections: dict[str, State]) -> Manifest:
    members: dict[str, str] = {}
    written: dict[str, Section] = {}
    for name, state in sections.items():
        arrays: dict[str, Array] = {}
        section = written[name] = Section(tree=tree.split(state, "", arrays), arrays={})
        if name == "networks":
            weights = weights_sha256(arrays)
        for index, shard in enumerate(_shards(arrays)):
            member = f"{name}-{index}.safetensors" if index else f"{name}.safetensors"
            content = save(shard)
            archive.writestr(member, content)
            heartbeat.beat()
            members[member] = hashlib.sha256(content).hexdigest()
            for array in shard:
                section.arrays.setdefault(array, []).append(member)
    manifest = Manifest(
        **dict(description),
        format_version=FORMAT_VERSION,
        weights_sha256=weights,
        sections=written,
        members=members,
    )
    archive.writestr(MANIFEST_NAME, json.dumps(manifest.model_dump(), allow_nan=False))
    return manifest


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
