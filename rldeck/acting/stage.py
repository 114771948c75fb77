"""A published policy in an environment on this machine."""

from pathlib import Path
from typing import Any

from rlcore.algorithms.agent import Agent, load_agent
from rlcore.core import references
from rlcore.envs import catalog
from rlcore.envs.recorded import DATASET_ONLY_ENV
from rlcore.envs.space_json import EnvSpaces
from rlcore.planning.resolve import env_config_of
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec import own_code, text
from rlcore.spec.experiment import EnvConfig
from rldeck.errors import CommandError


class Stage:
    def __init__(self, env: str | None, overrides: list[str], trust_code: bool) -> None:
        """What the user names may be their own code. What the policy names may only with `trust_code`."""
        self._own_env, self._overrides, self._trust_code = env, overrides, trust_code
        self._world: EnvConfig | None = None
        self.env: catalog.Env
        self.agent: Agent
        self.max_length: int | None = None

    @references.trusted()
    def load(self, path: Path) -> None:
        """If it fails, the policy before stays."""
        snapshot = SnapshotFile(path)
        spec = snapshot.manifest.plan.spec
        named: dict[str, Any] = spec.model_dump(mode="json", include={*EnvConfig.model_fields, "algorithm"})
        if self._own_env or spec.env == DATASET_ONLY_ENV:
            named = {key: named[key] for key in named.keys() - {"env", "env_args"}}
        if not self._trust_code and (
            field := own_code.field_with_code(named) or (own_code.names_files(named) and "env_args")
        ):
            raise CommandError(
                f"The policy's {field} would run code or read files here. If you trust it, give --trust-code."
            )
        agent, world = load_agent(snapshot), self._world_for(named)
        env = self.env if world == self._world else catalog.env_factory(world)()
        if reason := EnvSpaces.of(env).mismatch(EnvSpaces.of(agent), world.env, "the policy"):
            raise CommandError(reason)
        if self._world and env is not self.env:
            self.env.close()
        if "env" in named:
            self.max_length = spec.evaluation.max_length
        self.agent, self.env, self._world = agent, env, world

    def _world_for(self, named: dict[str, Any]) -> EnvConfig:
        given = named | ({"env": self._own_env} if self._own_env else {})
        text.apply_overrides(given, self._overrides)
        if unknown := given.keys() - EnvConfig.model_fields.keys() - {"algorithm"}:
            raise CommandError(f"--set changes only {', '.join(EnvConfig.model_fields)}, not {min(unknown)}.")
        if "env" in given:
            return env_config_of(given, with_defaults=False)
        if not self._world:
            raise CommandError("The policy was trained on a dataset alone. Name its environment with --env.")
        return self._world

    def close(self) -> None:
        if self._world:
            self.env.close()
