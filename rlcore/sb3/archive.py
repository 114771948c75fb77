"""Reads a model's zip file: its tensors by torch's weights-only loader, and its plain JSON.

The JSON also has pickles, in base64 under `:serialized:`. They stay text.
"""

import io
import json
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rlcore.core.errors import SnapshotError

MAX_BYTES = 2**30
STATISTICS = "vecnormalize.json"
VERSION = "_stable_baselines3_version"


class Model(NamedTuple):
    data: dict[str, Any]
    tensors: dict[str, Tensor]
    """The policy's, and beside them such as `log_ent_coef`."""
    version: str
    statistics: dict[str, Any] | None
    """Of `VecNormalize`, if the user has added them."""


def read(path: Path) -> Model:
    try:
        with zipfile.ZipFile(path) as archive:
            names = set(archive.namelist())

            def content(name: str) -> bytes:
                if archive.getinfo(name).file_size > MAX_BYTES:
                    raise SnapshotError(f"Its {name} unpacks to over the limit of {MAX_BYTES // 2**30} GB.")
                return archive.read(name)

            tensors = _tensors(content("policy.pth"), "policy.pth")
            if "pytorch_variables.pth" in names:
                tensors |= _tensors(content("pytorch_variables.pth"), "pytorch_variables.pth")
            version = re.match(rb"[\w.]{0,20}", content(VERSION) if VERSION in names else b"")
            statistics = dict(json.loads(content(STATISTICS))) if STATISTICS in names else None
            return Model(
                dict(json.loads(content("data"))), tensors, version[0].decode() if version else "", statistics
            )
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise SnapshotError(f"It is damaged: {str(error)[:200]}.") from None


def _tensors(content: bytes, name: str) -> dict[str, Tensor]:
    if zipfile.is_zipfile(io.BytesIO(content)):
        # Torch compresses nothing, but would unpack it.
        with zipfile.ZipFile(io.BytesIO(content)) as inner:
            if sum(member.file_size for member in inner.infolist()) > len(content):
                raise SnapshotError(f"Its {name} is compressed, which torch.save never does.")
    try:
        loaded = dict(torch.load(io.BytesIO(content), map_location="cpu", weights_only=True))
    except Exception:
        raise SnapshotError(
            f"Its {name} is damaged, or holds more than tensors. Nothing else is loaded."
        ) from None
    tensors = {str(key): value for key, value in loaded.items() if isinstance(value, Tensor)}
    if any(tensor.numel() > len(content) or not tensor.isfinite().all() for tensor in tensors.values()):
        raise SnapshotError(f"Its {name} has weights that are NaN or infinite, or are not all there.")
    return {key: tensor.detach().float() for key, tensor in tensors.items()}
