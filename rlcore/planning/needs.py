"""What a run asks of a machine, worked out from its spec before it is queued."""

import sys
from itertools import pairwise
from typing import Literal, NamedTuple

from gymnasium.spaces import flatdim

from rlcore.algorithms import registry
from rlcore.algorithms.common.config import AlgorithmConfig, EvolutionConfig, NetworkConfig
from rlcore.envs import catalog
from rlcore.envs.action_masks import mask_size
from rlcore.envs.images import chosen_encoder, feature_count
from rlcore.envs.spaces import stored_bytes
from rlcore.spec.experiment import ExperimentSpec
from rlcore.spec.script import ScriptSpec

# Below this many weights in a network, launching GPU kernels costs more than the arithmetic.
MIN_WEIGHTS_FOR_GPU = 200_000
# What a trainer adds to the fork server's shared pages before it stores any experience.
TRAINER_BYTES = 200 * 2**20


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


def needs(spec: ExperimentSpec) -> Needs:
    config = registry.config_of(spec)
    env = catalog.inspect(spec)
    inputs, resources = flatdim(env.observation_space), spec.resources
    encoder = (
        chosen_encoder(config.encoder, env.observation_space) if isinstance(config, NetworkConfig) else "mlp"
    )
    widths = [feature_count(encoder, env.observation_space), *getattr(config, "net_arch", ())]
    weights = sum(fan_in * fan_out for fan_in, fan_out in pairwise(widths))
    large = encoder not in ("mlp", "small_cnn") or weights >= MIN_WEIGHTS_FOR_GPU
    large = large and not isinstance(config, EvolutionConfig)
    transition_bytes = stored_bytes(env.observation_space) + 4 * flatdim(env.action_space) + 16
    transition_bytes += mask_size(env.action_space) if spec.action_masks else 0
    if not hasattr(config, "buffer_size"):
        # A rollout is float32, and is held before and after each step.
        transition_bytes += 8 * inputs
    held, a_step_later, at_most = (
        config.transitions_held(steps) * transition_bytes
        for steps in (spec.steps, spec.steps + 1, sys.maxsize)
    )
    return Needs(
        algorithm="" if spec.runs_own_code else spec.algorithm,
        env="" if spec.runs_own_code else spec.env,
        cpus=resources.cpus,
        memory=TRAINER_BYTES + held + weights * _bytes_per_weight(config),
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
