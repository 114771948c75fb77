"""Evaluates a policy on environments and seeds of its own, so that it cannot disturb training."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, cast

from rlcore.algorithms.agent import Agent, load_agent
from rlcore.algorithms.common.config import AlgorithmConfig
from rlcore.algorithms.common.protocols import MetaLearner
from rlcore.core import global_rng
from rlcore.core.errors import spec_error
from rlcore.core.fields import validate
from rlcore.core.protocols import Policy
from rlcore.core.randomness import generator
from rlcore.core.references import trust_snapshot
from rlcore.data.sampler import Sampler
from rlcore.envs import catalog
from rlcore.envs.episode_info import zero_when_absent
from rlcore.envs.flat_env import StepOptions
from rlcore.envs.observations import ObservationBounds
from rlcore.envs.vector.make import make_vec_env
from rlcore.envs.vector.processes import EnvProcesses
from rlcore.envs.vector.protocol import VecEnv
from rlcore.nn.modes import acting_mode
from rlcore.planning.requirements import evaluation_mismatch
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec.experiment import Evaluation, ExperimentSpec

log = logging.getLogger(__name__)

# Of a larger family, the rest count in the means alone.
MAX_TASKS_LOGGED = 200
BY_TASK = ("return", "success")

Metrics = dict[str, float]


class TaskResult(NamedTuple):
    """The episodes of one task, or all of them where the environment is no task family."""

    task: int | None
    episodes: list[Metrics]
    before: Sequence[Metrics] = ()
    """As many episodes, before adaptation."""


def env_processes(
    spec: ExperimentSpec, config: AlgorithmConfig
) -> AbstractContextManager[EnvProcesses | None]:
    """For the environments of training and of evaluation, where `subprocess_envs` asks for any."""
    if not config.subprocess_envs:
        return nullcontext()
    return closing(EnvProcesses(min(spec.resources.cpus, max(config.n_envs, spec.evaluation.envs))))


@contextmanager
def evaluation_envs(
    agent: Agent, spec: ExperimentSpec, seed: int, step: int, processes: EnvProcesses | None = None
) -> Iterator[VecEnv]:
    evaluation, config = spec.evaluation, spec.evaluation_env
    count = min(evaluation.envs, evaluation.episodes)
    seeds = [generator(seed, "evaluation", step, index) for index in range(count)]
    if catalog.inspect(config).tasks.training:
        # A family's episodes may also be longer than those of training.
        config = config.model_copy(
            update={"env_args": config.env_args | {"max_episode_steps": evaluation.max_length}}
        )
    options = StepOptions(
        evaluation.max_length,
        own_returns=spec.returns == "own",
        log_info=spec.log_info,
        dtype=agent.observation_dtype,
    )
    with (
        global_rng.isolated(int(generator(seed, "global generators", step).integers(2**32))),
        closing(
            make_vec_env(config, seeds, options, processes=processes, threads=spec.resources.cpus)
        ) as envs,
    ):
        if agent.wrapper_statistics and spec.returns == "own":
            envs.load_statistics(agent.wrapper_statistics, frozen=True)
        yield envs


def evaluate_agent(
    agent: Agent, spec: ExperimentSpec, seed: int, step: int, processes: EnvProcesses | None = None
) -> list[TaskResult]:
    """Exactly `spec.evaluation.episodes` scored episodes, fixed by `seed` and `step`."""
    with (
        nullcontext(processes) if processes else env_processes(spec, agent.config) as available,
        evaluation_envs(agent, spec, seed, step, available) as envs,
        acting_mode(agent.algorithm.networks),
    ):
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
    algorithm: Any = agent.algorithm
    evaluation, env = spec.evaluation, catalog.inspect(spec.evaluation_env)
    bounds = ObservationBounds(env.observation_space, envs.observation.shape, warn=False)
    sampler, held_out = (
        Sampler(envs, agent.normalizer.frozen(), bounds=bounds),
        evaluation.tasks == "held_out",
    )
    rng = generator(seed, "evaluation actions", step)

    def new_policy() -> Policy:
        return cast(
            Policy, algorithm.policy() if evaluation.deterministic else algorithm.stochastic_policy(rng)
        )

    if not env.tasks.training:
        cut_at = evaluation.max_length if evaluation.max_length != env.time_limit else None
        yield TaskResult(None, _play(sampler, wrap_policy(new_policy()), evaluation.episodes, cut_at))
        return
    tasks = env.tasks.held_out if held_out else env.tasks.training
    for task in range(min(tasks, evaluation.episodes)):
        episodes, policy, before = len(range(task, evaluation.episodes, tasks)), new_policy(), []
        sampler.set_tasks([task] * sampler.n_envs, held_out=held_out)
        if isinstance(algorithm, MetaLearner):
            before = _play(sampler, policy, episodes)
            policy = algorithm.adapt(sampler, generator(seed, "adaptation", step, task))
            sampler.set_tasks([task] * sampler.n_envs, held_out=held_out)
        yield TaskResult(task, _play(sampler, wrap_policy(policy), episodes), before)


def _play(sampler: Sampler, policy: Policy, count: int, cut_at: int | None = None) -> list[Metrics]:
    episodes: list[Metrics] = []
    sampler.on_episode = lambda step, metrics: episodes.append(metrics)
    sampler.episodes(policy, count)
    if cut := sum(episode["length"] == cut_at for episode in episodes):
        log.warning("%d evaluation episodes were truncated at evaluation.max_length, %s steps.", cut, cut_at)
    # A copy, as adaptation's episodes go on adding to it.
    return list(episodes)


def returns_of(results: Sequence[TaskResult]) -> list[float]:
    return [episode["return"] for result in results for episode in result.episodes]


def logged_names(series: Iterable[str]) -> set[str]:
    """What a run has logged of its episodes, such as `success`."""
    return {name.partition("/")[2] for name in series if name.startswith(("episode/", "eval/"))}


def eval_metrics(results: Sequence[TaskResult], spec: ExperimentSpec, seen: Collection[str] = ()) -> Metrics:
    """What to log under `eval/`. `seen` names the keys of `info` that the run has had before."""
    found = {name for result in results for episode in (*result.episodes, *result.before) for name in episode}
    known = {*found, *seen, spec.evaluation.score}
    zeros = {name: 0.0 for name in zero_when_absent(spec.log_info) if name in known}
    names = ["return", "shaped_return", "success", *spec.log_info]
    names += sorted(name for name in found.difference(names) if name.startswith("groups/"))
    metrics = _means(results, names, zeros) | {"episodes": len(returns_of(results))}
    for result in results[:MAX_TASKS_LOGGED]:
        if result.task is not None:
            means = _means([result], BY_TASK, zeros)
            metrics |= {f"tasks/{result.task}/{name}": mean for name, mean in means.items()}
    return metrics


def _means(results: Sequence[TaskResult], names: Sequence[str], zeros: Metrics) -> Metrics:
    after = [zeros | episode for result in results for episode in result.episodes]
    before = [zeros | episode for result in results for episode in result.before]
    pooled = {name: [episode[name] for episode in after if name in episode] for name in names}
    pooled |= {f"{name}_before": [episode[name] for episode in before if name in episode] for name in BY_TASK}
    return {name: sum(values) / len(values) for name, values in pooled.items() if values}


def score_of(metrics: Metrics, evaluation: Evaluation) -> float | None:
    """Where no wrapper can shape rewards, the shaped return is the return."""
    return metrics.get(evaluation.score, metrics["return"] if evaluation.score == "shaped_return" else None)


def spec_to_evaluate(
    snapshot: SnapshotFile, env_args: Mapping[str, Any] | None, **changes: Any
) -> ExperimentSpec:
    """The snapshot's spec, with these `evaluation` keys changed and `env_args` laid over the evaluation's."""
    spec = snapshot.manifest.plan.spec
    changes = {name: value for name, value in changes.items() if value is not None}
    changes["env_args"] = spec.evaluation.env_args | dict(env_args or {})
    evaluation = validate(Evaluation, spec.evaluation.model_dump() | changes)
    if not evaluation.episodes:
        raise spec_error("episodes", "Give at least 1.")
    changed = spec.model_copy(update={"evaluation": evaluation})
    if env_args and (reason := evaluation_mismatch(changed)):
        raise spec_error("env_args", reason)
    limit, new_limit = (catalog.inspect(one.evaluation_env).time_limit for one in (spec, changed))
    if new_limit and evaluation.max_length == limit:
        # It was the default, which follows the environment.
        evaluation = evaluation.model_copy(update={"max_length": new_limit})
    return spec.model_copy(update={"evaluation": evaluation})


def evaluate(
    path: str | PathLike[str],
    *,
    episodes: int | None = None,
    envs: int | None = None,
    seed: int | None = None,
    env_args: Mapping[str, Any] | None = None,
    trust_code: bool = False,
) -> list[float]:
    """The returns of a snapshot's policy. By default it repeats the run's own evaluation at that step.

    `env_args` are laid over the evaluation's, such as for levels that the run never saw.
    """
    snapshot = SnapshotFile(Path(path))
    plan, step = snapshot.manifest.plan, snapshot.manifest.step
    with trust_snapshot(trust_code, *plan.spec.policy_names, *plan.spec.env_names):
        spec = spec_to_evaluate(snapshot, env_args, episodes=episodes, envs=envs)
        return returns_of(
            evaluate_agent(load_agent(snapshot), spec, plan.seed if seed is None else seed, step)
        )
