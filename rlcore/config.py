"""The settings that the loop and the sampler read from every algorithm's `Config`."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field
from pydantic.fields import FieldInfo

from rlcore.spec.fields import ANY_CASE, SPLIT_WIDTHS, Count, Real, Settings

Widths = Annotated[
    tuple[Annotated[Count, Field(ge=1, le=8192)], ...], Field(min_length=1, max_length=16), SPLIT_WIDTHS
]
Activation = Annotated[Literal["tanh", "relu", "elu"], ANY_CASE]


class Preset(NamedTuple):
    """Settings tuned for one environment, and the budget that they were tuned for."""

    steps: int
    params: dict[str, Any]


class Traits(NamedTuple):
    basic: bool = False
    """The launch form shows it without unfolding."""
    shapes_state: bool = False
    """What a snapshot holds depends on it, so a fork cannot change it."""
    affects_training: bool = True


def setting(
    default: Any,
    description: str,
    *,
    basic: bool = False,
    shapes_state: bool = False,
    affects_training: bool = True,
    **bounds: Any,
) -> Any:
    """One field of a `Config`. `bounds` are pydantic's: `ge`, `gt`, `le` and `lt`."""
    extra = Traits(basic, shapes_state, affects_training)._asdict()
    return Field(default, description=description, json_schema_extra=extra, validate_default=True, **bounds)


def traits(field: FieldInfo) -> Traits:
    extra = field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}
    return Traits(**{name: bool(extra[name]) for name in Traits._fields if name in extra})


class AlgorithmConfig(Settings):
    n_envs: Count = setting(
        1, "Copies of the environment that are stepped together.", ge=1, le=4096, shapes_state=True
    )
    subprocess_envs: bool = setting(
        False, "Step each copy in a process of its own. Pays for slow environments.", affects_training=False
    )
    normalize_observations: bool = setting(
        False, "Standardise observations by their running mean and deviation.", shapes_state=True
    )

    def gradient_steps_in(self, steps: int) -> int:
        """About how many gradient steps a budget holds. It decides whether compiling pays."""
        return 0

    def transitions_held(self, steps: int) -> int:
        """The most transitions that are in memory at once within a budget."""
        return 0


class DiscountedConfig(AlgorithmConfig):
    gamma: Real = setting(0.99, "Discount per step on future rewards.", ge=0, le=1, basic=True)
    normalize_rewards: bool = setting(
        False, "Scale rewards by the deviation of the running return. Curves stay raw.", shapes_state=True
    )
