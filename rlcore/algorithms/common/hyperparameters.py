"""Hyperparameters that mean the same in many algorithms, as field types. Each config gives its own default.

Their names are Stable-Baselines3's, where it has them.
"""

from typing import Annotated, Literal

from pydantic import Field

from rlcore.core.fields import ANY_CASE, SPLIT_WIDTHS, Count, Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.schedules import Coefficient, Rate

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

Width = Annotated[Count, Field(ge=1, le=8192)]
NetArch = Annotated[
    tuple[Width, ...],
    Field(min_length=1, max_length=16),
    SPLIT_WIDTHS,
    hyperparameter(
        ..., "Network architecture: the widths of the hidden layers.", shapes_state=True, basic=True
    ),
]
Activation = Annotated[
    Literal["tanh", "relu", "elu"],
    ANY_CASE,
    hyperparameter(..., "Activation function of the hidden layers.", shapes_state=True),
]
EncoderName = Annotated[
    Literal["auto", "mlp", "nature_cnn", "impala_cnn", "small_cnn"],
    ANY_CASE,
    hyperparameter(
        ...,
        "Encoder (features extractor) for images. auto: nature_cnn for uint8 images of 36 by 36 or more, "
        "and small_cnn on MiniGrid and MinAtar.",
        shapes_state=True,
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

# Q-learning

TargetUpdateInterval = Annotated[
    Count, hyperparameter(..., "Target network update interval, in environment steps.", ge=1, le=10**9)
]
DoubleQ = Annotated[bool, hyperparameter(..., "Double Q-learning: the online network picks the next action.")]
Dueling = Annotated[
    bool,
    hyperparameter(
        ..., "Dueling network: separate outputs for the state value and the advantages.", shapes_state=True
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
