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
        """The preset is the first of `names` that it has."""
        self.name = description.name if description else ""
        self.preset_env = next((env for env in names if description and env in description.presets), None)
        self.preset_source = (
            description.presets[self.preset_env].source if description and self.preset_env else ""
        )
        self.steps, *self.params = _preset_fields(description, self.preset_env or "")
        self.step_unit = description.step_unit if description else "steps"
        if description.needs_dataset if description else typed.get("dataset"):
            self.params.insert(0, _dataset_field(user))
        elif description and description.accepts_dataset:
            self.params.append(_dataset_field(user, basic=False))
        if not description:
            # So that they are launched with it, though its code has yet to be checked.
            names = [name for name in typed if name.startswith("params.") and typed[name]]
            self.params += [Field(name, "", "", name.removeprefix("params."), basic=True) for name in names]

    @property
    def shows_advanced(self) -> bool:
        return any(field.value or field.error for field in self.params if not field.basic)


def _dataset_field(user: User, basic: bool = True) -> Field:
    names = Dataset.objects.filter(access.within(user), episode_count__gt=0).values_list("name", flat=True)
    help = "Offline dataset to learn from." if names else "Record or upload one on the Datasets page first."
    return Field("dataset", help, "", "dataset", ("", *names), basic=basic)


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
