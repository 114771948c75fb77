"""What a new run's environment gets unless the user says otherwise: preprocessing, wrappers and masks."""

import re
from typing import Any

from rlcore.algorithms.common.protocols import Algorithm
from rlcore.core.errors import spec_error
from rlcore.core.fields import validate
from rlcore.core.references import ENVPOOL, FROM_PIXELS, is_envpool, is_reference
from rlcore.envs import catalog, trials
from rlcore.envs.benchmarks import benchmark_of
from rlcore.envs.images import chosen_encoder, convolution_problem, pictures_in
from rlcore.envs.spaces import Spaces, unsupported_reason
from rlcore.planning import requirements
from rlcore.spec.experiment import EnvConfig, ExperimentSpec, Wrapper

# The name of a preset for every game.
ATARI = "Atari"
# And for the tasks that papers call the MuJoCo benchmark.
MUJOCO = "MuJoCo"
_LOCOMOTION = re.compile(r"(Ant|HalfCheetah|Hopper|Humanoid|Walker2d)-v\d+")
_NOT_BATCHED = (
    "{} has no vector entry point. Leave it out, and for speed try params.subprocess_envs, "
    "or one of EnvPool's, such as envpool:Hopper-v4."
)


def env_config_of(given: dict[str, Any], with_defaults: bool = True) -> EnvConfig:
    config = validate(EnvConfig, {name: given[name] for name in EnvConfig.model_fields if name in given})
    config = config.model_copy(update={"env": catalog.find_env(config.env)})
    if config.vector_env is not None and config.vector_env != catalog.is_batched(config):
        raise spec_error(
            "vector_env",
            _NOT_BATCHED.format(config.env)
            if config.vector_env
            else f"Leave it out: {config.env} is always batched.",
        )
    return _with_benchmark_defaults(_with_atari_defaults(config)) if with_defaults else config


def _with_atari_defaults(config: EnvConfig) -> EnvConfig:
    """Whoever gives wrappers or asks for the console's memory has preprocessing of their own in mind."""
    preprocessed = config.atari_preprocessing
    if preprocessed is None and not (
        config.wrappers or is_reference(config.env) or "obs_type" in config.env_args
    ):
        spec = catalog.usable_spec(config.env)
        preprocessed = catalog.is_atari(spec) and spec.kwargs.get("obs_type", "rgb") == "rgb"
    if not preprocessed:
        return config
    return config.model_copy(update={"atari_preprocessing": True, "frame_stack": config.frame_stack or 4})


def _with_benchmark_defaults(config: EnvConfig) -> EnvConfig:
    if not (benchmark := benchmark_of(config.env)):
        return config
    wrappers = config.wrappers
    if benchmark.wrapper and benchmark.wrapper not in (wrapper.name for wrapper in wrappers):
        wrappers = Wrapper(name=benchmark.wrapper), *wrappers
    config = config.model_copy(
        update={"wrappers": wrappers, "env_args": benchmark.env_args | config.env_args}
    )
    if benchmark.observation_wrapper:
        env = catalog.inspect(config.model_copy(update={"train_wrappers": (), "frame_stack": None}))
        if unsupported_reason(Spaces(), env.observation_space, env.action_space):
            wrappers = *wrappers, Wrapper(name=benchmark.observation_wrapper)
    return config.model_copy(update={"wrappers": wrappers})


def from_pixels(config: EnvConfig, env: catalog.EnvProperties) -> EnvConfig:
    """For an algorithm that learns from images, on an environment that only renders them.

    Whoever gives wrappers or a render_mode has something else in mind.
    """
    has_own_way = (
        config.wrappers or "render_mode" in config.env_args or any(pictures_in(env.observation_space))
    )
    if has_own_way or not env.renders or env.batched or env.team:
        return config
    benchmark = benchmark_of(config.env)
    env_args = (
        {"render_mode": "rgb_array"} | (benchmark.pixel_env_args if benchmark else {}) | config.env_args
    )
    changes = {
        "env_args": env_args,
        "wrappers": (Wrapper(name=FROM_PIXELS),),
        "frame_stack": config.frame_stack or 3,
    }
    return config.model_copy(update=changes)


def with_masks(config: EnvConfig, algorithm: type[Algorithm], by_default: bool) -> EnvConfig:
    """Afterwards `action_masks` is true only where they are honoured, and unset where there are none."""
    if config.action_masks is None and not by_default:
        return config
    offer = trials.mask_offer(config.with_seed(0))
    if config.action_masks and offer.problem:
        raise spec_error("action_masks", f"They cannot be honoured: {offer.problem}.")
    if config.action_masks is False and (offer.offered or catalog.inspect(config).team):
        return config
    honoured = offer.offered and not offer.problem and requirements.supports_action_masks(algorithm)
    return config.model_copy(update={"action_masks": honoured or None})


def preset_names(config: EnvConfig) -> list[str]:
    """The names that a preset for this environment may have, the most specific first."""
    if config.atari_preprocessing or catalog.is_batched_atari(config):
        return [ATARI]
    name = config.env.removeprefix(ENVPOOL) if is_envpool(config.env) else config.env
    benchmark = benchmark_of(name)
    family = (
        [benchmark.name] if benchmark and name == config.env else [MUJOCO] * bool(_LOCOMOTION.fullmatch(name))
    )
    return [*dict.fromkeys([config.env, name]), *family]


def default_encoder(config: EnvConfig, algorithm: type[Algorithm]) -> dict[str, Any]:
    """As a hyperparameter, if the algorithm or the benchmark has one that fits these observations."""
    benchmark, space = benchmark_of(config.env), catalog.inspect(config).observation_space
    if (encoder := requirements.image_encoder(algorithm)) and any(pictures_in(space)):
        return {"encoder": encoder}
    if not (benchmark and benchmark.encoder):
        return {}
    fits = chosen_encoder("auto", space) == "mlp" and not convolution_problem(benchmark.encoder, space)
    return {"encoder": benchmark.encoder} if fits else {}


def may_have_wrappers(spec: ExperimentSpec) -> bool:
    """Whether it matters that its returns are the environment's own."""
    if any(is_reference(name) for name in spec.env_names):
        return True
    envs = map(catalog.inspect, (spec.training_env, spec.evaluation_env))
    return any(env.may_shape_rewards or env.observation_normalizers for env in envs)
