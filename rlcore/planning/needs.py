"""What a run asks of a machine, worked out from its spec before it is queued.

The scheduler imports this and does without torch, so `rlcore.nn` is imported only where it is needed.
"""

import sys
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from gymnasium.spaces import flatdim

from rlcore.algorithms import registry
from rlcore.algorithms.common.config import AlgorithmConfig, EvolutionConfig, NetworkConfig
from rlcore.algorithms.common.observation_dtype import observation_dtype
from rlcore.core import global_rng
from rlcore.core.references import is_reference
from rlcore.data.replay.frames import stack_depth
from rlcore.envs import catalog
from rlcore.envs.action_masks import mask_size
from rlcore.envs.images import chosen_encoder, feature_count
from rlcore.envs.spaces import leaves, stored_bytes
from rlcore.spec.experiment import ExperimentSpec
from rlcore.spec.script import ScriptSpec

# Below this many weights in a network, launching GPU kernels costs more than the arithmetic.
MIN_WEIGHTS_FOR_GPU = 200_000
# What a trainer adds to the fork server's shared pages before it stores any experience.
TRAINER_BYTES = 200 * 2**20
ENV_PROCESS_BYTES = 100 * 2**20
# The kernels and buffers of convolutions, and of compiling them.
CONVOLUTION_BYTES = 200 * 2**20
ACTIVATION_BYTES_PER_PIXEL = {
    "nature_cnn": 32,
    "sb3_cnn": 32,
    "impala_cnn": 400,
    "small_cnn": 64,
    "drq_cnn": 128,
}
# Frames in a replay buffer for each transition. Each episode adds a few.
FRAME_OVERHEAD = 1.05


class Needs(NamedTuple):
    algorithm: str
    env: str
    """Both are empty for a user's own code, which any worker can run."""
    cpus: int
    memory: int
    gpu: Literal["no", "preferred", "required"]
    gpu_share: float
    compiler: bool
    steps: int = 0
    """The budget that `memory` is for. Each further step adds `growth` bytes, up to `most_growth`."""
    growth: int = 0
    most_growth: int = 0
    evaluation_env: str = ""

    def memory_for(self, steps: int | None) -> int:
        return self.memory + min(max((steps or 0) - self.steps, 0) * self.growth, self.most_growth)


def _weights(spec: ExperimentSpec) -> tuple[int, str]:
    """About how many one network has, and its encoder, or the built-in one that is most like it."""
    config, space = registry.config_of(spec), catalog.inspect(spec).encoded_space
    encoder = chosen_encoder(config.encoder, space) if isinstance(config, NetworkConfig) else "mlp"
    own_weights, features = 0, feature_count(encoder, space)
    if is_reference(encoder):
        own_weights, features = _own_encoder_size(spec.model_dump_json())
        encoder = chosen_encoder("auto", space)
    arch = getattr(config, "net_arch", ())
    stacks = [[features, *widths] for widths in (arch.values() if isinstance(arch, dict) else [arch])]
    weights = max(sum(fan_in * fan_out for fan_in, fan_out in pairwise(stack)) for stack in stacks)
    if isinstance(config, NetworkConfig) and config.residual:
        from rlcore.nn.networks import SIMBA_EXPANSION

        weights += max(2 * SIMBA_EXPANSION * sum(width**2 for width in stack[1:]) for stack in stacks)
    return own_weights + weights, encoder


@lru_cache(maxsize=16)
def _own_encoder_size(spec_json: str) -> tuple[int, int]:
    """Its weights and its features."""
    from rlcore.nn.own_encoder import OwnEncoder

    spec = ExperimentSpec.model_validate_json(spec_json)
    space, params = catalog.inspect(spec).encoded_space, spec.params
    with global_rng.isolated(0):
        encoder = OwnEncoder(space, params["encoder"], params.get("encoder_args", {}), normalized=False)
    return sum(weight.numel() for weight in encoder.parameters()), encoder.features


def weight_count(spec: ExperimentSpec) -> int:
    return _weights(spec)[0]


def has_large_network(spec: ExperimentSpec) -> bool:
    weights, encoder = _weights(spec)
    large = encoder not in ("mlp", "small_cnn") or weights >= MIN_WEIGHTS_FOR_GPU
    return large and not isinstance(registry.config_of(spec), EvolutionConfig)


def transition_bytes(spec: ExperimentSpec) -> int:
    """In a replay buffer, or else in a rollout."""
    config, env = registry.config_of(spec), catalog.inspect(spec)
    space, others = env.observation_space, 4 * flatdim(env.action_space) + 16
    others += mask_size(env.action_space) if spec.action_masks else 0
    if not hasattr(config, "buffer_size"):
        # It is held before and after each step, and once more while it is reshaped.
        dtype = observation_dtype(registry.find_algorithm(spec.algorithm), config, space)
        return others + 3 * flatdim(space) * np.dtype(dtype).itemsize
    stacks = [leaf for leaf in leaves(space) if stack_depth(leaf) == env.stacked_frames > 1]
    shared = sum(flatdim(leaf) * (1 - FRAME_OVERHEAD / env.stacked_frames) for leaf in stacks)
    return others + stored_bytes(space) - int(shared)


def _activation_bytes(spec: ExperimentSpec, config: AlgorithmConfig) -> int:
    """A convolutional network's maps and their gradients are many times its input."""
    if (encoder := _weights(spec)[1]) == "mlp":
        return 0
    rows = getattr(config, "batch_size", 0) or config.transitions_held(0)
    pixels = flatdim(catalog.inspect(spec).observation_space)
    return CONVOLUTION_BYTES + rows * pixels * ACTIVATION_BYTES_PER_PIXEL[encoder]


def needs(spec: ExperimentSpec) -> Needs:
    config, resources, large = registry.config_of(spec), spec.resources, has_large_network(spec)
    held, a_step_later, at_most = (
        config.transitions_held(steps) * transition_bytes(spec)
        for steps in (spec.steps, spec.steps + 1, sys.maxsize)
    )
    network = weight_count(spec) * _bytes_per_weight(config) + _activation_bytes(spec, config)
    if spec.extensions and not hasattr(config, "buffer_size"):
        # They get a rollout's observations as floats.
        network += 2 * 4 * flatdim(catalog.inspect(spec).observation_space) * config.transitions_held(0)
    processes = resources.cpus * ENV_PROCESS_BYTES if config.subprocess_envs else 0
    return Needs(
        algorithm="" if spec.runs_own_code else spec.algorithm,
        env="" if spec.runs_own_code else spec.env,
        cpus=resources.cpus,
        memory=TRAINER_BYTES + held + network + processes,
        gpu="required"
        if resources.device == "cuda"
        else "preferred"
        if large and resources.device == "auto"
        else "no",
        gpu_share=resources.gpu_share,
        compiler=spec.execution == "compiled" and resources.device != "cuda" and not config.eager_only,
        steps=spec.steps,
        growth=a_step_later - held,
        most_growth=at_most - held,
        evaluation_env="" if spec.runs_own_code else spec.evaluation.env or "",
    )


def _bytes_per_weight(config: AlgorithmConfig) -> int:
    """About. A weight is float32, and has a gradient, Adam's two moments and a target, in each network."""
    if isinstance(config, EvolutionConfig):
        return 16 * config.pop_size
    return 20 * (1 + int(getattr(config, "n_critics", 2)))


def script_needs(spec: ScriptSpec) -> Needs:
    resources = spec.resources
    gpu: Literal["no", "required"] = "required" if resources.device == "cuda" else "no"
    return Needs("", "", resources.cpus, TRAINER_BYTES, gpu, resources.gpu_share, compiler=False)
