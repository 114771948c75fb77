"""A policy as one ONNX graph from raw observations to the environment's own actions."""

import json
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from torch import Tensor, nn

from rlcore.algorithms.agent import Agent
from rlcore.core.errors import RLCoreError
from rlcore.core.protocols import Array, Decision
from rlcore.data.normalizer import CLIP
from rlcore.envs import wrapper_statistics
from rlcore.envs.spaces import ActionCodec, box_scale
from rlcore.export import preprocessing
from rlcore.nn.recurrent import RecurrentPolicy

CHECKED_OBSERVATIONS = 256
# Two nearly equal logits may swap places under another library's rounding.
TOLERATED_SHARE = 0.02


def leaves(space: Space[Any], name: str) -> Iterator[tuple[str, Space[Any]]]:
    """A Dict or a Tuple becomes one input or output for each of its parts, such as `observation.goal`."""
    if isinstance(space, Dict | Tuple):
        for key, part in space.spaces.items() if isinstance(space, Dict) else enumerate(space.spaces):
            yield from leaves(part, f"{name}.{key}")
    else:
        yield name, space


def _leaf_values(space: Space[Any], value: Any) -> Iterator[Any]:
    if isinstance(space, Dict | Tuple):
        for key, part in space.spaces.items() if isinstance(space, Dict) else enumerate(space.spaces):
            yield from _leaf_values(part, value[key])
    else:
        yield value


def _batches(space: Space[Any], rows: Any) -> list[Array]:
    columns = zip(*(_leaf_values(space, row) for row in rows), strict=True)
    return [
        np.array(column, _dtype(leaf)) for (_, leaf), column in zip(leaves(space, ""), columns, strict=True)
    ]


def _dtype(leaf: Space[Any]) -> type:
    return np.float32 if isinstance(leaf, Box) else np.int64


class _EndToEndPolicy(nn.Module):
    def __init__(self, agent: Agent, policy: nn.Module) -> None:
        super().__init__()
        self.policy = policy
        self._observed = [leaf for _, leaf in leaves(agent.observation_space, "")]
        self._observed += [MultiBinary(agent.mask_size)] if agent.mask_size else []
        self._acted = [leaf for _, leaf in leaves(agent.action_space, "")]
        moments = agent.normalizer.observation_moments
        self._moments = moments and (torch.tensor(moments.mean), torch.tensor(moments.deviation))

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        observation, memory = inputs[: len(self._observed)], inputs[len(self._observed) :]
        flat = torch.cat([_flattened(*pair) for pair in zip(self._observed, observation, strict=True)], dim=1)
        if self._moments:
            mean, deviation = self._moments
            flat = ((flat.double() - mean) / deviation).float().clamp(-CLIP, CLIP)
        action, *next_memory = self.policy(flat, *memory) if memory else (self.policy(flat),)
        action = action.reshape(flat.shape[0], -1)
        # A flat action has all its continuous parts first.
        order = sorted(range(len(self._acted)), key=lambda index: not isinstance(self._acted[index], Box))
        sizes = [int(np.prod(self._acted[index].shape or ())) for index in order]
        parts = dict(zip(order, action.split(sizes, dim=1), strict=True))
        return *(_decoded(leaf, parts[index]) for index, leaf in enumerate(self._acted)), *next_memory


def _flattened(leaf: Space[Any], batch: Tensor) -> Tensor:
    rows = batch.reshape(batch.shape[0], -1)
    if not isinstance(leaf, Discrete | MultiDiscrete):
        return rows.float()
    sizes, starts = np.ravel(leaf.n if isinstance(leaf, Discrete) else leaf.nvec), np.ravel(leaf.start)
    column = torch.tensor(np.repeat(np.arange(len(sizes)), sizes))
    meaning = torch.tensor(
        np.concatenate([np.arange(size) + start for size, start in zip(sizes, starts, strict=True)])
    )
    return (rows.index_select(1, column) == meaning).float()


