"""What an environment must do so that its runs are right, repeat for a seed and resume exactly."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any, TypeVar

import numpy as np

from rlcore.core import global_rng
from rlcore.core.errors import RLCoreError, StepError
from rlcore.core.protocols import Array, State
from rlcore.envs import catalog, trials
from rlcore.envs.batched_trial import batched_trial
from rlcore.envs.env_state import name_attributes
from rlcore.envs.episode_info import SUCCESS_KEYS, lookup
from rlcore.envs.flat_env import FlatEnv, StepOptions
from rlcore.envs.resumable import ResumableEnv
from rlcore.envs.spaces import Spaces, format_space, unsupported_reason
from rlcore.planning.warnings import SEED_HINT, learning_wrapper_warning
from rlcore.snapshots import tree
from rlcore.spec.experiment import EnvConfig
from rlcore.training.check.results import CheckFailed, CheckResult, CheckWarning, run_checks

STEPS = 2000
SAVES = 8
STEPS_AFTER_A_SAVE = 100
OWN_STATE = "Keep its state in plain attributes, or give it state_dict() and load_state_dict()."

Kind = TypeVar("Kind", bound=FlatEnv)


def check_environment(config: EnvConfig, log_info: dict[str, Any]) -> Iterator[CheckResult]:
    checks = _EnvironmentChecks(config, log_info)
    return run_checks(
        [
            *(checks.spaces, checks.masks, checks.values, checks.info),
            *(checks.repeats, checks.resumes, checks.evaluates_alike, checks.ends),
        ]
    )


class _EnvironmentChecks:
    def __init__(self, config: EnvConfig, log_info: dict[str, Any]) -> None:
        self._config, self._log_info = config.model_copy(update={"action_masks": None}), log_info
        self._ignores_masks = config.action_masks is False
        self._episodes, self._keys_seen = 0, set[str]()

    def spaces(self) -> None:
        """The environment can be made, with spaces that rlcore handles."""
        self._properties = properties = catalog.inspect(self._config)
        if reason := unsupported_reason(Spaces(), properties.observation_space, properties.action_space):
            raise RLCoreError(f"It cannot be trained on: {reason}.")

    def masks(self) -> str:
        """Its action masks, if it has any, fit its actions."""
        offer = trials.mask_offer(self._config)
        if offer.problem and not self._ignores_masks:
            raise CheckFailed(f"They cannot be honoured: {offer.problem}.")
        masked = offer.offered and not self._ignores_masks
        self._config = self._config.model_copy(update={"action_masks": masked})
        return "It has them, so these checks play legal actions." if masked else ""

    def values(self) -> None:
        """Each reward is one finite number, and its observations lie in their space."""
        outside, rng, space = [], np.random.default_rng(0), self._properties.observation_space
        with closing(self._new(FlatEnv)) as env:
            env.reset()
            for _ in range(STEPS):
                if not np.isfinite(env.observation).all():
                    raise StepError(f"An observation is not finite: {repr(env.raw_observation)[:200]}.")
                if env.raw_observation not in space:
                    outside.append(repr(env.raw_observation)[:200])
                self._episodes += bool(env.step(env.random_action(rng))[1])
                wanted = (*SUCCESS_KEYS, *self._log_info)
                self._keys_seen |= {key for key in wanted if lookup(env.info, key) is not None}
        if outside:
            raise CheckWarning(
                f"{len(outside)} of {STEPS} are outside {format_space(space)}, "
                f"or of another data type. The first is {outside[0]}."
            )

    def info(self) -> str:
        """Its info has each key of log_info."""
        if missing := [key for key in self._log_info if key not in self._keys_seen]:
            raise CheckWarning(f"{', '.join(missing)} never appeared in {STEPS:,} random steps.")
        return "It reports success, which is logged." if self._keys_seen.intersection(SUCCESS_KEYS) else ""

    def repeats(self) -> None:
        """The same seed and actions give the same episodes."""
        rollouts = []
        for _ in range(2):
            with global_rng.isolated(0), closing(self._new(FlatEnv)) as env:
                env.reset()
                rollouts.append(_rollout(env, 0, STEPS))
        if differing := [
            step for step, pair in enumerate(zip(*rollouts, strict=True), 1) if pair[0] != pair[1]
        ]:
            one, other = (rollout.generators for rollout in trials.random_rollouts(self._config))
            unseeded = [path for path, state in one.items() if other.get(path) != state]
            named = f", and so does {name_attributes(unseeded)}" if unseeded else ""
            raise CheckFailed(f"Two instances differ at step {differing[0]}{named}. {SEED_HINT}")

    def resumes(self) -> None:
        """A new instance can be restored to the middle of any episode."""
        if self._properties.batched:
            if reason := batched_trial(self._config, STEPS // SAVES).inexact:
                raise CheckFailed(f"Restored, {reason}. {OWN_STATE}")
            return
        done = 0
        with global_rng.isolated(0), closing(self._new(ResumableEnv)) as original:
            original.reset()
            for step in range(7, STEPS - STEPS_AFTER_A_SAVE, STEPS // SAVES):
                _rollout(original, done, step)
                saved, done = _through_a_file(original.state_dict()), step + STEPS_AFTER_A_SAVE
                expected, at_end = _rollout(original, step, done), _through_a_file(original.state.save())
                with closing(self._new(ResumableEnv)) as restored:
                    restored.reset()
                    if reasons := restored.restore(saved).reasons:
                        raise CheckFailed(f"Restored at step {step}, {'; '.join(reasons)}. {OWN_STATE}")
                    if _rollout(restored, step, done) != expected:
                        raise CheckFailed(f"Restored at step {step}, it goes another way. {OWN_STATE}")
                # The two may share state, in their class or in a module.
                original.state.load(at_end)

    def evaluates_alike(self) -> None:
        """Evaluation sees observations as training does."""
        if learning := trials.random_rollouts(self._config)[0].learning_wrappers:
            raise CheckWarning(learning_wrapper_warning(learning[0]))

    def ends(self) -> None:
        """Its episodes end."""
        if not (self._episodes or self._properties.time_limit):
            raise CheckWarning(
                f"None did in {STEPS:,} random steps, and a resume replays a whole episode. "
                "env_args: {max_episode_steps: N} gives it a time limit."
            )

    def _new(self, kind: type[Kind]) -> Kind:
        options = StepOptions(masked=bool(self._config.action_masks), log_info=self._log_info)
        return kind(catalog.env_factory(self._config), np.random.default_rng(0), options)


def _rollout(env: FlatEnv, start: int, stop: int) -> list[Any]:
    rng = np.random.default_rng(start)
    return [(repr(env.step(env.random_action(rng))), env.observation.tobytes()) for _ in range(start, stop)]


def _through_a_file(state: State) -> State:
    arrays: dict[str, Array] = {}
    return dict(tree.join(tree.split(state, "", arrays), lambda name: arrays[name].copy()))
