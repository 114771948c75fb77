"""The cache folder, which a machine's runs share."""

import os
from pathlib import Path

import platformdirs


def cache_folder(name: str) -> Path:
    return Path(os.environ.get("RLDECK_CACHE") or platformdirs.user_cache_dir("rldeck")).absolute() / name
