"""The settings that the loop and the sampler read from every algorithm's `Config`."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, TypeVar

from pydantic import Field, create_model

from rlcore.core.errors import Problem
from rlcore.core.fields import ANY_CASE, SPLIT_WIDTHS, Count, Real, StrictModel
from rlcore.core.hyperparameters import hyperparameter
from rlcore.envs.images import convolution_problem

if TYPE_CHECKING:
    from rlcore.envs.catalog import EnvProperties

Width = Annotated[Count, Field(ge=1, le=8192)]
Widths = Annotated[tuple[Width, ...], Field(min_length=1, max_length=16), SPLIT_WIDTHS]
Activation = Annotated[Literal["tanh", "relu", "elu"], ANY_CASE]


class Preset(NamedTuple):
    """Settings tuned for one environment, and the budget that they were tuned for."""

    steps: int
    params: dict[str, Any]


class AlgorithmConfig(StrictModel):
    eager_only: ClassVar[bool] = False
    """For an algorithm that takes no step through `Context.gradient_step`, and so has nothing to compile."""
    assumed_when_absent: ClassVar[Mapping[str, Any]] = {}
    """What a stored run that is older than a setting did, where that is not the setting's default."""

    n_envs: Count = hyperparameter(
        1, "Copies of the environment that are stepped together.", ge=1, le=4096, shapes_state=True
    )
    subprocess_envs: bool = hyperparameter(
        False, "Step each copy in a process of its own. Pays for slow environments.", affects_training=False
    )
    normalize_observations: bool = hyperparameter(
        False, "Standardise observations by their running mean and deviation.", shapes_state=True
    )

    def gradient_steps_in(self, steps: int) -> int:
        """About how many gradient steps a budget holds. It decides whether compiling pays."""
        return 0

    def transitions_held(self, steps: int) -> int:
        """The most transitions that are in memory at once within a budget."""
        return 0

    def problems_with(self, env: "EnvProperties") -> Iterator[Problem]:
        """Settings that cannot work on this environment, by their own names."""
        yield from ()


class DiscountedConfig(AlgorithmConfig):
    gamma: Real = hyperparameter(0.99, "Discount per step on future rewards.", ge=0, le=1, basic=True)
    normalize_rewards: bool = hyperparameter(
        False, "Scale rewards by the deviation of the running return. Curves stay raw.", shapes_state=True
    )
    clip_rewards: bool = hyperparameter(False, "Learn from rewards cut to between -1 and 1. Curves stay raw.")


class EpisodicConfig(AlgorithmConfig):
    """For algorithms that learn from whole episodes, and so take the end of one for the end of all reward."""

    max_episode_length: Count = hyperparameter(
        10_000, "Steps after which a training episode is cut.", ge=1, le=10**7, shapes_state=True
    )


class NetworkConfig(AlgorithmConfig):
    assumed_when_absent = {"encoder": "mlp"}

    net_arch: Widths = hyperparameter(
        (64, 64), "Hidden widths of each network.", shapes_state=True, basic=True
    )
    activation: Activation = hyperparameter("relu", "The hidden layers' non-linearity.", shapes_state=True)
    encoder: Annotated[Literal["auto", "mlp", "nature_cnn", "impala_cnn"], ANY_CASE] = hyperparameter(
        "auto",
        "What reads images before the hidden layers. auto: nature_cnn for bytes of 36 by 36 or more.",
        shapes_state=True,
    )

    def problems_with(self, env: "EnvProperties") -> Iterator[Problem]:
        yield from super().problems_with(env)
        if reason := convolution_problem(self.encoder, env.observation_space):
            yield Problem("encoder", reason)


ConfigClass = TypeVar("ConfigClass", bound=type[AlgorithmConfig])


def defaults(**values: Any) -> Callable[[ConfigClass], ConfigClass]:
    """A class decorator that gives inherited settings other defaults."""

    def changed(config: Any) -> Any:
        fields: dict[str, Any] = {}
        for name, value in values.items():
            field = config.model_fields[name].asdict()
            kind, attributes = field["annotation"], Field(**field["attributes"] | {"default": value})
            fields[name] = Annotated[kind, *field["metadata"], attributes]
        return create_model(config.__name__, __base__=config, __module__=config.__module__, **fields)

    return changed
