"""What a spec's `start_from` asks of the rest of it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from rlcore.algorithms import registry
from rlcore.core.errors import Problem, SpecError
from rlcore.core.references import is_reference
from rlcore.planning.inputs import replaced
from rlcore.spec.own_code import lowercase_keys

# Algorithms in one group build the same policy under the same names. Any other fits only itself.
COMPATIBLE_GROUPS = (
    (
        *("ppo", "a2c", "vpg", "trpo", "tnpg", "acktr", "reps", "erwr", "bc", "gail"),
        "ppo-lagrangian",
        *("mt-ppo", "mt-trpo", "maml-trpo", "maml-ppo", "maml-vpg"),
    ),
    ("sac", "redq", "droq", "tqc", "cql"),
    ("td3", "ddpg", "td3+bc"),
    ("dqn", "prioritized-dqn"),
)
# What shapes a policy, with its value in a spec that lacks it.
ARCHITECTURE: dict[str, Any] = {
    "net_arch": None,
    "activation": None,
    "encoder": "mlp",
    "encoder_args": {},
    "layer_norm": False,
    "residual": False,
    "dropout": 0.0,
    "share_features_extractor": False,
    "dueling_layers": 0,
    "normalize_observations": None,
    "use_sde": False,
    "clip_mean": 0.0,
}


def with_architecture_of(experiment: dict[str, Any], source: dict[str, Any]) -> dict[str, Any]:
    """The experiment as typed, with the policy's architecture taken from the source."""
    name, params = lowercase_keys(experiment).get("algorithm"), lowercase_keys(experiment).get("params", {})
    if isinstance(name, str) and not is_reference(name) and isinstance(params, dict):
        # `resolve` reports an unknown algorithm.
        with suppress(SpecError):
            config = registry.find_algorithm(name).Config
            known = config.model_fields.keys() - lowercase_keys(params).keys()
            shape = {key: _architecture_value(source, key) for key in ARCHITECTURE if key in known}
            if "net_arch" in shape and set(shape["net_arch"] or ()) != {"pi", config.critic_key}:
                shape["net_arch"] = _of_the_actor(source, "net_arch")
            masks = lowercase_keys(experiment).get("action_masks", bool(source.get("action_masks")))
            return replaced(experiment, params=replaced(params, **shape), action_masks=masks)
    return experiment


def _architecture_value(spec: dict[str, Any], name: str) -> Any:
    return spec["params"].get(name, ARCHITECTURE[name])


def _of_the_actor(spec: dict[str, Any], name: str) -> Any:
    value = _architecture_value(spec, name)
    return value["pi"] if name == "net_arch" and isinstance(value, dict) else value


def problems(spec: dict[str, Any], source: dict[str, Any]) -> Iterator[Problem]:
    """As far as two resolved specs tell. `warm_start` has the last word."""
    compatible = next(
        (group for group in COMPATIBLE_GROUPS if source["algorithm"] in group), (source["algorithm"],)
    )
    if spec["algorithm"] not in compatible:
        yield Problem("start_from", f"The policy of {source['algorithm']} fits only {', '.join(compatible)}.")
        return
    if bool(spec.get("action_masks")) != (masked := bool(source.get("action_masks"))):
        yield Problem("action_masks", f"Must be {str(masked).lower()}, as in the snapshot of start_from.")
    # Where these differ the policies may still be alike.
    for name in [name for name in ARCHITECTURE if name not in ("dropout", "share_features_extractor")]:
        if _of_the_actor(spec, name) != (required := _of_the_actor(source, name)):
            yield Problem(
                f"params.{name}", f"Must be {str(required).lower()}, as in the snapshot of start_from."
            )
