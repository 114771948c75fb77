"""Drops the replay buffer from a snapshot, and keeps all else."""

import zipfile
from pathlib import Path
from typing import Any

from rlcore.core.files import atomic_write
from rlcore.snapshots.manifest import REPLAY, Manifest
from rlcore.snapshots.writer import write_manifest

MIN_REPLAY_BYTES = 100 * 10**6
# One may turn out damaged.
KEPT_FOR_RESUMING = 2


def will_be_thinned(manifest: Manifest) -> bool:
    """Once it is no longer among the newest."""
    is_large = REPLAY in manifest.sections and manifest.replay_bytes > MIN_REPLAY_BYTES
    return is_large and manifest.plan.spec.snapshots.replay == "newest"


def write_thinned(source: Path, manifest: Manifest, target: Path) -> None:
    """`target` may be `source`."""
    dropped = {member for members in manifest.sections[REPLAY].arrays.values() for member in members}
    kept: dict[str, dict[str, Any]] = {
        "sections": {name: section for name, section in manifest.sections.items() if name != REPLAY},
        "members": {name: digest for name, digest in manifest.members.items() if name not in dropped},
        "unpacked_sizes": {
            name: size for name, size in manifest.unpacked_sizes.items() if name not in dropped
        },
    }
    with zipfile.ZipFile(source) as whole, atomic_write(target) as file, zipfile.ZipFile(file, "w") as thin:
        for member in kept["members"]:
            thin.writestr(member, whole.read(member))
        write_manifest(thin, manifest.model_copy(update=kept))
