"""What `manifest.json` holds."""

import hashlib
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, Field, NonNegativeInt, StringConstraints

from rlcore.core.fields import MAX_COUNT, NO_NUL
from rlcore.core.protocols import Array
from rlcore.spec.experiment import Label
from rlcore.spec.plan import Plan

FORMAT_VERSION = 2
MANIFEST_NAME = "manifest.json"
REPLAY = "replay"
# The sections that may be compressed. Only a trainer ever unpacks them.
COMPRESSED_SECTIONS = ("algorithm", REPLAY)
IMPORTED_FROM = "imported_from"
"""The key of `runtime` that names the library whose model the file was made of."""
ADD_STATISTICS = (
    "Add its statistics to the model's zip as vecnormalize.json: "
    'the guide "Bring your existing work" has the lines.'
)

Reason = Annotated[str, StringConstraints(max_length=1000), NO_NUL]


class Description(BaseModel):
    """The run at the moment of the snapshot."""

    plan: Plan
    step: int = Field(ge=0, le=MAX_COUNT)
    runtime: dict[Label, Label] = Field(max_length=1000)
    approximate: list[Reason]
    """Why the run so far may differ from an uninterrupted one. Empty if it cannot."""
    points: dict[str, NonNegativeInt]
    """How many points of each series the run had logged."""


class Section(BaseModel):
    """A part of the state that can be read without the others."""

    tree: Any
    arrays: dict[str, list[str]]
    """For each array, the members that hold its pieces, in order."""


class Manifest(Description):
    format_version: int
    weights_sha256: str
    sections: dict[str, Section]
    members: dict[str, str]
    """The SHA-256 of every other member of the file."""
    unpacked_sizes: dict[str, NonNegativeInt] = {}
    """Of the members that are compressed with Zstandard."""
    replay_bytes: NonNegativeInt = 0
    """The replay buffer's size in memory. It stays when the buffer is dropped."""

    @property
    def thinned(self) -> bool:
        """Whether its replay buffer has been dropped."""
        return bool(self.replay_bytes) and REPLAY not in self.sections


def weights_sha256(weights: Mapping[str, Array]) -> str:
    digest = hashlib.sha256()
    for name in sorted(weights):
        digest.update(f"{name} {weights[name].dtype} {weights[name].shape}".encode())
        digest.update(weights[name].tobytes())
    return digest.hexdigest()
