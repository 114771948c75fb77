"""What an environment must do so that its runs resume exactly, by replaying an episode's actions."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from rlcore.core.errors import RLCoreError
from rlcore.core.protocols import Array, State
from rlcore.envs import catalog
from rlcore.envs.resumable import ResumableEnv
from rlcore.envs.spaces import ActionCodec, Spaces, format_space, unsupported_reason
from rlcore.snapshots import tree
from rlcore.spec.experiment import EnvConfig, ExperimentSpec
from rlcore.training.check.fingerprints import differing, fingerprint
from rlcore.training.check.results import CheckFailed, CheckResult, CheckWarning, global_rng_use, run_checks

STEPS = 2000
SAVES = 8
STEPS_AFTER_A_SAVE = 100
OWN_GENERATOR = "Call super().reset(seed=seed), and draw only from self.np_random."


def check_environment(config: EnvConfig | ExperimentSpec) -> Iterator[CheckResult]:
    checks = _EnvironmentChecks(config)
    return run_checks(
        [checks.spaces, checks.values, checks.avoids_global_rng, checks.repeats, checks.resumes, checks.ends]
    )


class _EnvironmentChecks:
    def __init__(self, config: EnvConfig | ExperimentSpec) -> None:
        self._config = config
        self._episodes = 0

    def spaces(self) -> None:
        """The environment can be made, with spaces that rlcore handles."""
        self._properties = properties = catalog.inspect(self._config)
        if reason := unsupported_reason(Spaces(), properties.observation_space, properties.action_space):
            raise RLCoreError(f"It cannot be trained on: {reason}.")
        self._make, self._codec = catalog.env_factory(self._config), ActionCodec(properties.action_space)
        rng = np.random.default_rng(0)
        continuous = rng.uniform(-1, 1, (STEPS, self._codec.continuous))
        choices = rng.integers(self._codec.choices, size=(STEPS, len(self._codec.choices)))
        self._actions: Array = np.hstack([continuous, choices]).astype(np.float32)

    def values(self) -> None:
        """Its rewards are finite, and its observations lie in their space."""
        outside = []
        with closing(self._make()) as env:
            observation, _ = env.reset(seed=0)
            for step, action in enumerate(self._actions):
                if observation not in env.observation_space:
                    outside.append(observation)
                observation, reward, terminated, truncated, _ = env.step(self._codec.decode(action))
                if not np.isfinite(float(reward)):
                    raise CheckFailed(f"The reward at step {step} is {reward}.")
                if terminated or truncated:
                    self._episodes += 1
                    observation, _ = env.reset(seed=step + 1)
        if outside:
            raise CheckWarning(
                f"{len(outside)} of {STEPS} are outside {format_space(self._properties.observation_space)}, "
                f"or of another data type. The first is {repr(outside[0])[:200]}."
            )

    def avoids_global_rng(self) -> None:
        """It draws from no global generator."""
        with closing(self._resumable_env()) as env, global_rng_use() as used:
            env.reset()
            self._rollout(env, 0, STEPS)
        if used:
            raise CheckFailed(f"It uses {' and '.join(used)}, which no snapshot holds. {OWN_GENERATOR}")

    def repeats(self) -> None:
        """The same seed and actions give the same episodes."""
        with closing(self._resumable_env()) as one, closing(self._resumable_env()) as other:
            one.reset()
            other.reset()
            for step in range(STEPS):
                if self._rollout(one, step, step + 1) != self._rollout(other, step, step + 1):
                    raise CheckFailed(
                        f"Two instances differ at step {step}{_named(one, other)}. {OWN_GENERATOR}"
                    )

    def resumes(self) -> None:
        """A new instance can be restored to the middle of any episode."""
        done = 0
        with closing(self._resumable_env()) as original:
            original.reset()
            for step in range(7, STEPS - STEPS_AFTER_A_SAVE, STEPS // SAVES):
                self._rollout(original, done, step)
                saved, done = _through_a_file(original.state_dict()), step + STEPS_AFTER_A_SAVE
                with closing(self._resumable_env()) as restored:
                    same = restored.try_restore(saved)
                    named = _named(original, restored)
                    if not same or self._rollout(original, step, done) != self._rollout(restored, step, done):
                        hint = (
                            "An episode depends on earlier ones. Reset that in reset(), or give the "
                            "environment and each wrapper state_dict() and load_state_dict()."
                            if saved["layers"] is None
                            else "Its state_dict() misses something."
                        )
                        raise CheckFailed(f"Restored at step {step}, it goes another way{named}. {hint}")

    def ends(self) -> None:
        """Its episodes end."""
        if not (self._episodes or self._properties.time_limit):
            raise CheckWarning(
                f"None did in {STEPS:,} random steps, and a resume replays a whole episode. "
                "env_args: {max_episode_steps: N} gives it a time limit."
            )

    def _resumable_env(self) -> ResumableEnv:
        return ResumableEnv(self._make, np.random.default_rng(0), None)

    def _rollout(self, env: ResumableEnv, start: int, stop: int) -> list[Any]:
        return [(repr(env.step(action)), env.observation.tobytes()) for action in self._actions[start:stop]]


def _named(one: ResumableEnv, other: ResumableEnv) -> str:
    for layer, other_layer in zip(one.layers[::-1], other.layers[::-1], strict=True):
        if attributes := differing(
            *(fingerprint(wrapper, without="env") for wrapper in (layer, other_layer))
        ):
            return f", and its {type(layer).__name__} differs in {attributes}"
    return ""


def _through_a_file(state: State) -> State:
    arrays: dict[str, Array] = {}
    return dict(tree.join(tree.split(state, "", arrays), lambda name: arrays[name].copy()))
