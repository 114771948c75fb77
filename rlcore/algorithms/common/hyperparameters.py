"""Hyperparameters that mean the same in many algorithms, as field types. Each config gives its own default.

Write one as `gamma: hp.Gamma = 0.99`. Their names are Stable-Baselines3's, where it has them.
"""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag

from rlcore.core.fields import ANY_CASE, SPLIT_WIDTHS, Count, Real, short_repr
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.references import is_reference
from rlcore.core.schedules import Coefficient, Rate
from rlcore.spec.experiment import Label, PlainValues

# Environments

NEnvs = Annotated[
    Count,
    hyperparameter(
        ..., "Number of environments that are stepped in parallel.", ge=1, le=4096, shapes_state=True
    ),
]
NormalizeObservations = Annotated[
    bool,
    hyperparameter(
        ..., "Observation normalization, by the running mean and standard deviation.", shapes_state=True
    ),
]
NormalizeRewards = Annotated[
    bool,
    hyperparameter(
        ...,
        "Reward scaling, by the standard deviation of the discounted return. Curves stay raw.",
        shapes_state=True,
    ),
]
ClipRewards = Annotated[bool, hyperparameter(..., "Reward clipping to between -1 and 1. Curves stay raw.")]
TerminalOnLifeLoss = Annotated[
    bool,
    hyperparameter(
        ...,
        "Terminal on life loss, for Atari: values end where a life does. The game and its score go on.",
        omit_default=True,
    ),
]
MaxEpisodeLength = Annotated[
    Count,
    hyperparameter(
        ...,
        "Maximum length of a training episode, after which it is truncated.",
        ge=1,
        le=10**7,
        shapes_state=True,
    ),
]
Gamma = Annotated[Real, hyperparameter(..., "Discount factor.", ge=0, le=1, basic=True)]

# Networks


def _activation_name(given: Any) -> Any:
    """As torch spells it too: nn.LeakyReLU."""
    name = given.strip().lower().rpartition(".")[2] if isinstance(given, str) else given
    return {"leakyrelu": "leaky_relu", "swish": "silu"}.get(name, name) if isinstance(name, str) else name


def _own_class(name: str) -> str:
    if not is_reference(name):
        raise ValueError(f"Name your own as module:Class, not {short_repr(name)}.")
    return name


OwnClass = Annotated[Label, AfterValidator(_own_class)]
BUILT_IN_IN_ANY_CASE = BeforeValidator(
    lambda name: name.strip().lower() if isinstance(name, str) and not is_reference(name) else name
)

Width = Annotated[Count, Field(ge=1, le=8192)]
Widths = Annotated[tuple[Width, ...], Field(max_length=16), SPLIT_WIDTHS]
NetArch = Annotated[
    Annotated[Widths, Tag("all")]
    | Annotated[dict[Annotated[Literal["pi", "vf", "qf"], ANY_CASE], Widths], Tag("each")],
    Discriminator(lambda given: "each" if isinstance(given, dict) else "all"),
    hyperparameter(
        ...,
        "Network architecture: the widths of the hidden layers. An actor-critic also takes "
        "{pi: [64], vf: [256]}, or qf for a critic of Q-values.",
        shapes_state=True,
        basic=True,
    ),
]
Activation = Annotated[
    Literal["tanh", "relu", "elu", "leaky_relu", "gelu", "silu", "mish", "selu"],
    BeforeValidator(_activation_name),
    hyperparameter(..., "Activation function of the hidden layers.", shapes_state=True),
]
LayerNorm = Annotated[
    bool,
    hyperparameter(
        ..., "Layer normalization, before each hidden activation.", shapes_state=True, omit_default=True
    ),
]
Residual = Annotated[
    bool,
    hyperparameter(
        ...,
        "Residual blocks with layer normalization, as in SimBa: one for each width of net_arch.",
        shapes_state=True,
        omit_default=True,
    ),
]
Dropout = Annotated[
    Real,
    hyperparameter(
        ...,
        "Dropout rate of the hidden layers. An actor-critic has it in its critics only.",
        ge=0,
        lt=1,
        shapes_state=True,
        omit_default=True,
    ),
]
OrthoInit = Annotated[
    bool,
    hyperparameter(
        ...,
        "Orthogonal initialization, in place of torch's. Your own encoder keeps its own.",
        shapes_state=True,
        omit_default=True,
    ),
]
EncoderName = Annotated[
    Literal["auto", "mlp", "nature_cnn", "impala_cnn", "small_cnn", "sb3_cnn", "drq_cnn"] | OwnClass,
    BUILT_IN_IN_ANY_CASE,
    hyperparameter(
        ...,
        "Encoder (features extractor), or your own as module:Class. auto: nature_cnn for uint8 images of "
        "36 by 36 or more, small_cnn on MiniGrid and MinAtar, and drq_cnn in drq-v2. sb3_cnn: nature_cnn and "
        "a linear layer.",
        shapes_state=True,
    ),
]
EncoderArgs = Annotated[
    PlainValues,
    hyperparameter(
        ...,
        "Keyword arguments of your own encoder, after the observation space. sb3_cnn takes features_dim.",
        shapes_state=True,
        omit_default=True,
    ),
]
ShareFeaturesExtractor = Annotated[
    bool,
    hyperparameter(
        ...,
        "Shared encoder for actor and critic, where there is one. Off-policy, only the critic trains it.",
        shapes_state=True,
        omit_default=True,
    ),
]
LSTMHiddenSize = Annotated[
    Width, hyperparameter(..., "Hidden size of each LSTM.", shapes_state=True, basic=True)
]
NCritics = Annotated[
    Count, hyperparameter(..., "Number of critics in the ensemble.", ge=1, le=100, shapes_state=True)
]

