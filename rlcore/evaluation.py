"""Scores a policy on environments and seeds of its own, so that it cannot disturb training."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, NamedTuple

from rlcore.envs import catalog
from rlcore.envs.vector import Copies
from rlcore.protocols import Adaptive, Policy
from rlcore.randomness import generator
from rlcore.sampler import Sampler, open_copies
from rlcore.spec.experiment import ExperimentSpec

if TYPE_CHECKING:
    from rlcore.agent import Agent

log = logging.getLogger(__name__)

# Of a larger family, the rest count in the means alone.
MOST_TASKS_LOGGED = 200


class Score(NamedTuple):
    returns: list[float]
    successes: list[bool]
    """Empty where the environment does not say."""


class Round(NamedTuple):
    """The episodes of one task, or all of them where the environment is no family."""

    task: int | None
    score: Score
    before: Score | None = None
    """Of as many episodes, before adaptation."""


def open_own_copies(spec: ExperimentSpec, seed: int, step: int, subprocesses: bool) -> Copies:
    settings, env = spec.evaluation, catalog.inspect(spec)
    seeds = [
        generator(seed, "evaluation", step, index) for index in range(min(settings.envs, settings.episodes))
    ]
    if env.tasks.training:
        # A family's episodes may also be longer than those of training.
        spec = spec.model_copy(
            update={"env_args": spec.env_args | {"max_episode_steps": settings.max_length}}
        )
    return open_copies(spec, seeds, subprocesses, settings.max_length)


def play(agent: "Agent", spec: ExperimentSpec, seed: int, step: int) -> list[Round]:
    """Exactly `spec.evaluation.episodes` scored episodes, fixed by `seed` and `step`."""
    with closing(open_own_copies(spec, seed, step, agent.config.subprocess_envs)) as copies:
        return list(play_on(copies, agent, spec, seed, step))


def play_on(
    copies: Copies,
    agent: "Agent",
    spec: ExperimentSpec,
    seed: int,
    step: int,
    watched: Callable[[Policy], Policy] = lambda policy: policy,
) -> Iterator[Round]:
    """`watched` wraps the policy whose episodes count."""
    algorithm, settings, env = agent.algorithm, spec.evaluation, catalog.inspect(spec)
    sampler, held_out = Sampler(copies, agent.normalizer.resting()), settings.tasks == "held_out"
    if not env.tasks.training:
        cut_at = settings.max_length if settings.max_length != env.time_limit else None
        yield Round(None, _score(sampler, watched(algorithm.policy()), settings.episodes, cut_at))
        return
    tasks = env.tasks.held_out if held_out else env.tasks.training
    for task in range(min(tasks, settings.episodes)):
        episodes, policy, before = len(range(task, settings.episodes, tasks)), algorithm.policy(), None
        sampler.set_tasks([task] * len(copies), held_out=held_out)
        if isinstance(algorithm, Adaptive):
            before = _score(sampler, policy, episodes)
            policy = algorithm.adapt(sampler, generator(seed, "adaptation", step, task))
            sampler.set_tasks([task] * len(copies), held_out=held_out)
        yield Round(task, _score(sampler, watched(policy), episodes), before)


def _score(sampler: Sampler, policy: Policy, count: int, cut_at: int | None = None) -> Score:
    successes: list[bool] = []
    sampler.on_success = successes.append
    episodes = sampler.episodes(policy, count)
    if cut := sum(episode.length == cut_at for episode in episodes):
        log.warning("%d evaluation episodes were cut at evaluation.max_length, %s steps.", cut, cut_at)
    # A copy, as adaptation's episodes go on adding to it.
    return Score([episode.total_reward for episode in episodes], list(successes))


def returns_of(rounds: Sequence[Round]) -> list[float]:
    return [value for own in rounds for value in own.score.returns]


def figures(rounds: Sequence[Round]) -> dict[str, float]:
    """What to log under `eval/`."""
    found = _means(rounds) | {"episodes": len(returns_of(rounds))}
    for own in rounds[:MOST_TASKS_LOGGED]:
        if own.task is not None:
            found |= {f"tasks/{own.task}/{name}": mean for name, mean in _means([own]).items()}
    return found


def _means(rounds: Sequence[Round]) -> dict[str, float]:
    scores = {"": [own.score for own in rounds], "_before": [own.before for own in rounds if own.before]}
    pooled: dict[str, list[float]] = {}
    for suffix, kind in scores.items():
        pooled[f"return{suffix}"] = [value for score in kind for value in score.returns]
        pooled[f"success{suffix}"] = [value for score in kind for value in score.successes]
    return {name: sum(values) / len(values) for name, values in pooled.items() if values}
