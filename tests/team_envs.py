"""Tiny PettingZoo environments whose right answers are known."""

from functools import partial

import gymnasium as gym
import numpy as np
import pettingzoo
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary
from pettingzoo import ParallelEnv

from tests.envs import PROBES


class Pair(ParallelEnv):
    """Two agents, each in its own copy of a single-agent environment, for half of its reward."""

    metadata = {}
    possible_agents = ["agent_0", "agent_1"]

    def __init__(self, inner, **arguments):
        self.envs = {
            agent: gym.make(inner, disable_env_checker=True, **arguments) for agent in self.possible_agents
        }

    def observation_space(self, agent):
        return self.envs[agent].observation_space

    def action_space(self, agent):
        return self.envs[agent].action_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        results = [env.reset(seed=seed + index) for index, env in enumerate(self.envs.values())]
        return tuple(dict(zip(self.agents, part, strict=True)) for part in zip(*results, strict=True))

    def step(self, actions):
        results = [self.envs[agent].step(actions[agent]) for agent in self.agents]
        observations, rewards, terminated, truncated, infos = (
            dict(zip(self.agents, part, strict=True)) for part in zip(*results, strict=True)
        )
        self.agents = [agent for agent in self.agents if not (terminated[agent] or truncated[agent])]
        return (
            observations,
            {agent: reward / 2 for agent, reward in rewards.items()},
            terminated,
            truncated,
            infos,
        )


class Shifts(ParallelEnv):
    """Two cooks and a waiter, who come and go. Each is paid 1 for a step at which it answers its cue.

    A cook chooses among three dishes, of which one is sold out, and the waiter steers.
    """

    metadata = {"render_modes": ["rgb_array"]}
    possible_agents = ["cook_0", "waiter", "cook_1"]
    state_space = Box(-1, 1, (3,))
    HOURS = {"cook_0": range(3), "cook_1": range(2, 6), "waiter": range(1, 5)}
    COOK = Dict(observation=Box(-1, 1, (1,)), action_mask=MultiBinary(3)), Discrete(3)
    WAITER = Discrete(2), Box(-1, 1, (2,))

    def __init__(self, render_mode=None, insists=True):
        self.render_mode, self.insists = render_mode, insists

    def observation_space(self, agent):
        return (self.WAITER if agent == "waiter" else self.COOK)[0]

    def action_space(self, agent):
        return (self.WAITER if agent == "waiter" else self.COOK)[1]

    def reset(self, seed=None, options=None):
        self.rng, self.time = np.random.default_rng(seed), 0
        return self._next_cues(), {agent: {} for agent in self.agents}

    def _next_cues(self):
        self.agents = [agent for agent in self.possible_agents if self.time in self.HOURS[agent]]
        self.cues = {agent: int(self.rng.integers(2)) for agent in self.possible_agents}
        return {agent: self._observe(agent) for agent in self.agents}

    def _observe(self, agent):
        if agent == "waiter":
            return self.cues[agent]
        return {"observation": np.float32([2 * self.cues[agent] - 1]), "action_mask": np.int8([1, 1, 0])}

    def step(self, actions):
        assert list(actions) == self.agents
        assert not self.insists or all(action != 2 for agent, action in actions.items() if agent != "waiter")
        answers = {agent: action[0] > 0 if agent == "waiter" else action for agent, action in actions.items()}
        rewards = {agent: float(answer == self.cues[agent]) for agent, answer in answers.items()}
        self.time += 1
        observations = self._next_cues()
        left = {agent: agent not in self.agents for agent in actions}
        return (
            observations,
            rewards,
            left,
            dict.fromkeys(actions, False),
            {agent: {"tips": 1} for agent in actions},
        )

    def state(self):
        return np.float32(list(self.cues.values()))

    def render(self):
        return np.full((16, 16, 3), 40 * self.time, np.uint8)


class Secret(ParallelEnv):
    """One step, whose reward follows from the state alone. No agent observes anything."""

    metadata = {}
    possible_agents = [0, 1]
    state_space = Box(-1, 1, (1,))

    def observation_space(self, agent):
        return Discrete(1)

    def action_space(self, agent):
        return Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.secret = [0, 1], np.random.default_rng(seed).uniform(-1, 1)
        return {0: 0, 1: 0}, {0: {}, 1: {}}

    def step(self, actions):
        # It flags its agents, and leaves them listed.
        return tuple(dict.fromkeys(self.agents, value) for value in (0, self.secret, True, False, {}))

    def state(self):
        return np.float32([self.secret])


for _inner in PROBES:
    pettingzoo.register("parallel", f"pair/{_inner}-v0", partial(Pair, f"{_inner}-v0"))
pettingzoo.register("parallel", "team/Shifts-v0", Shifts)
pettingzoo.register("parallel", "team/Secret-v0", Secret)
