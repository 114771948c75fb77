"""A PettingZoo parallel environment as one Gymnasium environment, whose reward is the sum over its agents."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from rlcore.core.errors import StepError, spec_error
from rlcore.envs.multi_agent.team import REWARDS, TERMINATED, TRUNCATED, Team, action_mask_in
from rlcore.envs.rewards import checked_reward
from rlcore.envs.spaces import Spaces, unsupported_reason

TURN_BASED = (
    "is turn-based (an AECEnv), and only environments whose agents act at the same time can be trained. "
    "If it has a parallel_env, name that."
)


def adapted(factory: Callable[..., Any], observe_state: bool, masked: bool, /, **env_args: Any) -> Any:
    """What the factory makes, as a Gymnasium environment if it is one of PettingZoo's."""
    made, pettingzoo = factory(**env_args), sys.modules.get("pettingzoo")
    if pettingzoo and isinstance(made, pettingzoo.AECEnv):
        raise spec_error("env", f"{type(made.unwrapped).__name__} {TURN_BASED}")
    if pettingzoo and isinstance(made, pettingzoo.ParallelEnv):
        return JointEnv(made, observe_state, masked)
    return made


class JointEnv(gym.Env[Any, Any]):
    """An episode ends when no agent is left. An absent agent's action is dropped."""

    parallel_env: Any = None

    def __init__(self, parallel_env: Any, observe_state: bool, masked: bool) -> None:
        if not getattr(parallel_env, "possible_agents", None):
            raise spec_error("env", "It needs possible_agents: a list of all that may ever take part.")
        self.parallel_env, self._observe_state, self._masked = parallel_env, observe_state, masked
        self._names = {agent: str(agent) for agent in parallel_env.possible_agents}
        spaces = {
            name: (parallel_env.observation_space(agent), parallel_env.action_space(agent))
            for agent, name in self._names.items()
        }
        for name, pair in spaces.items():
            if reason := unsupported_reason(Spaces(), *pair):
                raise spec_error("env", f"{name} cannot be trained: {reason}.")
        self.has_state = hasattr(parallel_env, "state_space")
        if observe_state and not self.has_state:
            raise spec_error("observe_state", "Needs an environment with a state_space and a state method.")
        self.team = Team(spaces, parallel_env.state_space if observe_state else None)
        self.observation_space, self.action_space = self.team.observation_space, self.team.action_space
        self.metadata = {"render_modes": []} | getattr(parallel_env, "metadata", {})
        self.render_mode = getattr(parallel_env, "render_mode", None)
        self._of_active: dict[str, Any] = {}
        """The last observations of the agents that act next."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observations, infos = self.parallel_env.reset(seed=seed, options=options)
        self._of_active = {}
        return self._observe(observations, infos, self.parallel_env.agents), {}

    def step(self, action: Mapping[str, Any]) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        env = self.parallel_env
        observations, rewards, terminations, truncations, infos = env.step(
            {agent: action[self._names[agent]] for agent in env.agents}
        )
        # Some environments flag their last agents and leave them listed.
        is_over = all(terminations.get(agent) or truncations.get(agent) for agent in env.agents)
        observation = self._observe(observations, infos, [] if is_over else env.agents)
        try:
            rewards = {agent: checked_reward(given) for agent, given in rewards.items()}
        except StepError as error:
            raise StepError(f"An agent got {error}.") from None
        reward, terminated, truncated = map(self._by_agent, (rewards, terminations, truncations))
        info = {str(agent): value for agent, value in infos.items()}
        info |= {REWARDS: reward, TERMINATED: terminated, TRUNCATED: truncated}
        info |= {group.return_metric: float(reward[group.members].sum()) for group in self.team.groups}
        is_cut_short = is_over and bool((truncated > terminated).any())
        return observation, float(reward.sum()), is_over and not is_cut_short, is_cut_short, info

    def _by_agent(self, values: Mapping[Any, Any]) -> Any:
        named = {self._name(agent): value for agent, value in values.items()}
        return np.array([named.get(name, 0) for name in self.team.agents], np.float64)

    def _name(self, agent: Any) -> str:
        if agent not in self._names:
            raise StepError(f"The agent {agent} is not among possible_agents.")
        return self._names[agent]

    def _observe(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any], active: list[Any]) -> Any:
        if unseen := [agent for agent in active if agent not in observations]:
            raise StepError(f"The agent {unseen[0]} is among agents, and has no observation.")
        masks = {
            self._name(agent): action_mask_in(observations[agent], infos.get(agent)) if self._masked else None
            for agent in active
        }
        # One that is truncated bootstraps from its last observation, whether or not it gets a final one.
        seen = self._of_active | {
            name: observations[agent] for agent, name in self._names.items() if agent in observations
        }
        self._of_active = {name: seen[name] for name in masks}
        return self.team.joint_observation(
            seen, masks, self.parallel_env.state() if self._observe_state else None
        )

    def render(self) -> Any:
        return self.parallel_env.render()

    def close(self) -> None:
        self.parallel_env.close()
