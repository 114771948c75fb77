"""Loads a published policy with its environment, and runs episodes."""

from pathlib import Path
from typing import Any

import numpy as np

from rlcore.algorithms.agent import Agent, load_agent
from rlcore.core import references
from rlcore.data.datasets.episodes import EpisodeData
from rlcore.envs import catalog
from rlcore.envs.flat_env import FlatEnv
from rlcore.envs.recorded import DATASET_ONLY_ENV
from rlcore.envs.space_json import EnvSpaces
from rlcore.export.dataset import acting_env, play_episode
from rlcore.planning.env_defaults import env_config_of
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec import own_code, text
from rlcore.spec.experiment import EnvConfig
from rldeck.errors import CommandError


class PolicyRunner:
    def __init__(self, env: str | None, overrides: list[str], trust_code: bool) -> None:
        """`env` and `overrides` may name the user's code. The policy may name code only with `trust_code`."""
        self._env_override, self._overrides, self._trust_code = env, overrides, trust_code
        self._env_config: EnvConfig | None = None
        self._max_length: int | None = None
        self.env: FlatEnv
        self.agent: Agent

    @references.trusted()
    def load(self, path: Path) -> None:
        """Loads a policy file. If that fails, the previous policy stays loaded."""
        snapshot = SnapshotFile(path)
        spec = snapshot.manifest.plan.spec
        fields: dict[str, Any] = spec.acting_env.model_dump(mode="json") | {"algorithm": spec.algorithm}
        if self._env_override or spec.env == DATASET_ONLY_ENV:
            fields = {key: fields[key] for key in fields.keys() - {"env", "env_args"}}
        with_encoder = fields | {"params": {"encoder": spec.params.get("encoder")}}
        if not self._trust_code and (
            field := own_code.field_with_code(with_encoder) or (own_code.names_files(fields) and "env_args")
        ):
            raise CommandError(
                f"The policy's {field} would run code or read files here. If you trust it, give --trust-code."
            )
        agent, env_config = load_agent(snapshot), self._env_config_for(fields)
        max_length = spec.evaluation.max_length if "env" in fields else self._max_length
        # A simulator may be slow to start, so it stays from one version of the policy to the next.
        made = self.env.env if env_config == self._env_config else catalog.env_factory(env_config)()
        if reason := EnvSpaces.of(made).mismatch(EnvSpaces.of(agent), env_config.env, "the policy"):
            raise CommandError(reason)
        if self._env_config and made is not self.env.env:
            self.env.close()
        self.agent, self.env = agent, acting_env(agent, made, spec, max_length)
        self._env_config, self._max_length = env_config, max_length

    def _env_config_for(self, policy_fields: dict[str, Any]) -> EnvConfig:
        fields = policy_fields | ({"env": self._env_override} if self._env_override else {})
        text.apply_overrides(fields, self._overrides)
        if unknown := fields.keys() - EnvConfig.model_fields.keys() - {"algorithm"}:
            raise CommandError(f"--set changes only {', '.join(EnvConfig.model_fields)}, not {min(unknown)}.")
        if "env" in fields:
            return env_config_of(fields, with_defaults=False)
        if not self._env_config:
            raise CommandError("The policy was trained on a dataset alone. Name its environment with --env.")
        return self._env_config

    def run_episode(self, rng: np.random.Generator, noise: float) -> EpisodeData:
        return play_episode(self.agent, self.env, rng, noise)

    def close(self) -> None:
        if self._env_config:
            self.env.close()
