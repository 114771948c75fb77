"""A run's extensions: it builds them, calls their hooks, checks what those return, and saves them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rlcore.algorithms.common.config import AlgorithmConfig
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.extension import attributes
from rlcore.algorithms.extension.base import HOOKS, Extension, overrides
from rlcore.algorithms.extension.context import ExtensionContext, Term
from rlcore.algorithms.extension.registry import extension_config, find_extension, misspelt_hooks
from rlcore.core import references
from rlcore.core.errors import spec_error
from rlcore.core.protocols import Array, State
from rlcore.core.transitions import Transitions
from rlcore.data.hooks import Columns, as_columns
from rlcore.data.normalizer import Normalizer
from rlcore.data.sampler import Sampler
from rlcore.envs.env_state import name_attributes
from rlcore.optim.gradient_step import GradientStep, LossAndMetrics
from rlcore.spec.experiment import ExtensionSpec
from rlcore.spec.extensions import KEY, short_name


class _Running(NamedTuple):
    name: str
    extension: Extension
    context: ExtensionContext


class Extensions:
    """The sampler's `Hooks`. They are called in the spec's order."""

    def __init__(
        self, specs: Sequence[ExtensionSpec], context: Context, config: AlgorithmConfig, networks: nn.Module
    ) -> None:
        self._device = context.device
        self._all = [_build(spec, context, config, networks) for spec in specs]
        self._with = {
            hook: [one for one in self._all if overrides(type(one.extension), hook)] for hook in HOOKS
        }
        self.unused_hooks = {hook for hook, running in self._with.items() if running}
        """Those that some extension has, and nothing has called yet."""
        self.info_keys = [key for one in self._all for key in one.extension.info_keys]
        self.adds_reward = bool(self._with["reward"])

    def _calling(self, hook: str) -> list[_Running]:
        self.unused_hooks.discard(hook)
        return self._with[hook]

    def _tensors(self, batch: Columns) -> dict[str, Tensor]:
        """Copies, so that no extension can change a replay buffer or a rollout."""
        return {
            name: torch.as_tensor(column).to(self._device, torch.float32, copy=True)
            for name, column in batch.items()
        }

    def observe(self, transitions: Transitions, normalizer: Normalizer) -> None:
        for one in self._calling("observe"):
            if len((batch := as_columns(transitions, normalizer))["reward"]):
                one.extension.observe(self._tensors(batch))

    def after_episode(self, metrics: dict[str, float]) -> None:
        for one in self._calling("after_episode"):
            one.extension.after_episode(dict(metrics))

    def reward(self, batch: Columns) -> Array:
        total = np.zeros(len(batch["reward"]), np.float32)
        for one in self._calling("reward"):
            # Some algorithms ask for it with gradients off.
            with torch.enable_grad():
                bonus = one.extension.reward(self._tensors(batch))
            bonus = np.asarray(bonus.detach().cpu() if isinstance(bonus, Tensor) else bonus)
            if bonus.shape != total.shape or bonus.dtype.kind not in "biuf":
                fault = f"{bonus.dtype} in the shape {bonus.shape}, where {total.shape} numbers are needed"
                raise _wrong(one.name, one.extension.reward, fault)
            if not np.isfinite(bonus).all():
                raise _wrong(one.name, one.extension.reward, "NaN or infinity")
            one.context.log(reward=bonus.mean())
            total += bonus
        return total

    def transform(self, batch: Columns) -> Columns:
        for one in self._calling("transform"):
            shapes = {name: tuple(column.shape) for name, column in batch.items()}
            batch = one.extension.transform(self._tensors(batch))
            if not isinstance(batch, dict) or batch.keys() != shapes.keys():
                raise _wrong(one.name, one.extension.transform, f"no dictionary of {', '.join(shapes)}")
            batch = {name: torch.as_tensor(batch[name], device=self._device).detach() for name in shapes}
            for name in [name for name, shape in shapes.items() if batch[name].shape != shape][:1]:
                fault = f"{name} in the shape {tuple(batch[name].shape)}, where {shapes[name]} is needed"
                raise _wrong(one.name, one.extension.transform, fault)
        return batch

    def before_iteration(self, sampler: Sampler) -> None:
        for one in self._all:
            one.context.step = sampler.steps_taken

    def after_iteration(self, sampler: Sampler) -> None:
        for one in self._calling("after_iteration"):
            one.extension.after_iteration(sampler)
        for one in self._all:
            for step, _ in one.context.own_steps:
                one.context.log(**step.pop_metrics())

    def pop_metrics(self) -> dict[str, float]:
        metrics: dict[str, float] = {}
        for one in self._all:
            totals, one.context.totals = one.context.totals, {}
            metrics |= {f"{one.name}/{name}": total / count for name, (total, count) in totals.items()}
        return metrics

    @property
    def steps(self) -> list[GradientStep]:
        return [step for one in self._all for step, _ in one.context.own_steps]

    def why_not_compiled(self) -> str:
        for one in self._all:
            terms = [added.term for added in one.context.added_losses]
            for function in (*terms, *(loss for _, loss in one.context.own_steps)):
                for name in attributes.changeable_reads(one.extension, function):
                    return f"a loss of {one.name} reads self.{name}, which is neither its config nor a module"
        return ""

    def state_dict(self) -> State:
        return {
            one.name: {
                "attributes": attributes.save(one.extension),
                "totals": list(one.context.totals.items()),
            }
            for one in self._all
        }

    def restore(self, state: State) -> list[str]:
        """Returns why they may not go on as they would have."""
        reasons = []
        for name, extension, context in self._all:
            context.totals = dict(state[name]["totals"])
            if lost := attributes.restore(extension, state[name]["attributes"], self._device):
                reasons.append(
                    f"{name_attributes(lost)} of the extension {name} cannot be saved and restored"
                )
        return reasons


def _build(spec: ExtensionSpec, context: Context, config: AlgorithmConfig, networks: nn.Module) -> _Running:
    name, cls, own_config = short_name(spec.name), find_extension(spec.name), extension_config(spec)
    own_context = ExtensionContext(name, own_config, context, config, networks)
    with references.reporting_errors(KEY, f"{spec.name} cannot be built"):
        extension = cls(own_config, own_context)
    if not (own_context.added_losses or any(overrides(cls, hook) for hook in HOOKS)):
        hint = "".join(f" Did you mean {hook} for {method}?" for method, hook in misspelt_hooks(cls))
        raise spec_error(KEY, f"{spec.name} would do nothing: it adds no loss, and overrides no hook.{hint}")
    modules = attributes.modules(extension).to(context.device)
    held = {*map(id, vars(extension).values()), *map(id, modules.modules())}
    trained_too = [module for added in own_context.added_losses for module in added.trained]
    if not held.issuperset(map(id, [*trained_too, *(step for step, _ in own_context.own_steps)])):
        raise spec_error(
            KEY, f"{spec.name} must keep its modules and steps in attributes, to have them saved."
        )
    for step, _ in own_context.own_steps:
        step.extend(nn.ModuleList([modules, networks]))
    for step, term, trained in own_context.added_losses:
        step.extend(modules, partial(_checked_term, name, term), trained)
    return _Running(name, extension, own_context)


def _checked_term(name: str, term: Term, /, **inputs: Tensor) -> LossAndMetrics:
    result = term({key: value.float() for key, value in inputs.items()})
    loss, metrics = result if isinstance(result, tuple) and len(result) == 2 else (result, {})
    metrics = {getattr(term, "__name__", "loss").strip("_<>"): loss} | metrics
    for value in metrics.values():
        if not isinstance(value, Tensor) or value.ndim:
            given = (
                f"the shape {tuple(value.shape)}"
                if isinstance(value, Tensor)
                else f"a {type(value).__name__}"
            )
            raise _wrong(name, term, f"{given}, where a tensor of one number is needed, such as a mean")
    return loss, {f"{name}/{key}": value.detach().float() for key, value in metrics.items()}


def _wrong(name: str, function: Callable[..., Any], fault: str) -> Exception:
    return references.wrong_result(KEY, function, f"{name} gives {fault}.")