# Optimization

LearningRate = Annotated[
    Rate,
    hyperparameter(..., "Learning rate. lin_3e-4 is a schedule that falls linearly to zero.", basic=True),
]
Optimizer = Annotated[
    Literal["adam", "adamw", "rmsprop", "sgd"] | OwnClass,
    BUILT_IN_IN_ANY_CASE,
    hyperparameter(
        ...,
        "Optimizer, or any as module:Class, such as torch.optim:RAdam.",
        shapes_state=True,
        omit_default=True,
    ),
]
OptimizerArgs = Annotated[
    PlainValues,
    hyperparameter(
        ...,
        "Keyword arguments of the optimizer, as torch names them: {eps: 1e-5, betas: [0.9, 0.99]}.",
        shapes_state=True,
        omit_default=True,
    ),
]
WeightDecay = Annotated[
    Annotated[Real, Field(ge=0, le=100)] | None,
    hyperparameter(
        ..., "Weight decay. Default: the optimizer's own, which is 0.01 for adamw.", omit_default=True
    ),
]
CriticLearningRate = Annotated[Rate, hyperparameter(..., "Learning rate of the critic.")]
BatchSize = Annotated[
    Count, hyperparameter(..., "Minibatch size, in transitions.", ge=1, le=10**6, basic=True)
]
MaxGradNorm = Annotated[
    Real, hyperparameter(..., "Gradient clipping: the maximum norm. 0: no clipping.", ge=0, le=10**6)
]

# Policy gradients

RolloutSteps = Annotated[
    Count, hyperparameter(..., "Rollout length, in steps of each environment.", ge=1, le=10**6, basic=True)
]
GAELambda = Annotated[
    Real, hyperparameter(..., "GAE lambda. Lower values have less variance and more bias.", ge=0, le=1)
]
NormalizeAdvantage = Annotated[bool, hyperparameter(..., "Advantage normalization, within each minibatch.")]
NEpochs = Annotated[Count, hyperparameter(..., "Number of epochs over each rollout.", ge=1, le=1000)]
ClipRange = Annotated[
    Rate, hyperparameter(..., "Clip range (epsilon) of the probability ratio in PPO's objective.")
]
EntCoef = Annotated[
    Coefficient, hyperparameter(..., "Entropy coefficient. Higher values keep the policy exploring.")
]
VFCoef = Annotated[Real, hyperparameter(..., "Value function coefficient in the loss.", ge=0, le=100)]
LogStdInit = Annotated[
    Real,
    hyperparameter(
        ..., "Initial log standard deviation of continuous actions.", ge=-10, le=2, shapes_state=True
    ),
]
UseSDE = Annotated[
    bool,
    hyperparameter(
        ..., "gSDE: generalized state-dependent exploration, which is smooth in time.", shapes_state=True
    ),
]
SDESampleFreq = Annotated[
    Count,
    hyperparameter(
        ...,
        "gSDE sampling interval: steps between draws of the noise matrix.",
        ge=1,
        le=10**6,
        only_with={"use_sde": True},
    ),
]
NCriticUpdates = Annotated[
    Count, hyperparameter(..., "Number of epochs of the critic over each rollout.", ge=1, le=1000)
]
CriticBatchSize = Annotated[
    Count, hyperparameter(..., "Minibatch size of the critic, in transitions.", ge=1, le=10**6)
]

# Trust regions

