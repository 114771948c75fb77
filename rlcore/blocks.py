"""The public building blocks of algorithms. Each must keep working, so add to them sparingly.

`rldeck eject` copies whatever else an algorithm uses into the user's file. `scripts/blocks_page.py` makes
the reference page from their docstrings, with the sections of `__all__`.
"""

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.actor_critic import ActorCritic, StochasticActor
from rlcore.algorithms.common.config import (
    EpisodicConfig,
    EvolutionConfig,
    OfflineConfig,
    OffPolicyConfig,
    RolloutConfig,
    with_defaults,
)
from rlcore.algorithms.common.experience_replay import ExperienceReplay
from rlcore.algorithms.common.losses import (
    clipped_surrogate,
    normalize_advantages,
    policy_gradient_loss,
    quantile_huber_loss,
    ratio_metrics,
    temperature_loss,
    weighted_mean,
)
from rlcore.algorithms.common.lstm import lstm_network
from rlcore.algorithms.common.q_learning import (
    EpsilonGreedy,
    dueling_q_values,
    greedy_action,
    q_head,
    q_network,
)
from rlcore.algorithms.common.rollouts import minibatches, random_minibatches, rollout_with_gae
from rlcore.algorithms.common.soft_actor import SoftActor, TwinCritics
from rlcore.core import heartbeat
from rlcore.core.errors import Problem
from rlcore.core.fields import Count, Real
from rlcore.core.protocols import Array
from rlcore.core.schedules import Coefficient, Rate
from rlcore.core.transitions import Transitions
from rlcore.data.normalizer import Normalizer, RunningMoments
from rlcore.data.replay.segments import SegmentReplayBuffer
from rlcore.data.returns import discounted_cumsum, explained_variance, generalized_advantages
from rlcore.envs.catalog import EnvProperties
from rlcore.envs.images import chosen_encoder
from rlcore.envs.multi_agent.team import Team
from rlcore.envs.spaces import ActionCodec
from rlcore.nn.distributions import ActionDistribution, select
from rlcore.nn.inference import Predictor
from rlcore.nn.networks import PolyakUpdate, frozen_copy, hidden_layers, mlp, predict
from rlcore.nn.noisy_layers import NoisyNetwork
from rlcore.nn.policies import DeterministicPolicy, FunctionPolicy
from rlcore.nn.recurrent import LSTMNetwork, RecurrentPolicy
from rlcore.optim.gradient_step import PRIORITY, GradientStep, LossAndMetrics

__all__ = [  # noqa: RUF022
    # Configs
    "RolloutConfig",
    "OffPolicyConfig",
    "OfflineConfig",
    "EpisodicConfig",
    "EvolutionConfig",
    "with_defaults",
    "hp",
    "Count",
    "Real",
    "Rate",
    "Coefficient",
    "Problem",
    "EnvProperties",
    "Team",
    # Networks
    "mlp",
    "hidden_layers",
    "chosen_encoder",
    "StochasticActor",
    "ActorCritic",
    "SoftActor",
    "TwinCritics",
    "q_network",
    "q_head",
    "dueling_q_values",
    "NoisyNetwork",
    "lstm_network",
    "LSTMNetwork",
    "frozen_copy",
    "PolyakUpdate",
    "predict",
    "Predictor",
    # Distributions and policies
    "ActionCodec",
    "ActionDistribution",
    "select",
    "greedy_action",
    "EpsilonGreedy",
    "DeterministicPolicy",
    "RecurrentPolicy",
    "FunctionPolicy",
    # Losses
    "normalize_advantages",
    "policy_gradient_loss",
    "clipped_surrogate",
    "ratio_metrics",
    "weighted_mean",
    "temperature_loss",
    "quantile_huber_loss",
    # Rollouts and returns
    "Array",
    "Transitions",
    "Normalizer",
    "RunningMoments",
    "rollout_with_gae",
    "generalized_advantages",
    "discounted_cumsum",
    "explained_variance",
    "minibatches",
    "random_minibatches",
    # Replay
    "ExperienceReplay",
    "SegmentReplayBuffer",
    # The gradient step
    "GradientStep",
    "LossAndMetrics",
    "PRIORITY",
    "heartbeat",
]
