"""Independent PPO (de Witt et al. 2020, arXiv:2011.09533) and MAPPO (Yu et al. 2022, arXiv:2103.01955).

Each agent runs PPO on its own observations and rewards, and the agents of a group share one actor and one
critic. MAPPO's critic also sees the global state, which no actor needs. An agent's episode lasts from when it
joins until it leaves, and the steps in which it is absent count in no loss.

Departures: no recurrent policy. The value loss is a squared error, not clipped or Huber's. The actor and the
critic share a gradient step. MAPPO's critic sees its agent's observation beside the state, as in the paper's
agent-specific input. A truncated episode bootstraps.
"""

from functools import partial
from typing import ClassVar

import numpy as np
import torch
from gymnasium.spaces import flatdim
from torch import Tensor, nn

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.config import RolloutConfig
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.losses import clipped_surrogate
from rlcore.algorithms.common.rollouts import minibatches
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm, register_variant
from rlcore.core.fields import Count
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Decision, Policy
from rlcore.core.state import TrainingState
from rlcore.core.transitions import Transitions
from rlcore.data.returns import explained_variance, generalized_advantages
from rlcore.data.sampler import Sampler
from rlcore.envs.multi_agent.team import Group, Team
from rlcore.envs.spaces import Spaces
from rlcore.nn.distributions import ActionDistribution
from rlcore.nn.inference import Predictor
from rlcore.nn.masks import ActionMask
from rlcore.nn.policies import DeterministicPolicy, FunctionPolicy
from rlcore.nn.running_norm import RunningNorm
from rlcore.optim.gradient_step import LossAndMetrics


class IPPOConfig(RolloutConfig):
    extension_hooks = ()
    # Not hyperparameters here: normalize_values takes their place.
    normalize_rewards: ClassVar[bool] = False  # type: ignore[misc]
    clip_rewards: ClassVar[bool] = False  # type: ignore[misc]

    n_envs: hp.NEnvs = 8
    normalize_observations: hp.NormalizeObservations = True
    normalize_values: bool = hyperparameter(
        True, "Value normalization: the critic learns standardized returns.", shapes_state=True
    )
    observe_agent_id: bool = hyperparameter(
        True, "One-hot agent id in the input, so that those who share weights can differ.", shapes_state=True
    )
    learning_rate: hp.LearningRate = 5e-4
    n_steps: hp.RolloutSteps = 128
    batch_size: Count = hyperparameter(
        1024, "Minibatch size, in steps, each with all the agents of a group.", ge=1, le=10**6, basic=True
    )
    n_epochs: hp.NEpochs = 10
    gae_lambda: hp.GAELambda = 0.95
    clip_range: hp.ClipRange = 0.2
    ent_coef: hp.EntCoef = 0.01
    vf_coef: hp.VFCoef = 0.5
    max_grad_norm: hp.MaxGradNorm = 10.0
    log_std_init: hp.LogStdInit = 0.0

    def gradient_steps_in(self, steps: int) -> int:
        return steps * self.n_epochs // min(self.batch_size, self.n_steps * self.n_envs)


class AgentInputs(nn.Module):
    """From a row for each joint observation to one for each agent of a group: its own, and its id."""

    def __init__(self, group: Group, observe_id: bool, normalize: bool) -> None:
        super().__init__()
        self._columns, self.agents = group.observations, len(group.agents)
        self.ids = self.agents if observe_id else 0
        self.norm = RunningNorm(flatdim(group.observation_space)) if normalize else nn.Identity()

    def forward(self, joint: Tensor) -> Tensor:
        own = self.norm(joint[:, self._columns].unflatten(1, (self.agents, -1)))
        ids = torch.eye(self.agents, device=joint.device)[:, : self.ids].expand(own.shape[0], -1, -1)
        return torch.cat([own, ids], dim=2).flatten(0, 1)


class CentralizedInputs(nn.Module):
    """Those, and features of the global state. An image gets the default encoder."""

    def __init__(self, own: AgentInputs, config: IPPOConfig, context: Context, team: Team) -> None:
        super().__init__()
        self.own, self._columns = own, team.state
        self.norm = RunningNorm(flatdim(team.state_space)) if config.normalize_observations else nn.Identity()
        layers, self.features = context.with_spaces(team.state_space, team.action_space).encoder(
            config.model_copy(update={"encoder": "auto", "encoder_args": {}})
        )
        self.encoder = nn.Sequential(*layers)

    def forward(self, joint: Tensor) -> Tensor:
        state = self.encoder(self.norm(joint[:, self._columns]))
        return torch.cat(
            [self.own(joint), state[:, None].expand(-1, self.own.agents, -1).flatten(0, 1)], dim=1
        )