def _decoded(leaf: Space[Any], flat: Tensor) -> Tensor:
    shape = (-1, *(leaf.shape or ()))
    if not isinstance(leaf, Box):
        return flat.long().reshape(shape) + torch.tensor(np.asarray(getattr(leaf, "start", 0), np.int64))
    centre, radius, low, high = (torch.tensor(part).float() for part in box_scale(leaf)[:4])
    action = torch.minimum(torch.maximum(centre + radius * flat, low), high).reshape(shape)
    return action if np.issubdtype(leaf.dtype, np.floating) else action.round()


def export(agent: Agent, act: Callable[..., Decision], wrappers: list[str], target: Path) -> None:
    """The file is written only if onnxruntime gives the same actions as `act`."""
    policy = agent.algorithm.policy()
    if not isinstance(policy, nn.Module):
        raise RLCoreError(f"The policy of {agent.algorithm.name} is no torch module, so it has no ONNX form.")
    observations = _test_observations(agent)
    inputs = _batches(agent.observation_space, observations)
    names = [name for name, _ in leaves(agent.observation_space, "observation")]
    output_names = [name for name, _ in leaves(agent.action_space, "action")]
    if (masks := _test_masks(agent)) is not None:
        inputs, names = [*inputs, masks], [*names, "action_mask"]
    # That of a step before, so that the check sees it used.
    memory = act(observations[::-1], None, masks).memory if isinstance(policy, RecurrentPolicy) else None
    decision = act(observations, memory, masks)
    expected = _batches(agent.action_space, decision.action)
    if memory is not None and decision.memory is not None:
        inputs, names = [*inputs, memory], [*names, "memory"]
        expected, output_names = [*expected, decision.memory], [*output_names, "next_memory"]
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _EndToEndPolicy(agent, policy).eval(),
            ([torch.tensor(batch) for batch in inputs],),
            input_names=names,
            output_names=output_names,
            dynamic_shapes=([{0: "batch"} for _ in inputs],),
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        # They hold stack traces, with this machine's paths.
        node.metadata_props.clear()
    if wrappers:
        moments = wrapper_statistics.moments(agent.wrapper_statistics)
        program.model.doc_string = preprocessing.advice(wrappers, bool(moments))
        program.model.metadata_props.update(wrappers=json.dumps(wrappers), statistics=json.dumps(moments))
    content = program.model_proto.SerializeToString()

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    actual = session.run(None, dict(zip(names, inputs, strict=True)))
    for got, reference in zip(actual, expected, strict=True):
        if (
            got.shape != reference.shape
            or np.isclose(got, reference, rtol=1e-3, atol=1e-4).mean() < 1 - TOLERATED_SHARE
        ):
            raise RLCoreError("The ONNX graph does not act as the policy does, so it was not written.")
    target.write_bytes(content)


def _test_masks(agent: Agent) -> Array | None:
    if not agent.mask_size:
        return None
    rng, parts = np.random.default_rng(0), []
    for choices in ActionCodec(agent.action_space).choices:
        draws = rng.random((CHECKED_OBSERVATIONS, choices))
        parts.append(draws >= np.minimum(draws.max(axis=1, keepdims=True), 0.5))
    return np.hstack(parts).astype(np.int64)


def _test_observations(agent: Agent) -> list[Any]:
    space, moments = agent.observation_space, agent.normalizer.observation_moments
    if not isinstance(space, Box) or space.dtype == np.uint8:
        space.seed(0)
        return [space.sample() for _ in range(CHECKED_OBSERVATIONS)]
    # A Box with huge bounds would be sampled far from anything that the policy has seen.
    noise = np.random.default_rng(0).standard_normal((CHECKED_OBSERVATIONS, space.low.size))
    columns = slice(space.low.size)
    rows = moments.mean[columns] + moments.deviation[columns] * noise if moments else noise
    return list(np.clip(rows.reshape(-1, *space.shape), space.low, space.high).astype(np.float32))
