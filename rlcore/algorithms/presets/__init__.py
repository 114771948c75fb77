"""Tuned hyperparameters: a TOML file for each algorithm, with a table for each environment or family."""

import tomllib
from importlib import resources
from typing import Any

from rlcore.algorithms.common.config import Preset


class _BuiltInPreset(Preset):
    """It also has a `source`. That is no field, as users' code unpacks a preset into two."""

    source: str


def load_presets(algorithm: str) -> dict[str, Preset]:
    tables = tomllib.loads(resources.files(__name__).joinpath(f"{algorithm}.toml").read_text("utf-8"))
    return {env: _preset(**table) for env, table in tables.items()}


def _preset(steps: int, source: str = "", **params: Any) -> Preset:
    preset = _BuiltInPreset(steps, params)
    preset.source = source
    return preset
