"""The algorithms that the launch form offers: those that fit the environment as it is typed."""

from contextlib import suppress
from typing import NamedTuple

from rlcore.algorithms import registry
from rlcore.core.errors import SpecError
from rlcore.planning.validation import ValidationRequest, ValidationResult
from rlcore.spec import own_code
from rlcore.spec.experiment import EnvConfig
from webapp.accounts.models import User
from webapp.core.errors import Pending
from webapp.pages.fields import collect, model_fields
from webapp.runs import validation

# They are shown without unfolding, where they fit.
USUAL = ("ppo", "dqn", "sac")
PLUGINS = "From plugins"


class AlgorithmChoice(NamedTuple):
    name: str
    summary: str


class AlgorithmChoices:
    def __init__(self, user: User, typed: dict[str, str]) -> None:
        """Lists the algorithms. While the environment is unknown, the page keeps its list, or gets all."""
        result, shown = _validate_env(user, typed), typed.get("offered", "").split()
        self._summaries = {algorithm.name: algorithm.summary for algorithm in registry.algorithms()}
        self.names = [
            name
            for name in result.compatible_algorithms or shown or self._summaries
            if name in self._summaries
        ]
        self.recommended = self.names[0] if result.compatible_algorithms and self.names else ""
        self.preset_names = result.preset_names

    def include(self, name: str) -> None:
        """One that was chosen stays on the list, with its error, if it no longer fits."""
        self.names += [name] * (name in self._summaries and name not in self.names)

    def leading(self) -> list[AlgorithmChoice]:
        return [AlgorithmChoice(name, self._summaries[name]) for name in self.names if self._leads(name)]

    def by_family(self) -> dict[str, list[AlgorithmChoice]]:
        families: dict[str, list[AlgorithmChoice]] = {}
        for name in self.folded():
            family = next((title for title, members in registry.FAMILIES.items() if name in members), PLUGINS)
            families.setdefault(family, []).append(AlgorithmChoice(name, self._summaries[name]))
        return families

    def folded(self) -> list[str]:
        return [name for name in self.names if not self._leads(name)]

    def _leads(self, name: str) -> bool:
        return name in (self.recommended, *USUAL)


def _validate_env(user: User, typed: dict[str, str]) -> ValidationResult:
    fields = model_fields(EnvConfig)
    for field in fields:
        field.value = typed.get(field.name, "")
    env_spec, _ = collect(field for field in fields if field.value)
    if own_code.field_with_code(env_spec) and typed.get("code"):
        env_spec["code"] = typed["code"]
    # Checking the whole spec reports any fault, and has the page ask again while a worker is at it.
    with suppress(SpecError, Pending):
        return validation.validate_one(user, ValidationRequest(experiment=env_spec), timeout=0)
    return ValidationResult()
