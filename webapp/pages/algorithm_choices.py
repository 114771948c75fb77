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


class Choice(NamedTuple):
    name: str
    summary: str


class Offer:
    def __init__(self, user: User, typed: dict[str, str]) -> None:
        """While the environment is unknown, the page keeps what it has, or else gets every algorithm."""
        findings, held = _findings(user, typed), typed.get("offered", "").split()
        self._summaries = {algorithm.name: algorithm.summary for algorithm in registry.algorithms()}
        self.names = [
            name
            for name in findings.compatible_algorithms or held or self._summaries
            if name in self._summaries
        ]
        self.recommended = self.names[0] if findings.compatible_algorithms and self.names else ""
        self.preset = findings.preset
        self.changed = self.names != held

    def leading(self) -> list[Choice]:
        return [Choice(name, self._summaries[name]) for name in self.names if self._leads(name)]

    def by_family(self) -> dict[str, list[Choice]]:
        families: dict[str, list[Choice]] = {}
        for name in self.folded():
            family = next((own for own, members in registry.FAMILIES.items() if name in members), PLUGINS)
            families.setdefault(family, []).append(Choice(name, self._summaries[name]))
        return families

    def folded(self) -> list[str]:
        return [name for name in self.names if not self._leads(name)]

    def _leads(self, name: str) -> bool:
        return name in (self.recommended, *USUAL)


def _findings(user: User, typed: dict[str, str]) -> ValidationResult:
    fields = model_fields(EnvConfig)
    for field in fields:
        field.value = typed.get(field.name, "")
    world, _ = collect(field for field in fields if field.changed)
    if own_code.field_with_code(world) and typed.get("code"):
        world["code"] = typed["code"]
    # Checking the whole spec reports any fault, and has the page ask again while a worker is at it.
    with suppress(SpecError, Pending):
        return validation.findings(user, ValidationRequest(experiment=world), patience=0)
    return ValidationResult()