class GroupActor(nn.Module):
    """From joint observations to each agent's output for its `distribution`, with illegal actions masked."""

    def __init__(self, config: IPPOConfig, context: Context, group: Group) -> None:
        super().__init__()
        self.inputs = AgentInputs(group, config.observe_agent_id, config.normalize_observations)
        self.distribution = ActionDistribution(context.actions)
        self.layers = context.network(
            config, self.distribution.output_size, self.inputs.ids, "actor", output_gain=0.01
        )
        self.log_std = nn.Parameter(torch.full((context.actions.continuous,), config.log_std_init))
        self._masks = group.action_masks
        self._mask = ActionMask((self._masks.stop - self._masks.start) // len(group.agents))

    def forward(self, joint: Tensor) -> Tensor:
        output: Tensor = self.layers(self.inputs(joint))
        return self._mask(output, joint[:, self._masks].reshape(output.shape)) if self._mask.size else output


class GroupNetworks(nn.Module):
    def __init__(
        self, config: IPPOConfig, context: Context, team: Team, group: Group, centralized: bool
    ) -> None:
        super().__init__()
        self.group, own = group, context.with_spaces(group.observation_space, group.action_space)
        self.actor = GroupActor(config, own, group)
        self.centralized = (
            CentralizedInputs(self.actor.inputs, config, context, team) if centralized else None
        )
        more_inputs = self.actor.inputs.ids + (self.centralized.features if self.centralized else 0)
        self.critic = nn.Sequential(
            self.centralized or self.actor.inputs, own.network(config, 1, more_inputs)
        )
        self.value_norm = RunningNorm(1)
        self.predict_output = Predictor(self.actor, context.device)
        self._predict_value = Predictor(self.critic, context.device)

    def predict_values(self, joint: Array) -> Array:
        """On the scale of the returns, for each agent of each row."""
        values = self._predict_value(joint).reshape(len(joint), -1)
        return np.asarray(values * self.value_norm.deviation.item() + self.value_norm.mean.item())


class TeamActor(nn.Module):
    """The likeliest action of every agent, as a flat joint action."""

    def __init__(self, team: Team, actors: list[GroupActor]) -> None:
        super().__init__()
        self._team, self.actors = team, nn.ModuleList(actors)

    def forward(self, joint: Tensor) -> Tensor:
        actors: list[GroupActor] = list(self.actors)  # type: ignore[arg-type]
        actions = [
            actor.distribution.mode(actor(joint)).float().reshape(joint.shape[0], -1) for actor in actors
        ]
        flat: Tensor = self._team.flat_actions(torch.cat(actions, dim=1))
        return flat


@register_algorithm
class IPPO:
    name = "ippo"
    summary = "PPO for several agents, each from its own observations. Like agents share their weights."
    Config = IPPOConfig
    spaces = Spaces()
    step_unit = "steps"
    multi_agent = True
    observes_state = False
    info_keys = Team.info_keys
    presets = load_presets(name)

    def __init__(self, config: IPPOConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._team = team = context.team
        self._groups = [
            GroupNetworks(config, context, team, group, self.observes_state) for group in team.groups
        ]
        self.networks = nn.ModuleList(self._groups).to(context.device)
        self._steps = [
            context.gradient_step(networks, networks, partial(self._loss, networks), epsilon=1e-5)
            for networks in self._groups
        ]
        self._rng = context.generator("ppo")
        steps = {f"step_{index}": step for index, step in enumerate(self._steps)}
        self.state = TrainingState(networks=self.networks, rng=self._rng, **steps)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config, metrics = self._config, dict[str, float]()
        transitions = sampler.steps(self.stochastic_policy(self._rng), config.n_steps)
        scheduled = self._context.schedules(sampler.steps_taken, "learning_rate", "clip_range", "ent_coef")
        for networks, step in zip(self._groups, self._steps, strict=True):
            if not transitions.observation[..., networks.group.active].any():
                continue
            rollout, of_critic = self._rollout(networks, transitions)
            for minibatch in minibatches(rollout, config.n_epochs, config.batch_size, self._rng):
                step(max_grad_norm=config.max_grad_norm, vf_coef=config.vf_coef, **scheduled, **minibatch)
            prefix = f"groups/{networks.group.name}/" if len(self._groups) > 1 else ""
            metrics |= {prefix + name: value for name, value in (step.pop_metrics() | of_critic).items()}
        return metrics | {"learning_rate": scheduled["learning_rate"]}

    def _rollout(
        self, networks: GroupNetworks, transitions: Transitions
    ) -> tuple[dict[str, Array], dict[str, float]]:
        """A row for each step, with a column for each agent of the group. And the critic's metrics."""
        group, actor, rows = networks.group, networks.actor, transitions.reward.size
        joint, next_joint = (
            array.reshape(rows, -1) for array in (transitions.observation, transitions.next_observation)
        )
        active = joint[:, group.active] > 0
        if isinstance(actor.inputs.norm, RunningNorm):
            actor.inputs.norm.update(joint[:, group.observations].reshape(*active.shape, -1)[active])
        if networks.centralized and isinstance(networks.centralized.norm, RunningNorm):
            networks.centralized.norm.update(joint[:, self._team.state])

        value = networks.predict_values(joint)
        advantage = self._advantages(group, transitions, value, networks.predict_values(next_joint))
        value_target = advantage + value
        metrics = {"explained_variance": explained_variance(value[active], value_target[active])}
        if self._config.normalize_values:
            networks.value_norm.update(value_target[active])
        if active.sum() > 1:
            advantage = (advantage - advantage[active].mean()) / (advantage[active].std() + 1e-5)

        action = transitions.action.reshape(rows, -1)[:, group.actions]
        old_log_prob = actor.distribution.numpy_log_prob(
            networks.predict_output(joint),
            actor.log_std.detach().cpu().numpy(),
            action.reshape(active.size, -1),
        )
        return {
            "observation": joint,
            "action": action,
            "old_log_prob": old_log_prob.reshape(active.shape),
            "advantage": advantage,
            "value_target": value_target,
        }, metrics

    def _advantages(self, group: Group, transitions: Transitions, value: Array, next_value: Array) -> Array:
        """GAE over each agent's own episodes. One that leaves without being truncated has terminated."""
        reward, terminated, truncated = (transitions.info[key][..., group.members] for key in self.info_keys)
        has_left = transitions.next_observation[..., group.active] == 0
        terminated = (terminated > 0) | (has_left & (truncated == 0))
        truncated = (truncated > 0) | transitions.truncated[..., None]
        advantage = generalized_advantages(
            *(reward, value.reshape(reward.shape), next_value.reshape(reward.shape), terminated, truncated),
            *(self._config.gamma, self._config.gae_lambda),
        )
        return advantage.reshape(value.shape)

    def _loss(
        self,
        networks: GroupNetworks,
        observation: Tensor,
        action: Tensor,
        old_log_prob: Tensor,
        advantage: Tensor,
        value_target: Tensor,
        clip_range: Tensor,
        ent_coef: Tensor,
        vf_coef: Tensor,
    ) -> LossAndMetrics:
        """PPO's, averaged over the agents that were present."""
        actor, active = networks.actor, observation[:, networks.group.active].flatten()
        weight = active / active.sum().clamp(min=1)
        log_prob, entropy = actor.distribution.log_prob_and_entropy(
            actor(observation), actor.log_std, action.reshape(len(active), -1)
        )
        log_ratio = active * (log_prob - old_log_prob.flatten())
        target = (value_target.flatten() - networks.value_norm.mean) / networks.value_norm.deviation
        policy_loss = -(weight * clipped_surrogate(log_ratio.exp(), advantage.flatten(), clip_range)).sum()
        value_loss = (weight * (networks.critic(observation)[:, 0] - target).square()).sum()
        entropy, approx_kl = (weight * entropy).sum(), (weight * (log_ratio.expm1() - log_ratio)).sum()
        metrics = {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            "approx_kl": approx_kl,
        }
        return policy_loss + vf_coef * value_loss - ent_coef * entropy, metrics

    def policy(self) -> Policy:
        actors = TeamActor(self._team, [networks.actor for networks in self._groups])
        return DeterministicPolicy(actors, lambda action: action, self._context.device)

    def stochastic_policy(self, rng: np.random.Generator) -> Policy:
        stds = [networks.actor.log_std.detach().exp().cpu().numpy() for networks in self._groups]

        def act(joint: Array, memory: Array | None) -> Decision:
            actions = [
                networks.actor.distribution.sample(networks.predict_output(joint), std, rng).reshape(
                    len(joint), -1
                )
                for networks, std in zip(self._groups, stds, strict=True)
            ]
            return Decision(self._team.flat_actions(np.hstack(actions)))

        return FunctionPolicy(act)


register_variant(
    IPPO,
    "mappo",
    "IPPO with a centralized critic, which sees the global state. A robust first choice for several agents.",
    observes_state=True,
)
