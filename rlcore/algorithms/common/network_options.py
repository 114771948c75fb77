"""Reads the hyperparameters of networks and optimizers from a config, and says which cannot go together."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

from rlcore.core import references
from rlcore.core.errors import CodeError, Problem, SpecError
from rlcore.envs.images import convolution_problem

if TYPE_CHECKING:
    from rlcore.envs.catalog import EnvProperties
    from rlcore.optim.optimizers import OptimizerSpec

Role = Literal["actor", "critic"]


def hidden_widths(config: Any, role: Role) -> tuple[int, ...]:
    if not isinstance(config.net_arch, dict):
        return tuple(config.net_arch)
    return tuple(config.net_arch["pi" if role == "actor" else config.critic_key])


def layer_options(config: Any, role: Role) -> dict[str, Any]:
    """For `mlp`. A user's config may have only `net_arch`, `activation` and `encoder`."""
    names = ["activation", "layer_norm", "residual"]
    # It would make an action's probability differ between acting and training.
    names += [] if role == "actor" and config.critic_key else ["dropout"]
    return {name: getattr(config, name) for name in names if hasattr(config, name)}


def optimizer_of(config: Any, epsilon: float = 1e-8) -> "OptimizerSpec":
    """An algorithm's `epsilon` is for its default optimizer alone, as in Stable-Baselines3."""
    # The scheduler imports the configs, and does without torch.
    from rlcore.optim.optimizers import OptimizerSpec

    is_default = config.optimizer == type(config).model_fields["optimizer"].default
    args = {"eps": epsilon} if is_default and config.optimizer in ("adam", "adamw", "rmsprop") else {}
    decay = {} if config.weight_decay is None else {"weight_decay": config.weight_decay}
    return OptimizerSpec(config.optimizer, args | config.optimizer_args | decay)


def network_problems(config: Any, env: "EnvProperties") -> Iterator[Problem]:
    if reason := convolution_problem(config.encoder, env.encoded_space):
        yield Problem("encoder", reason)
    if config.encoder == "sb3_cnn":
        width = config.encoder_args.get("features_dim", 1)
        if config.encoder_args.keys() - {"features_dim"} or type(width) is not int or not 0 < width <= 2**14:
            yield Problem("encoder_args", "sb3_cnn takes only features_dim, a whole number up to 16,384.")
    elif config.encoder_args and not references.is_reference(config.encoder):
        yield Problem("encoder_args", f"Are for an encoder of your own, and {config.encoder} takes none.")
    by_role = config.net_arch if isinstance(config.net_arch, dict) else {"": config.net_arch}
    if isinstance(config.net_arch, dict) and not config.critic_key:
        yield Problem("net_arch", "Give one list of widths, as this algorithm is no actor-critic.")
    elif isinstance(config.net_arch, dict) and by_role.keys() != {"pi", config.critic_key}:
        yield Problem("net_arch", f"Give one list of widths, or one for each of pi and {config.critic_key}.")
    elif config.residual and any(len(set(widths)) != 1 for widths in by_role.values()):
        yield Problem("net_arch", "With residual, give the same width for each block, as in [128, 128].")
    if "optimizer" in type(config).model_fields:
        yield from _optimizer_problems(config)


def _optimizer_problems(config: Any) -> Iterator[Problem]:
    if "lr" in config.optimizer_args:
        yield Problem("optimizer_args", "Give lr as params.learning_rate.")
    elif "weight_decay" in config.optimizer_args and config.weight_decay is not None:
        yield Problem("weight_decay", "Is in optimizer_args too. Keep one.")
    elif config.optimizer_args or references.is_reference(config.optimizer):
        try:
            optimizer_of(config).check()
        except SpecError as error:
            if isinstance(error, CodeError) and references.is_reference(config.optimizer):
                raise
            yield from (Problem(field.removeprefix("params."), why) for field, why in error.problems)
