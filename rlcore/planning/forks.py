"""Plans that continue another: an extension with a larger budget, or a fork with new hyperparameters."""

from typing import Annotated, Any, NamedTuple

from pydantic import Field
from pydantic_core import to_jsonable_python

from rlcore.algorithms import registry
from rlcore.algorithms.extension.registry import extension_config
from rlcore.core import schedules
from rlcore.core.errors import Problem, SpecError, spec_error
from rlcore.core.fields import Count, StrictModel
from rlcore.core.hyperparameters import traits
from rlcore.planning.resolve import resolve
from rlcore.spec import extensions, text
from rlcore.spec.experiment import ExperimentSpec, Extensions, Label, Resources, Stopping
from rlcore.spec.plan import Plan
from rlcore.spec.script import ScriptSpec, resolve_script


class Extension(StrictModel):
    steps: Count | None = Field(None, ge=1, description="Total timesteps, no fewer than the present budget.")


class Cadence(StrictModel):
    every: Count = Field(ge=0, description="Steps from one to the next.")


class Fork(StrictModel):
    params: dict[str, Any] = Field({}, description="Hyperparameters to change.")
    extensions: Annotated[
        Extensions, Field(description="Hyperparameters of its extensions to change, as {rnd: {scale: 0.5}}.")
    ] = ()
    steps: Count | None = Field(None, ge=1, description="Total timesteps, the parent's included.")
    name: Label | None = Field(None, description="Name. Default: the parent's name and the snapshot's step.")
    resources: Resources | None = Field(None, description="Resources. Default: the parent's.")
    stopping: Stopping | None = Field(
        None,
        description="Early stopping, or {} for none. Default: the parent's, unless it stopped here by that.",
    )
    evaluation: Cadence | None = Field(None, description="How often it evaluates. Default: as its parent.")
    snapshots: Cadence | None = Field(None, description="How often it saves. Default: as its parent.")


def extended(plan: Plan, steps: int) -> Plan:
    if steps < plan.spec.steps:
        raise spec_error("steps", f"A budget can only grow: give at least {plan.spec.steps:,}.")
    longer = plan.model_copy(update={"spec": plan.spec.model_copy(update={"steps": steps})})
    if steps > plan.spec.steps:
        _check_learns_to_the_end(longer, "steps", "Fork a snapshot with a new learning_rate instead.")
    return longer


def forked(parent: Plan, step: int, fork: Fork) -> Plan:
    """The plan of a fork from the parent's snapshot at `step`."""
    steps = fork.steps or parent.spec.steps
    _check_above(steps, step)
    params = registry.config_of(parent.spec).model_dump(mode="json")
    before = resolve(parent.spec.model_dump() | {"params": params}, use_preset=False)
    changes = {
        "name": fork.name or default_name(before.name, step),
        "steps": steps,
        "params": before.params
        | {key.lower(): value for key, value in fork.params.items() if value is not None},
        "resources": fork.resources or before.resources,
        "stopping": fork.stopping or before.stopping,
        "evaluation": before.evaluation.model_dump() | dict(fork.evaluation or {}),
        "snapshots": before.snapshots.model_dump() | dict(fork.snapshots or {}),
    }
    spec = resolve(_with_extension_changes(before.model_dump() | changes, fork), use_preset=False)

    was, now = _hyperparameters(before), _hyperparameters(spec)
    changed = [name for name in now if now[name].value != was[name].value]
    refused = [
        Problem(
            name if "." in name else f"params.{name}",
            f"The snapshot's state is shaped by this. Keep {was[name].value} in a fork.",
        )
        for name in changed
        if now[name].shapes_state
    ]
    if refused:
        raise SpecError(*refused)
    plan = Plan(spec=spec, horizon=parent.horizon, spans=parent.spans | dict.fromkeys(changed, (step, steps)))
    _check_learns_to_the_end(plan, "params.learning_rate", "Give the fork a new learning_rate.")
    return plan


def _with_extension_changes(data: dict[str, Any], fork: Fork) -> dict[str, Any]:
    known = extensions.args_by_short_name(data.get("extensions"))
    for name, args in ((extension.name, extension.args) for extension in fork.extensions):
        if extensions.short_name(name) not in known:
            raise spec_error("extensions", f"The parent has no extension {name}, and a fork cannot add one.")
        for key, value in args.items():
            text.assign(data, f"extensions.{extensions.short_name(name)}.{key}", value)
    return data


class _Hyperparameter(NamedTuple):
    value: Any
    shapes_state: bool


def _hyperparameters(spec: ExperimentSpec) -> dict[str, _Hyperparameter]:
    """An extension's are named as in `extensions.rnd.scale`."""
    configs: dict[str, StrictModel] = {"": registry.config_of(spec)}
    configs |= {
        f"extensions.{extensions.short_name(one.name)}.": extension_config(one) for one in spec.extensions
    }
    return {
        prefix + name: _Hyperparameter(to_jsonable_python(getattr(config, name)), traits(field).shapes_state)
        for prefix, config in configs.items()
        for name, field in type(config).model_fields.items()
    }


def forked_script(parent: dict[str, Any], step: int, fork: Fork) -> ScriptSpec:
    for name in ("extensions", "stopping", "evaluation"):
        if getattr(fork, name):
            raise spec_error(name, "A script has none.")
    if steps := fork.steps or parent["steps"]:
        _check_above(steps, step)
    changes = {
        "name": fork.name or default_name(parent["name"], step),
        "steps": steps,
        "params": parent["params"] | fork.params,
        "resources": fork.resources or parent["resources"],
        "snapshots": parent["snapshots"] | dict(fork.snapshots or {}),
    }
    return resolve_script(parent | changes)


def default_name(parent_name: str | None, step: int) -> str:
    return f"{parent_name} from {step:,}"[-200:]


def _check_above(steps: int, step: int) -> None:
    if steps <= step:
        raise spec_error("steps", f"Is the total, so it must be above the snapshot's {step:,} steps.")


def _check_learns_to_the_end(plan: Plan, field: str, hint: str) -> None:
    rate = plan.spec.params.get("learning_rate")
    _, end = plan.span("learning_rate")
    if rate is not None and plan.spec.steps > end and schedules.value(rate, 1.0) == 0:
        raise spec_error(
            field, f"The learning rate falls to zero at step {end:,}, so later steps learn nothing. {hint}"
        )
