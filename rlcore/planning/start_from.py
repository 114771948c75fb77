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
        *("mt-ppo", "mt-trpo", "maml-trpo", "maml-ppo", "maml-vpg"),
    ),
    ("sac", "redq", "tqc", "cql"),
    ("td3", "ddpg", "td3+bc"),
    ("dqn", "prioritized-dqn"),
)
ARCHITECTURE = ("net_arch", "activation", "encoder", "normalize_observations", "use_sde")


def with_architecture_of(experiment: dict[str, Any], source: dict[str, Any]) -> dict[str, Any]:
    """The experiment as typed, with the policy's architecture taken from the source."""
    name, params = lowercase_keys(experiment).get("algorithm"), lowercase_keys(experiment).get("params", {})
    if isinstance(name, str) and not is_reference(name) and isinstance(params, dict):
        # `resolve` reports an unknown algorithm.
        with suppress(SpecError):
            known = registry.find_algorithm(name).Config.model_fields.keys() - lowercase_keys(params).keys()
            shape = {key: _architecture_value(source, key) for key in ARCHITECTURE if key in known}
            masks = lowercase_keys(experiment).get("action_masks", bool(source.get("action_masks")))
            return replaced(experiment, params=replaced(params, **shape), action_masks=masks)
    return experiment


def _architecture_value(spec: dict[str, Any], name: str) -> Any:
    return spec["params"].get(name, {"encoder": "mlp", "use_sde": False}.get(name))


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
    for name in ARCHITECTURE:
        if _architecture_value(spec, name) != (required := _architecture_value(source, name)):
            yield Problem(
                f"params.{name}", f"Must be {str(required).lower()}, as in the snapshot of start_from."
            )
