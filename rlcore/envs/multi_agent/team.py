"""The joint spaces of several agents, and where each group of like agents lies in their flat form."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple, flatdim

from rlcore.core.errors import StepError
from rlcore.core.protocols import Array
from rlcore.envs.action_masks import KEY, MaskReader, mask_size
from rlcore.envs.spaces import ActionCodec

AGENTS, ACTIVE, MASKS, STATE = "agents", "active", "action_masks", "state"
# Keys of `info`, each with a value for every agent.
REWARDS, TERMINATED, TRUNCATED = "agents/reward", "agents/terminated", "agents/truncated"

SpacePair = tuple[Space[Any], Space[Any]]


class Group(NamedTuple):
    """Agents with the same spaces, whose names differ only in a number at the end."""

    name: str
    agents: list[str]
    observation_space: Space[Any]
    action_space: Space[Any]
    members: slice
    """Among all agents."""
    observations: slice
    """This and the next two are columns of a flat observation, agent by agent."""
    active: slice
    action_masks: slice
    actions: list[int]
    """Columns of a flat action, agent by agent."""

    @property
    def return_metric(self) -> str:
        return f"groups/{self.name}/return"


class Team:
    """All the possible agents of a multi-agent environment, in `groups` of like ones.

    The columns `state` of a flat observation hold a `state_space`: the global state if it is observed, and
    else the observations of all agents. `info_keys` has each agent's reward, termination and truncation.
    """

    info_keys = REWARDS, TERMINATED, TRUNCATED

    def __init__(self, spaces: Mapping[str, SpacePair], state_space: Space[Any] | None = None) -> None:
        members = _grouped(spaces)
        self.agents = [agent for agents in members.values() for agent in agents]
        # Lists of pairs, since Dict sorts a mapping.
        observations = Dict([(agent, spaces[agent][0]) for agent in self.agents])
        self.action_space = Dict([(agent, spaces[agent][1]) for agent in self.agents])
        self._masks = {
            agent: MaskReader(space) for agent, space in self.action_space.items() if mask_size(space)
        }
        parts: list[tuple[str, Space[Any]]] = [
            (AGENTS, observations),
            (ACTIVE, MultiBinary(len(self.agents))),
        ]
        parts += (
            [(MASKS, MultiBinary(sum(mask.size for mask in self._masks.values())))] if self._masks else []
        )
        parts += [] if state_space is None else [(STATE, state_space)]
        self.observation_space = Dict(parts)
        self.state_space = observations if state_space is None else state_space
        start = 0 if state_space is None else flatdim(self.observation_space) - flatdim(state_space)
        self.state = slice(start, start + flatdim(self.state_space))
        self.groups = _laid_out(members, spaces)
        self._action_order = np.argsort(
            [column for group in self.groups for column in group.actions]
        ).tolist()
        self._placeholders = {agent: _placeholder(space) for agent, space in observations.items()}

    @classmethod
    def of(cls, observation_space: Any, action_space: Any) -> "Team":
        """From its joint spaces."""
        spaces = {agent: (space, action_space[agent]) for agent, space in observation_space[AGENTS].items()}
        return cls(spaces, observation_space.spaces.get(STATE))

    def flat_actions(self, by_group: Any) -> Any:
        """From an array or a tensor whose rows hold the action of each agent of each group in turn."""
        return by_group[:, self._action_order]

    def joint_observation(
        self, observations: Mapping[str, Any], active: Mapping[str, Any], state: Any = None
    ) -> dict[str, Any]:
        """`active` has the agents that act next, each with its action mask or None."""
        joint = {
            AGENTS: self._placeholders | dict(observations),
            ACTIVE: np.array([agent in active for agent in self.agents], np.int8),
        }
        if self._masks:
            joint[MASKS] = np.concatenate([self._legal(agent, active.get(agent)) for agent in self._masks])
        if STATE in self.observation_space.spaces:
            joint[STATE] = _placeholder(self.state_space) if state is None else state
        return joint

    def _legal(self, agent: str, mask: Any) -> Array:
        reader = self._masks[agent]
        try:
            return np.ones(reader.size, np.int8) if mask is None else reader.legal(mask).astype(np.int8)
        except StepError as error:
            raise StepError(f"{agent} has {error}.") from None


def action_mask_in(observation: Any, info: Any) -> Any:
    """PettingZoo keeps an agent's mask in either."""
    holders = (holder for holder in (observation, info) if isinstance(holder, Mapping) and KEY in holder)
    return next((holder[KEY] for holder in holders), None)


def _grouped(spaces: Mapping[str, SpacePair]) -> dict[str, list[str]]:
    """Where one name has agents with different spaces, each such group goes by its first agent."""
    found: list[tuple[str, list[str]]] = []
    for agent, pair in spaces.items():
        name = re.sub(r"[\W_]*\d+$", "", agent) or "agent"
        if like := [agents for other, agents in found if other == name and spaces[agents[0]] == pair]:
            like[0].append(agent)
        else:
            found.append((name, [agent]))
    uses = Counter(name for name, _ in found)
    return {name if uses[name] == 1 else agents[0]: agents for name, agents in found}


def _laid_out(members: dict[str, list[str]], spaces: Mapping[str, SpacePair]) -> list[Group]:
    """A flat action has the continuous parts of all agents, and then their choices."""
    first_active = sum(flatdim(observation_space) for observation_space, _ in spaces.values())
    choice = sum(ActionCodec(action_space).continuous for _, action_space in spaces.values())
    groups, member, observation, mask, number = [], 0, 0, first_active + len(spaces), 0
    for name, agents in members.items():
        (observation_space, action_space), actions = spaces[agents[0]], list[int]()
        codec = ActionCodec(action_space)
        for _ in agents:
            actions += range(number, number := number + codec.continuous)
            actions += range(choice, choice := choice + len(codec.choices))
        indices = slice(member, member := member + len(agents))
        observations = slice(
            observation, observation := observation + len(agents) * flatdim(observation_space)
        )
        active = slice(first_active + indices.start, first_active + indices.stop)
        masks = slice(mask, mask := mask + len(agents) * mask_size(action_space))
        groups.append(
            Group(
                name, agents, observation_space, action_space, indices, observations, active, masks, actions
            )
        )
    return groups


def _placeholder(space: Space[Any]) -> Any:
    """A member of the space, for an agent that is absent."""
    match space:
        case Dict():
            return {key: _placeholder(part) for key, part in space.items()}
        case Tuple():
            return tuple(map(_placeholder, space))
        case Box():
            return np.clip(np.zeros(space.shape, space.dtype), space.low, space.high)
        case Discrete() | MultiDiscrete():
            return space.start
    return np.zeros(space.shape or (), np.int8)
