"""`rldeck check`: tests whether an algorithm, a part of one or an environment resumes exactly."""

import contextlib
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gymnasium.spaces import Box, Discrete
from torch.nn import Module

from rlcore.algorithms import registry
from rlcore.algorithms.extension.base import Extension
from rlcore.core import references
from rlcore.core.fields import validate
from rlcore.envs.task_families import BANDITS, POINT_NAVIGATION
from rlcore.planning import requirements
from rlcore.planning.env_defaults import env_config_of
from rlcore.planning.resolve import resolve
from rlcore.planning.warnings import mask_warnings
from rlcore.spec import own_code, text
from rlcore.spec.experiment import EnvConfig, LogInfo
from rlcore.training.check.algorithm import check_algorithm
from rlcore.training.check.environment import check_environment
from rlcore.training.check.results import CheckResult
from rlcore.training.local_inputs import with_inputs
from rldeck.commands import output
from rldeck.errors import CommandError

_LABELS = {"passed": "ok  ", "warning": "warn", "failed": "FAIL"}


class _EnvironmentOnly(EnvConfig):
    log_info: LogInfo = {}


@references.trusted()
def run(target: str, overrides: list[str], as_json: bool) -> None:
    results = []
    # The user's code may print, which must not end up in the JSON.
    with contextlib.redirect_stdout(sys.stderr) if as_json else contextlib.nullcontext():
        spec = _spec_of(target)
        text.apply_overrides(spec, overrides)
        for result in _run_checks(own_code.lowercase_keys(spec)):
            results.append(result)
            print(f"{_LABELS[result.outcome]}  {result.claim}", flush=True)
            if result.detail:
                print(textwrap.indent(result.detail.rstrip(), " " * 6))
    if as_json:
        output.print_json(
            [
                {"claim": result.claim, "outcome": result.outcome, "detail": result.detail}
                for result in results
            ]
        )
    if failed := sum(result.outcome == "failed" for result in results):
        raise CommandError(f"{failed} of {len(results)} checks failed.")


def _spec_of(target: str) -> dict[str, Any]:
    if Path(target).is_file() or Path(target).suffix.lower() in (".yaml", ".yml", ".json", ".toml"):
        return text.read_file(Path(target))
    if references.is_reference(target):
        imported = getattr(references.module_of(target, ""), target.partition(":")[2], None)
        if isinstance(imported, type) and issubclass(imported, Extension):
            return {"algorithm": "ppo", "env": "CartPole-v1", "extensions": [target]}
        if isinstance(imported, type) and issubclass(imported, Module) and not hasattr(imported, "iterate"):
            return {"algorithm": "ppo", "env": "CartPole-v1", "params": {"encoder": target}}
        is_algorithm = hasattr(imported, "iterate") or hasattr(imported, "Config")
    else:
        is_algorithm = target.lower() in (algorithm.name for algorithm in registry.algorithms())
    if not is_algorithm:
        return {"env": target}
    algorithm = registry.find_algorithm(target)
    if requirements.needs_tasks(algorithm) or requirements.observes_task(algorithm):
        return {"algorithm": target, "env": POINT_NAVIGATION if Box in algorithm.spaces.actions else BANDITS}
    return {
        "algorithm": target,
        "env": "CartPole-v1" if Discrete in algorithm.spaces.actions else "Pendulum-v1",
    }


def _run_checks(fields: dict[str, Any]) -> Iterator[CheckResult]:
    if "command" in fields:
        raise CommandError("A script saves its own state, so there is nothing that rldeck could check.")
    spec = (
        resolve(with_inputs({"steps": 1} | {key: fields[key] for key in fields.keys() - {"sweep"}}))
        if "algorithm" in fields
        else None
    )
    if spec:
        env_config, log_info = spec.training_env, spec.log_info
    else:
        given = validate(_EnvironmentOnly, fields)
        env_config, log_info = env_config_of(fields).with_seed(0), given.log_info
    env_passed = True
    for result in check_environment(env_config, dict(log_info)):
        env_passed &= result.outcome != "failed"
        yield result
    if spec and (warnings := mask_warnings(spec, fields.get("action_masks") is True)):
        yield CheckResult("The algorithm honours its action masks.", "warning", " ".join(warnings))
    if spec and env_passed:
        yield from check_algorithm(spec)
    elif spec:
        yield CheckResult(
            "The algorithm was not checked.",
            "warning",
            "Fix the environment first: its failures would look like the algorithm's.",
        )
