"""The part of the launch form that is generated from an algorithm's `Config` and its presets."""

from contextlib import suppress

from rlcore.core.errors import SpecError
from rlcore.core.references import is_reference
from rlcore.planning.descriptions import AlgorithmDescription
from rlcore.planning.validation import ValidationRequest, describe_algorithm
from rlcore.spec.experiment import ExperimentSpec
from webapp.accounts.models import User
from webapp.core.errors import Pending
from webapp.datasets.models import Dataset
from webapp.pages.fields import Field, as_text, field_of, model_fields
from webapp.projects import access
from webapp.runs import validation

STEPS_WITHOUT_PRESET = 1_000_000


def known_algorithm(user: User, name: str, code: str | None, timeout: float) -> AlgorithmDescription | None:
    """An algorithm's description. None while a worker checks it, or if it cannot be loaded."""
    with suppress(SpecError, Pending):
        if not is_reference(name):
            return describe_algorithm(name)
        request = ValidationRequest(experiment={"algorithm": name} | ({"code": code} if code else {}))
        return validation.validate_one(user, request, timeout).algorithm
    return None


class AlgorithmFields:
    def __init__(
        self, user: User, description: AlgorithmDescription | None, names: list[str], typed: dict[str, str]
    ) -> None:
        """The preset is the first of `names` that it has. Values of an earlier preset leave `typed`."""
        self.name = description.name if description else ""
        self.preset_env = next((env for env in names if description and env in description.presets), None)
        self.shown = f"{self.name} {self.preset_env or ''}".strip() if description else typed.get("shown", "")
        """Names the preset that the fields hold. It comes back with the form."""
        self.changed = typed.get("shown", self.shown) != self.shown
        if description and self.changed:
            _drop_old_preset(typed, description)
        self.steps, *self.params = _preset_fields(description, self.preset_env or "")
        self.step_unit = description.step_unit if description else "steps"
        if description.needs_dataset if description else "dataset" in typed:
            self.params.insert(0, _dataset_field(user, typed.get("dataset", "")))
        if not description:
            # So that nothing typed is lost while the code is being checked.
            names = [name for name in typed if name.startswith("params.")]
            self.params += [Field(name, "", "", name.removeprefix("params."), basic=True) for name in names]

    @property
    def advanced_errors(self) -> bool:
        return any(field.error for field in self.params if not field.basic)


def _dataset_field(user: User, typed: str) -> Field:
    names = list(
        Dataset.objects.filter(access.within(user), episode_count__gt=0).values_list("name", flat=True)
    )
    help = "Offline dataset to learn from." if names else "Record or upload one on the Datasets page first."
    return Field("dataset", help, "", "dataset", tuple(dict.fromkeys(["", *names, typed])), basic=True)


def _preset_fields(description: AlgorithmDescription | None, env: str) -> list[Field]:
    """The budget, then the hyperparameters, with the preset's values as their defaults."""
    preset = description.presets.get(env) if description else None
    (steps,) = model_fields(ExperimentSpec, only=["steps"])
    steps.default = str(preset.steps if preset else STEPS_WITHOUT_PRESET)
    params = (
        [field_of(described, "params") for described in description.hyperparameters] if description else []
    )
    for field in params:
        if preset and field.label in preset.params:
            field.default = as_text(preset.params[field.label])
    return [steps, *params]


def _drop_old_preset(typed: dict[str, str], description: AlgorithmDescription) -> None:
    """Keeps what the user typed over the old preset, except another algorithm's hyperparameters."""
    name, _, env = typed["shown"].partition(" ")
    old = description if name == description.name else None
    with suppress(SpecError):
        old = old or describe_algorithm(name)
    defaults = {field.name: field.default for field in _preset_fields(old, env)}
    for key in list(typed):
        if typed[key] == defaults.get(key) or (
            name not in ("", description.name) and key.startswith("params.")
        ):
            del typed[key]
