"""What a user should know at launch about a spec that is valid."""

from collections.abc import Iterator
from contextlib import suppress

from rlcore.algorithms import registry
from rlcore.algorithms.extension.registry import find_extension, misspelt_hooks
from rlcore.core.errors import SpecError, nearest
from rlcore.envs import action_masks, catalog, trials
from rlcore.envs.batched_trial import batched_trial
from rlcore.envs.env_state import name_attributes
from rlcore.envs.episode_info import SUCCESS_KEYS
from rlcore.envs.images import pictures_in
from rlcore.envs.recorded import DATASET_ONLY_ENV
from rlcore.envs.wrapper_statistics import SWITCH
from rlcore.planning import requirements
from rlcore.spec.experiment import ExperimentSpec

SEED_HINT = (
    'If its constructor takes a seed, give env_args: {seed: "{seed}"}. '
    "In your own, call super().reset(seed=seed) and draw from self.np_random."
)


def launch_warnings(spec: ExperimentSpec, asked_for_masks: bool = False) -> list[str]:
    """It tries the environment for a moment."""
    if spec.env == DATASET_ONLY_ENV:
        return []
    try:
        rollout, again = trials.random_rollouts(spec.training_env)
        about_batch = list(_about_batch(spec)) if catalog.inspect(spec).batched else []
    except SpecError as error:
        return [f"In a trial with random actions, {error.problems[0].message}"]
    return [
        *_about_seeds(spec, rollout, again),
        *about_batch,
        *_about_processes(spec),
        *_about_extensions(spec),
        *_about_algorithm(spec),
        *mask_warnings(spec, asked_for_masks),
        *_about_info(spec, rollout),
        *map(learning_wrapper_warning, rollout.learning_wrappers),
    ]


def learning_wrapper_warning(name: str) -> str:
    return (
        f"{name} learns from what it sees, and starts afresh in each evaluation. To have its training "
        f"statistics used there, give it an {SWITCH} attribute that stops its updates when false."
    )


def _about_batch(spec: ExperimentSpec) -> Iterator[str]:
    trial = batched_trial(spec.training_env)
    if trial.inexact:
        yield f"A resume of {spec.env} will be approximate. In a trial, {trial.inexact}."
    if not trial.declares_autoreset:
        yield (
            f'{spec.env} has no metadata["autoreset_mode"], so it is taken to reset at the step after an '
            "episode ends."
        )
    if trial.hides_own_rewards:
        yield (
            f"The environments within {spec.env} have wrappers that may change rewards, and returns are as "
            "those give them. For its own returns, name the plain environment, and list them under wrappers."
        )


def _about_processes(spec: ExperimentSpec) -> Iterator[str]:
    config = registry.config_of(spec)
    if config.subprocess_envs and config.n_envs > spec.resources.cpus == 1:
        yield "params.subprocess_envs: all environments share one process. For more, raise resources.cpus."


def _about_algorithm(spec: ExperimentSpec) -> Iterator[str]:
    algorithm, env = registry.find_algorithm(spec.algorithm), catalog.inspect(spec)
    if requirements.image_encoder(algorithm) and not any(pictures_in(env.observation_space)):
        yield f"{algorithm.name} is made for pixels, and {spec.env} has no image of bytes for it to augment."
    if requirements.observes_state(algorithm) and not env.has_state:
        yield f"{spec.env} has no state_space, so the critic sees the observations of all agents instead."
    if spec.dataset and env.may_shape_rewards and not requirements.needs_dataset(algorithm):
        yield "The dataset's rewards are used as recorded, so they lack any change that the wrappers make."


def _about_extensions(spec: ExperimentSpec) -> Iterator[str]:
    for extension in spec.extensions:
        for method, hook in misspelt_hooks(find_extension(extension.name)):
            yield f"rldeck never calls the {method} method of {extension.name}. Did you mean {hook}?"


def _about_seeds(
    spec: ExperimentSpec, one: trials.RandomRollout, other: trials.RandomRollout
) -> Iterator[str]:
    if one.steps != other.steps:
        yield f"{spec.env} ignores its seed, so two runs of one seed will differ. {SEED_HINT}"
    elif unseeded := [path for path, state in one.generators.items() if other.generators.get(path) != state]:
        yield f"No seed reaches {name_attributes(unseeded)}, so two runs of one seed may differ. {SEED_HINT}"


def mask_warnings(spec: ExperimentSpec, asked: bool) -> list[str]:
    if spec.action_masks or spec.env == DATASET_ONLY_ENV or catalog.inspect(spec).team:
        return []
    algorithm, offer = registry.find_algorithm(spec.algorithm), trials.mask_offer(spec.training_env)
    ignored = f"The action masks of {spec.env} are ignored, so illegal actions will be played"
    if not offer.offered:
        with suppress(SpecError):
            if action_masks.KEY in trials.random_rollouts(spec.training_env)[0].info_keys:
                return [f"{ignored}: its reset gives none, or its actions are not discrete."]
        absent = f"no {action_masks.KEY} in its info or its observation, and no {action_masks.METHOD} method"
        return [f"{spec.env} offers no action masks: {absent}."] if asked else []
    if spec.action_masks is False and not spec.start_from:
        return []
    if offer.problem:
        return [f"{ignored}: {offer.problem}."]
    if not requirements.supports_action_masks(algorithm):
        return [f"{ignored}: {algorithm.name} cannot honour them. ppo, dqn and their relatives can."]
    return [f"{ignored}: the run that it continues had none."]


def _about_info(spec: ExperimentSpec, rollout: trials.RandomRollout) -> Iterator[str]:
    if len(rollout.steps) == 1:
        return
    tried = f"in {len(rollout.steps) - 1} random steps"
    for key in [key for key in spec.log_info if key not in rollout.info_keys]:
        hint = (
            f"Did you mean {match}?"
            if (match := nearest(key, rollout.info_keys))
            else "It is logged once it is."
        )
        yield f"log_info: {key} was not in info {tried}. {hint}"
    if spec.evaluation.score == "success" and rollout.info_keys.isdisjoint(SUCCESS_KEYS):
        yield f"evaluation.score: info had no success or is_success {tried}. Without one, every score is 0."