TargetKL = Annotated[
    Rate,
    hyperparameter(
        ..., "Trust region size: the KL divergence by which an update may move the policy.", basic=True
    ),
]
CGMaxSteps = Annotated[Count, hyperparameter(..., "Conjugate gradient iterations.", ge=1, le=1000)]
Damping = Annotated[
    Real, hyperparameter(..., "Damping that is added to the Fisher matrix's diagonal.", gt=0, le=100)
]
LineSearchMaxIter = Annotated[
    Count, hyperparameter(..., "Line search iterations. 0: always take the full step.", ge=0, le=100)
]
LineSearchShrinkingFactor = Annotated[
    Real, hyperparameter(..., "Line search factor by which each iteration shortens the step.", gt=0, lt=1)
]

# Weighted maximum likelihood

FitSteps = Annotated[Count, hyperparameter(..., "Gradient steps in each fit of the policy.", ge=1, le=10**5)]
FitBatchSize = Annotated[Count, hyperparameter(..., "Minibatch size, in transitions.", ge=1, le=10**6)]

# Off-policy methods

BufferSize = Annotated[
    Count, hyperparameter(..., "Replay buffer size, in transitions.", ge=1, le=10**8, shapes_state=True)
]
UpdateUnit = Annotated[
    Literal["steps", "episodes"],
    ANY_CASE,
    hyperparameter(..., "Unit of learning_starts and train_freq: steps, or finished episodes."),
]
LearningStarts = Annotated[
    Count,
    hyperparameter(
        ..., "Warm-up: steps, or episodes, of random actions before the first update.", ge=0, le=10**9
    ),
]
GradientSteps = Annotated[
    Count,
    hyperparameter(
        ...,
        "Gradient steps in each round of updates. Over train_freq, it is the replay ratio.",
        ge=1,
        le=10**5,
    ),
]
Tau = Annotated[
    Real,
    hyperparameter(..., "Polyak update coefficient of the target networks. 1 is a hard update.", gt=0, le=1),
]

OfflineRatio = Annotated[
    Real,
    hyperparameter(
        ...,
        "Share of each minibatch that comes from the spec's dataset, if it has one, as in RLPD.",
        gt=0,
        lt=1,
        omit_default=True,
    ),
]

# Q-learning

TargetUpdateInterval = Annotated[
    Count, hyperparameter(..., "Target network update interval, in environment steps.", ge=1, le=10**9)
]
DoubleQ = Annotated[bool, hyperparameter(..., "Double Q-learning: the online network picks the next action.")]
Dueling = Annotated[
    bool,
    hyperparameter(
        ..., "Dueling network: separate streams for the state value and the advantages.", shapes_state=True
    ),
]
DuelingLayers = Annotated[
    Count,
    hyperparameter(
        ...,
        "Dueling layers: how many of the last hidden layers each stream has to itself.",
        ge=0,
        le=16,
        shapes_state=True,
        only_with={"dueling": True},
        omit_default=True,
    ),
]
InitialEpsilon = Annotated[
    Real, hyperparameter(..., "Initial epsilon of epsilon-greedy exploration.", ge=0, le=1)
]
FinalEpsilon = Annotated[
    Real, hyperparameter(..., "Final epsilon of epsilon-greedy exploration.", ge=0, le=1)
]
ExplorationFraction = Annotated[
    Real,
    hyperparameter(
        ..., "Exploration fraction: the share of training over which epsilon decays.", gt=0, le=1, basic=True
    ),
]

# Soft and deterministic actor-critics

Temperature = Annotated[
    Annotated[Real, Field(ge=0, le=100)] | Literal["auto"],
    ANY_CASE,
    hyperparameter(..., "Entropy coefficient, or temperature (alpha). auto: it is learned."),
]
TargetEntropy = Annotated[
    Annotated[Real, Field(ge=-1000, le=1000)] | Literal["auto"],
    ANY_CASE,
    hyperparameter(..., "Target entropy for a learned temperature. auto: minus the action's dimension."),
]
PolicyDelay = Annotated[
    Count, hyperparameter(..., "Policy delay: critic updates for each actor update.", ge=1, le=1000)
]
TargetPolicyNoise = Annotated[
    Real, hyperparameter(..., "Target policy smoothing: the standard deviation of its noise.", ge=0, le=10)
]
TargetNoiseClip = Annotated[
    Real, hyperparameter(..., "Target policy smoothing: the limit of its noise.", ge=0, le=10)
]

# MAML

TaskEpisodes = Annotated[
    Count,
    hyperparameter(
        ..., "Episodes of a task before each inner step, and after the last.", ge=1, le=10**4, basic=True
    ),
]
InnerLearningRate = Annotated[
    Real,
    hyperparameter(
        ..., "Inner learning rate, with which the policy adapts to a task.", gt=0, le=100, basic=True
    ),
]
InnerSteps = Annotated[
    Count, hyperparameter(..., "Inner gradient steps of adaptation, each on fresh episodes.", ge=1, le=10)
]
