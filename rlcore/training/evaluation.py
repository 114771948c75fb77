"""Evaluates a policy on environments and seeds of its own, so that it cannot disturb training."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from rlcore.algorithms.agent import Agent, load_agent
from rlcore.algorithms.common.protocols import MetaLearner
from rlcore.core.errors import spec_error
from rlcore.core.fields import validate
from rlcore.core.protocols import Policy
from rlcore.core.randomness import generator
from rlcore.core.references import trust_snapshot
from rlcore.data.sampler import Sampler
from rlcore.envs import catalog
from rlcore.envs.vector import VecEnv, make_vec_env
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec.experiment import Evaluation, ExperimentSpec

log = logging.getLogger(__name__)

# Of a larger family, the rest count in the means alone.
MAX_TASKS_LOGGED = 200


class Score(NamedTuple):
    returns: list[float]
    successes: list[bool]
    """Empty where the environment does not say."""


class TaskResult(NamedTuple):
    """The episodes of one task, or all of them where the environment is no task family."""

    task: int | None
    score: Score
    before: Score | None = None
    """Of as many episodes, before adaptation."""


def make_eval_env(spec: ExperimentSpec, seed: int, step: int, subprocesses: bool) -> VecEnv:
    evaluation, env = spec.evaluation, catalog.inspect(spec)
    seeds = [
        generator(seed, "evaluation", step, index)
        for index in range(min(evaluation.envs, evaluation.episodes))
    ]
    if env.tasks.training:
        # A family's episodes may also be longer than those of training.
        spec = spec.model_copy(
            update={"env_args": spec.env_args | {"max_episode_steps": evaluation.max_length}}
        )
    return make_vec_env(spec, seeds, subprocesses, evaluation.max_length)


def evaluate_agent(agent: Agent, spec: ExperimentSpec, seed: int, step: int) -> list[TaskResult]:
    """Exactly `spec.evaluation.episodes` scored episodes, fixed by `seed` and `step`."""
    with closing(make_eval_env(spec, seed, step, agent.config.subprocess_envs)) as envs:
        return list(evaluate_on(envs, agent, spec, seed, step))


def evaluate_on(
    envs: VecEnv,
    agent: Agent,
    spec: ExperimentSpec,
    seed: int,
    step: int,
    wrap_policy: Callable[[Policy], Policy] = lambda policy: policy,
) -> Iterator[TaskResult]:
    """`wrap_policy` wraps the policy whose episodes count."""
    algorithm, evaluation, env = agent.algorithm, spec.evaluation, catalog.inspect(spec)
    sampler, held_out = Sampler(envs, agent.normalizer.frozen()), evaluation.tasks == "held_out"
    if not env.tasks.training:
        cut_at = evaluation.max_length if evaluation.max_length != env.time_limit else None
        yield TaskResult(None, _score(sampler, wrap_policy(algorithm.policy()), evaluation.episodes, cut_at))
        return
    tasks = env.tasks.held_out if held_out else env.tasks.training
    for task in range(min(tasks, evaluation.episodes)):
        episodes, policy, before = len(range(task, evaluation.episodes, tasks)), algorithm.policy(), None
        sampler.set_tasks([task] * len(envs), held_out=held_out)
        if isinstance(algorithm, MetaLearner):
            before = _score(sampler, policy, episodes)
            policy = algorithm.adapt(sampler, generator(seed, "adaptation", step, task))
            sampler.set_tasks([task] * len(envs), held_out=held_out)
        yield TaskResult(task, _score(sampler, wrap_policy(policy), episodes), before)


def _score(sampler: Sampler, policy: Policy, count: int, cut_at: int | None = None) -> Score:
    successes: list[bool] = []
    sampler.on_success = successes.append
    episodes = sampler.episodes(policy, count)
    if cut := sum(episode.length == cut_at for episode in episodes):
        log.warning("%d evaluation episodes were truncated at evaluation.max_length, %s steps.", cut, cut_at)
    # A copy, as adaptation's episodes go on adding to it.
    return Score([episode.total_reward for episode in episodes], list(successes))


def returns_of(results: Sequence[TaskResult]) -> list[float]:
    return [value for result in results for value in result.score.returns]


def eval_metrics(results: Sequence[TaskResult]) -> dict[str, float]:
    """What to log under `eval/`."""
    metrics = _means(results) | {"episodes": len(returns_of(results))}
    for result in results[:MAX_TASKS_LOGGED]:
        if result.task is not None:
            metrics |= {f"tasks/{result.task}/{name}": mean for name, mean in _means([result]).items()}
    return metrics


def _means(results: Sequence[TaskResult]) -> dict[str, float]:
    scores = {
        "": [result.score for result in results],
        "_before": [result.before for result in results if result.before],
    }
    pooled: dict[str, list[float]] = {}
    for suffix, kind in scores.items():
        pooled[f"return{suffix}"] = [value for score in kind for value in score.returns]
        pooled[f"success{suffix}"] = [value for score in kind for value in score.successes]
    return {name: sum(values) / len(values) for name, values in pooled.items() if values}


def evaluate(
    path: str | PathLike[str],
    *,
    episodes: int | None = None,
    envs: int | None = None,
    seed: int | None = None,
    trust_code: bool = False,
) -> list[float]:
    """The returns of a snapshot's policy. By default it repeats the run's own evaluation at that step."""
    snapshot = SnapshotFile(Path(path))
    plan = snapshot.manifest.plan
    given = {name: value for name, value in {"episodes": episodes, "envs": envs}.items() if value is not None}
    evaluation = validate(Evaluation, plan.spec.evaluation.model_dump() | given)
    if not evaluation.episodes:
        raise spec_error("episodes", "Give at least 1.")
    spec = plan.spec.model_copy(update={"evaluation": evaluation})
    evaluation_seed = plan.seed if seed is None else seed
    with trust_snapshot(trust_code, *spec.names):
        return returns_of(evaluate_agent(load_agent(snapshot), spec, evaluation_seed, snapshot.manifest.step))
