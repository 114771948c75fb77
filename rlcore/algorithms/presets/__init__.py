"""Tuned hyperparameters: a TOML file for each algorithm, with a table for each environment."""

import tomllib
from importlib import resources

from rlcore.algorithms.common.config import Preset


def load_presets(algorithm: str) -> dict[str, Preset]:
    tables = tomllib.loads(resources.files(__name__).joinpath(f"{algorithm}.toml").read_text("utf-8"))
    return {env: Preset(table.pop("steps"), table) for env, table in tables.items()}
