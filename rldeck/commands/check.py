"""`rldeck check`."""

import contextlib
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gymnasium.spaces import Box, Discrete

from rlcore.algorithms import registry
from rlcore.core import references
from rlcore.core.fields import validate
from rlcore.envs import catalog
from rlcore.envs.task_families import BANDITS, POINT_NAVIGATION
from rlcore.planning import requirements
from rlcore.planning.resolve import resolve
from rlcore.spec import own_code, text
from rlcore.spec.experiment import EnvConfig
from rlcore.training.check.algorithm import check_algorithm
from rlcore.training.check.environment import check_environment
from rlcore.training.check.results import CheckResult
from rlcore.training.local_inputs import with_inputs
from rldeck.commands import output
from rldeck.errors import CommandError

_MARKS = {"passed": "ok  ", "warning": "warn", "failed": "FAIL"}


@references.trusted()
def run(what: str, overrides: list[str], as_json: bool) -> None:
    verdicts = []
    # The code may print, and that is no JSON.
    with contextlib.redirect_stdout(sys.stderr) if as_json else contextlib.nullcontext():
        spec = _spec_of(what)
        text.apply_overrides(spec, overrides)
        for verdict in _verdicts(own_code.lowercase_keys(spec)):
            verdicts.append(verdict)
            print(f"{_MARKS[verdict.outcome]}  {verdict.claim}", flush=True)
            if verdict.detail:
                print(textwrap.indent(verdict.detail.rstrip(), " " * 6))
    if as_json:
        output.print_json([verdict._asdict() for verdict in verdicts])
    if failed := sum(verdict.outcome == "failed" for verdict in verdicts):
        raise CommandError(f"{failed} of {len(verdicts)} checks failed.")


def _spec_of(what: str) -> dict[str, Any]:
    if Path(what).is_file() or Path(what).suffix.lower() in (".yaml", ".yml", ".json", ".toml"):
        return text.read_file(Path(what))
    if references.is_reference(what):
        found = getattr(references.module_of(what, ""), what.partition(":")[2], None)
        is_algorithm = hasattr(found, "iterate") or hasattr(found, "Config")
    else:
        is_algorithm = what.lower() in (algorithm.name for algorithm in registry.algorithms())
    if not is_algorithm:
        return {"env": what}
    algorithm = registry.find_algorithm(what)
    if requirements.needs_tasks(algorithm) or requirements.observes_task(algorithm):
        return {"algorithm": what, "env": POINT_NAVIGATION if Box in algorithm.spaces.actions else BANDITS}
    return {
        "algorithm": what,
        "env": "CartPole-v1" if Discrete in algorithm.spaces.actions else "Pendulum-v1",
    }


def _verdicts(given: dict[str, Any]) -> Iterator[CheckResult]:
    if "command" in given:
        raise CommandError("A script saves its own state, so there is nothing that rldeck could check.")
    spec = (
        resolve(with_inputs({"steps": 1} | {key: given[key] for key in given.keys() - {"sweep"}}))
        if "algorithm" in given
        else None
    )
    world = spec or validate(EnvConfig, given | {"env": catalog.find_env(str(given.get("env")))})
    sound = True
    for verdict in check_environment(world):
        sound &= verdict.outcome != "failed"
        yield verdict
    if spec and sound:
        yield from check_algorithm(spec)
    elif spec:
        yield CheckResult(
            "The algorithm was not tried.", "warning", "The environment's faults would pass for its own."
        )
