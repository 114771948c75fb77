"""The base classes of algorithms' configs: one for all, and one above it for each way of collecting data."""

import operator
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, TypeVar

from pydantic import Field, SerializerFunctionWrapHandler, create_model, model_serializer

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.network_options import network_problems
from rlcore.core.errors import Problem
from rlcore.core.fields import ANY_CASE, Count, Real, StrictModel
from rlcore.core.hyperparameters import hyperparameter, traits
from rlcore.core.schedules import Share
from rlcore.envs.spaces import ActionCodec
from rlcore.spec.experiment import ONE_OR_MORE, Label

if TYPE_CHECKING:
    from rlcore.envs.catalog import EnvProperties

PRIORITIZED, HINDSIGHT = {"replay": "prioritized"}, {"replay": "hindsight"}
# Runs that were stored without an `encoder` read images with an MLP.
WITHOUT_ENCODER: Mapping[str, Any] = {"encoder": "mlp"}


class Preset(NamedTuple):
    """Hyperparameters tuned for one environment, and the budget in steps that they were tuned for."""

    steps: int
    params: dict[str, Any]


class AlgorithmConfig(StrictModel):
    """The hyperparameters that every algorithm has."""

    eager_only: ClassVar[bool] = False
    """For an algorithm that takes no step through `Context.gradient_step`, and so has nothing to compile."""
    assumed_when_absent: ClassVar[Mapping[str, Any]] = {}
    """The values for a stored run that is older than a hyperparameter, where they are not its default."""
    critic_key: ClassVar[str] = ""
    """An actor-critic's key in `net_arch` beside `pi`: `vf` for state values, or `qf` for Q-values."""
    has_training_mode: ClassVar[bool] = True
    """False where the policy is trained in acting mode, and so can have no Dropout or BatchNorm."""
    extension_hooks: ClassVar[tuple[str, ...]] = ()
    """Which of an extension's `observe`, `reward` and `transform` it has the sampler call."""

    n_envs: hp.NEnvs = 1
    subprocess_envs: bool = hyperparameter(
        False,
        "Subprocess environments, in as many processes as resources.cpus. Worth it for slow ones.",
        affects_training=False,
    )
    normalize_observations: hp.NormalizeObservations = False

    @model_serializer(mode="wrap")
    def _omit_defaults(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {name: value for name, value in dump(self).items() if not self._is_omitted(name)}

    def _is_omitted(self, name: str) -> bool:
        if not ((field := type(self).model_fields.get(name)) and traits(field).omit_default):
            return False
        is_idle = any(getattr(self, other) != value for other, value in traits(field).only_with.items())
        value = getattr(self, name)
        return is_idle or value == field.default == self.assumed_when_absent.get(name, value)

    def gradient_steps_in(self, steps: int) -> int:
        """About how many gradient steps a budget holds. It decides whether compiling is worth it."""
        return 0

    def transitions_held(self, steps: int) -> int:
        """The most transitions that are in memory at once within a budget."""
        return 0

    def problems_with(self, env: "EnvProperties") -> Iterator[Problem]:
        """The hyperparameters that cannot work on this environment."""
        yield from ()


class DiscountedConfig(AlgorithmConfig):
    """With a discount factor, and the scaling and clipping of rewards."""

    gamma: hp.Gamma = 0.99
    normalize_rewards: hp.NormalizeRewards = False
    clip_rewards: hp.ClipRewards = False


class RolloutConfig(AlgorithmConfig):
    """For algorithms that learn from rollouts of a fixed length, as on-policy ones do."""

    assumed_when_absent = WITHOUT_ENCODER
    critic_key = "vf"
    extension_hooks: ClassVar[tuple[str, ...]] = ("observe", "reward")

    gamma: hp.Gamma = 0.99
    normalize_rewards: hp.NormalizeRewards = False
    clip_rewards: hp.ClipRewards = False
    net_arch: hp.NetArch = (64, 64)
    activation: hp.Activation = "tanh"
    layer_norm: hp.LayerNorm = False
    residual: hp.Residual = False
    dropout: hp.Dropout = 0.0
    ortho_init: hp.OrthoInit = True
    encoder: hp.EncoderName = "auto"
    encoder_args: hp.EncoderArgs = {}
    optimizer: hp.Optimizer = "adam"
    optimizer_args: hp.OptimizerArgs = {}
    weight_decay: hp.WeightDecay = None
    n_steps: hp.RolloutSteps = 2048

    def transitions_held(self, steps: int) -> int:
        return self.n_steps * self.n_envs

    def problems_with(self, env: "EnvProperties") -> Iterator[Problem]:
        yield from network_problems(self, env)
        if env.has_reset_steps and self.n_steps < 2:
            yield Problem("n_steps", f"Must be at least 2, as {env.id} spends a step on each reset.")
        if getattr(self, "use_sde", False) and not ActionCodec(env.action_space).continuous:
            yield Problem("use_sde", f"gSDE is noise on continuous actions, and {env.id} has none.")


class OffPolicyConfig(AlgorithmConfig):
    """For off-policy algorithms, which learn from a replay buffer."""

    assumed_when_absent = WITHOUT_ENCODER
    critic_key = "qf"
    extension_hooks = ("observe", "reward", "transform")

    gamma: hp.Gamma = 0.99
    normalize_rewards: hp.NormalizeRewards = False
    clip_rewards: hp.ClipRewards = False
    buffer_size: hp.BufferSize = 1_000_000
    n_steps: Count = hyperparameter(
        1, "N-step returns: the rewards that are summed before bootstrapping.", ge=1, le=100
    )
    update_unit: hp.UpdateUnit = "steps"
    learning_starts: hp.LearningStarts = 100
    train_freq: Count = hyperparameter(
        1,
        "Training frequency: steps of each environment, or episodes, between rounds of updates.",
        ge=1,
        le=10**6,
    )
    gradient_steps: hp.GradientSteps = 1
    net_arch: hp.NetArch = (64, 64)
    activation: hp.Activation = "relu"
    layer_norm: hp.LayerNorm = False
    residual: hp.Residual = False
    dropout: hp.Dropout = 0.0
    ortho_init: hp.OrthoInit = False
    encoder: hp.EncoderName = "auto"
    encoder_args: hp.EncoderArgs = {}
    optimizer: hp.Optimizer = "adam"
    optimizer_args: hp.OptimizerArgs = {}
    weight_decay: hp.WeightDecay = None
    learning_rate: hp.LearningRate = 3e-4
    batch_size: hp.BatchSize = 256
    replay: Annotated[Literal["uniform", "prioritized", "hindsight"], ANY_CASE] = hyperparameter(
        "uniform",
        "Replay buffer: uniform, prioritized by TD error (PER), or with hindsight goals (HER).",
        shapes_state=True,
    )
    prioritized_replay_alpha: Real = hyperparameter(
        0.6,
        "Priority exponent (alpha). 0 samples uniformly.",
        ge=0,
        le=1,
        shapes_state=True,
        only_with=PRIORITIZED,
    )
    prioritized_replay_beta: Share = hyperparameter(
        "lin_0.4_to_1.0",
        "Importance sampling exponent (beta). 1 corrects all the bias.",
        only_with=PRIORITIZED,
    )
    n_sampled_goal: Count = hyperparameter(
        4, "Relabelled transitions for each one with its original goal.", ge=1, le=1000, only_with=HINDSIGHT
    )
    goal_selection_strategy: Annotated[Literal["future", "final", "episode"], ANY_CASE] = hyperparameter(
        "future",
        "Goal selection strategy: which step of the episode gives the new goal.",
        only_with=HINDSIGHT,
    )
    info_keys: Annotated[tuple[Label, ...], Field(max_length=50), ONE_OR_MORE] = hyperparameter(
        (),
        "Keys of info to store in replay, for compute_reward. Default: those that it is seen to read.",
        shapes_state=True,
        only_with=HINDSIGHT,
        exclude_if=operator.not_,
    )

    @property
    def update_period(self) -> int:
        """The steps over all environments, or the episodes, between rounds of updates."""
        return self.train_freq * (1 if self.update_unit == "episodes" else self.n_envs)

    def updates_by(self, count: int) -> int:
        """The updates that are due in all, after so many steps or episodes.

        That is `updates <= (count - learning_starts) * gradient_steps / train_freq`, checked once a period,
        after ReinforcementLearning.jl's insert-sample ratio.
        """
        if count < max(self.learning_starts, 1):
            return 0
        return (count - self.learning_starts) // self.update_period * self.gradient_steps + 1

    def gradient_steps_in(self, steps: int) -> int:
        # Episode lengths are unknown beforehand, so a schedule by episodes never asks for compiling.
        return self.updates_by(steps) if self.update_unit == "steps" else 0

    def transitions_held(self, steps: int) -> int:
        return min(self.buffer_size, steps)

    def problems_with(self, env: "EnvProperties") -> Iterator[Problem]:
        yield from network_problems(self, env)
        if env.has_reset_steps and self.buffer_size < 2 * self.n_envs:
            yield Problem(
                "buffer_size", f"Must be at least twice n_envs, as {env.id} spends a step on each reset."
            )
        if self.replay == "hindsight" and not env.has_goals:
            yield Problem(
                "replay",
                f"hindsight needs goals, and {env.id} has none: a Dict observation with an achieved_goal and "
                "a desired_goal of one shape, a compute_reward method, and no frame_stack.",
            )
        if self.replay == "hindsight" and self.n_steps > 1:
            yield Problem(
                "n_steps", "Must be 1 with hindsight, since later steps were taken for another goal."
            )


class OfflineConfig(AlgorithmConfig):
    """For offline RL. The budget counts updates, and the environment serves only to evaluate."""

    assumed_when_absent = WITHOUT_ENCODER
    critic_key = "qf"
    extension_hooks = ("transform",)
    # Not a hyperparameter here, as no environment is stepped.
    n_envs: ClassVar[int] = 1  # type: ignore[misc]
    # Pauses, snapshots and evaluations fall between iterations.
    updates_per_iteration: ClassVar[int] = 10

    normalize_observations: hp.NormalizeObservations = True
    net_arch: hp.NetArch = (64, 64)
    activation: hp.Activation = "relu"
    layer_norm: hp.LayerNorm = False
    residual: hp.Residual = False
    dropout: hp.Dropout = 0.0
    ortho_init: hp.OrthoInit = False
    encoder: hp.EncoderName = "auto"
    encoder_args: hp.EncoderArgs = {}
    optimizer: hp.Optimizer = "adam"
    optimizer_args: hp.OptimizerArgs = {}
    weight_decay: hp.WeightDecay = None

    def gradient_steps_in(self, steps: int) -> int:
        return steps

    def problems_with(self, env: "EnvProperties") -> Iterator[Problem]:
        yield from network_problems(self, env)


class EpisodicConfig(AlgorithmConfig):
    """For algorithms that learn from whole episodes, and so never bootstrap at a time limit."""

    assumed_when_absent = WITHOUT_ENCODER

    max_episode_length: hp.MaxEpisodeLength = 10_000
    gamma: hp.Gamma = 0.99
    net_arch: hp.NetArch = (64, 64)
    activation: hp.Activation = "tanh"
    layer_norm: hp.LayerNorm = False
    residual: hp.Residual = False
    dropout: hp.Dropout = 0.0
    ortho_init: hp.OrthoInit = True
    encoder: hp.EncoderName = "auto"
    encoder_args: hp.EncoderArgs = {}
    optimizer: hp.Optimizer = "adam"
    optimizer_args: hp.OptimizerArgs = {}
    weight_decay: hp.WeightDecay = None
    log_std_init: hp.LogStdInit = 0.0

    def problems_with(self, env: "EnvProperties") -> Iterator[Problem]:
        yield from network_problems(self, env)


class EvolutionConfig(AlgorithmConfig):
    """For evolution strategies, which score whole episodes of a population of policies."""

    eager_only = True

    n_envs: hp.NEnvs = 8
    max_episode_length: hp.MaxEpisodeLength = 10_000
    net_arch: hp.Widths = hyperparameter(
        (16,),
        "Network architecture: the widths of the hidden layers. []: a linear policy.",
        shapes_state=True,
        basic=True,
    )
    activation: Annotated[Literal["tanh", "relu", "elu"], ANY_CASE] = hyperparameter(
        "tanh", "Activation function of the hidden layers.", shapes_state=True
    )
    pop_size: Count = hyperparameter(
        32, "Population size: the candidates in a generation.", ge=4, le=10**4, basic=True, shapes_state=True
    )
    n_eval_episodes: Count = hyperparameter(
        1, "Episodes whose mean return is a candidate's fitness.", ge=1, le=1000
    )
    sigma_init: Real = hyperparameter(
        0.5, "Initial standard deviation of the weights.", gt=0, le=100, basic=True, shapes_state=True
    )


NetworkConfig = RolloutConfig | OffPolicyConfig | OfflineConfig | EpisodicConfig
"""A config with the hyperparameters of networks and of an optimizer."""

Config = TypeVar("Config", bound=AlgorithmConfig)


def with_defaults(config: type[Config], name: str, **defaults: Any) -> type[Config]:
    """A subclass of this name, in which those hyperparameters have other defaults."""
    fields: dict[str, Any] = {}
    for field_name, default in defaults.items():
        field = config.model_fields[field_name].asdict()
        annotation, attributes = field["annotation"], Field(**field["attributes"] | {"default": default})
        fields[field_name] = Annotated[annotation, *field["metadata"], attributes]
    return create_model(name, __base__=config, **fields)
