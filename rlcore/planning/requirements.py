"""What an algorithm and its evaluation ask of an experiment beyond its spaces."""

from collections.abc import Iterator
from typing import Any

from rlcore.algorithms.common.protocols import Algorithm
from rlcore.core.errors import Problem, suggestion
from rlcore.data.life_loss import LIVES
from rlcore.envs import catalog, trials
from rlcore.envs.catalog import EnvProperties
from rlcore.envs.recorded import CANNOT_STEP, DATASET_ONLY_ENV
from rlcore.envs.space_json import EnvSpaces
from rlcore.envs.task_switch import HOW_TO_MAKE_ONE
from rlcore.spec.experiment import ExperimentSpec


def needs_tasks(algorithm: type[Algorithm]) -> bool:
    return bool(getattr(algorithm, "needs_tasks", False))


def adapts(algorithm: type[Algorithm]) -> bool:
    return needs_tasks(algorithm) and hasattr(algorithm, "adapt")


def observes_task(algorithm: type[Algorithm]) -> bool:
    return bool(getattr(algorithm, "observes_task", False))


def needs_dataset(algorithm: type[Algorithm]) -> bool:
    return bool(getattr(algorithm, "needs_dataset", False))


def accepts_dataset(algorithm: type[Algorithm]) -> bool:
    return needs_dataset(algorithm) or bool(getattr(algorithm, "accepts_dataset", False))


def is_multi_agent(algorithm: type[Algorithm]) -> bool:
    return bool(getattr(algorithm, "multi_agent", False))


def observes_state(algorithm: type[Algorithm]) -> bool:
    return bool(getattr(algorithm, "observes_state", False))


def image_encoder(algorithm: type[Algorithm]) -> str:
    """Of one that is made for pixels."""
    return str(getattr(algorithm, "image_encoder", ""))


def supports_action_masks(algorithm: type[Algorithm]) -> bool:
    return bool(getattr(algorithm, "supports_action_masks", False))


def is_offline(algorithm: type[Algorithm]) -> bool:
    return needs_dataset(algorithm) and algorithm.step_unit == "updates"


def unmet_requirement(algorithm: type[Algorithm], env: EnvProperties) -> str | None:
    if env.team and not is_multi_agent(algorithm):
        return "that environment has several agents, and the algorithm trains one"
    if is_multi_agent(algorithm) and not env.team:
        return "it needs a multi-agent environment, such as PettingZoo's mpe/simple_spread-v4"
    if (observes_task(algorithm) or needs_tasks(algorithm)) and not env.tasks.training:
        return f"it needs a task family, such as rldeck/PointNavigation-v0 or {HOW_TO_MAKE_ONE}"
    if env.id == DATASET_ONLY_ENV and not is_offline(algorithm):
        return "it must step an environment, and that one only stands in for a dataset's"
    if env.has_reset_steps and not (
        is_offline(algorithm) or getattr(algorithm, "supports_reset_steps", False)
    ):
        return (
            "that environment spends a step on each reset (next-step autoreset), and the algorithm "
            "does not declare supports_reset_steps"
        )
    return None


def evaluation_defaults(
    spec: ExperimentSpec, algorithm: type[Algorithm], env: EnvProperties
) -> dict[str, Any]:
    """Those of a task family or of the dataset-only environment, where the user gave none.

    `env` is the evaluation's.
    """
    evaluation = spec.evaluation
    defaults: dict[str, Any] = {"episodes": 0} if env.id == DATASET_ONLY_ENV else {}
    if env.tasks.training:
        if (tasks := evaluation.tasks) == "auto":
            defaults["tasks"] = tasks = "held_out" if adapts(algorithm) else "training"
        if count := getattr(env.tasks, tasks):
            defaults["episodes"] = -(-evaluation.episodes // count) * count
    if "episodes" in evaluation.model_fields_set:
        defaults.pop("episodes", None)
    return defaults


def problems(spec: ExperimentSpec, algorithm: type[Algorithm], env: EnvProperties) -> Iterator[Problem]:
    """Of a spec whose defaults are filled in."""
    yield from _dataset_problems(spec, algorithm)
    if spec.observe_state and not observes_state(algorithm):
        yield Problem("observe_state", f"Leave it out: {algorithm.name} reads no global state. mappo does.")
    if (key := spec.params.get("cost_key")) and not _gives_info(spec, key):
        yield Problem(
            "params.cost_key", f"{env.id} has no {key} in its info. Name the key that holds its cost."
        )
    if env.id == DATASET_ONLY_ENV:
        asked = {"evaluation.episodes": spec.evaluation.episodes, "videos.every": spec.videos.every}
        yield from (Problem(field, f"Must be 0. {CANNOT_STEP}") for field, value in asked.items() if value)
    if observes_task(algorithm) and not spec.observe_task:
        yield Problem("observe_task", f"Must be true, as {algorithm.name} observes its task.")
    if spec.observe_task and adapts(algorithm):
        yield Problem("observe_task", f"Leave it out: {algorithm.name} must infer its task.")
    elif problem := _task_problem(spec, catalog.inspect(spec.evaluation_env)):
        yield problem
    if env.batched and spec.params.get("subprocess_envs"):
        yield Problem(
            "params.subprocess_envs", f"Leave it out: {env.id} is batched, and steps its own environments."
        )
    if spec.params.get("terminal_on_life_loss") and not _has_lives(spec, env):
        yield Problem("params.terminal_on_life_loss", f"{env.id} has no {LIVES} in its info, as Atari has.")
    yield from _evaluation_problems(spec, algorithm, env)


def _dataset_problems(spec: ExperimentSpec, algorithm: type[Algorithm]) -> Iterator[Problem]:
    if needs_dataset(algorithm) and not spec.dataset:
        yield Problem("dataset", f"Is required: {algorithm.name} learns from an offline dataset.")
    elif spec.dataset and not accepts_dataset(algorithm):
        yield Problem("dataset", f"{algorithm.name} reads no dataset. Use bc, gail, td3+bc, cql, iql or sac.")
    elif (
        spec.dataset
        and (replay := spec.params.get("replay", "uniform")) != "uniform"
        and not needs_dataset(algorithm)
    ):
        yield Problem(
            "params.replay", f"Must be uniform with a dataset, which cannot be part of {replay} replay."
        )
    elif "offline_ratio" in spec.params and accepts_dataset(algorithm) and not spec.dataset:
        yield Problem("params.offline_ratio", "Needs a dataset.")
    if (spec.params.get("online_after") or 0) >= spec.steps:
        yield Problem(
            "params.online_after", f"Must be under steps, {spec.steps:,}, or no fine-tuning would happen."
        )


def _has_lives(spec: ExperimentSpec, env: EnvProperties) -> bool:
    return any(module.startswith("ale_py") for module in env.modules) or _gives_info(spec, LIVES)


def _gives_info(spec: ExperimentSpec, key: str) -> bool:
    rollout, _ = trials.random_rollouts(spec.training_env)
    # Where no step could be tried, the run's first will tell.
    return key in rollout.info_keys or len(rollout.steps) == 1


def _evaluation_problems(
    spec: ExperimentSpec, algorithm: type[Algorithm], env: EnvProperties
) -> Iterator[Problem]:
    evaluation, acting = spec.evaluation, catalog.inspect(spec.acting_env)
    if reason := EnvSpaces.of(env).mismatch(EnvSpaces.of(acting), "With them it", "evaluation"):
        yield Problem("train_wrappers", f"{reason} Move what changes a space to wrappers.")
    elif training_only := env.observation_normalizers - acting.observation_normalizers:
        yield Problem("train_wrappers", f"Move {min(training_only)} to wrappers: the policy needs it to act.")
    if reason := evaluation_mismatch(spec):
        yield Problem("evaluation.env" if evaluation.env else "evaluation.env_args", reason)
    if spec.videos.every and (filmed := catalog.inspect(spec.evaluation_env)).batched and not filmed.renders:
        yield Problem(
            "videos.every", f"Must be 0: batched, {filmed.id} has no rgb_array among its render_modes."
        )
    if not evaluation.deterministic and (adapts(algorithm) or not hasattr(algorithm, "stochastic_policy")):
        yield Problem(
            "evaluation.deterministic", f"Must be true: {algorithm.name} has no policy to sample here."
        )
    if evaluation.score not in (scores := ("return", "success", "shaped_return", *spec.log_info)):
        yield Problem(
            "evaluation.score", f"Is no metric of an evaluation. {suggestion(evaluation.score, scores)}"
        )


def evaluation_mismatch(spec: ExperimentSpec) -> str | None:
    """Why the run's policy cannot act in its evaluation environment, if it cannot."""
    if spec.evaluation_env == spec.acting_env:
        return None
    trained, evaluated = catalog.inspect(spec.acting_env), catalog.inspect(spec.evaluation_env)
    if reason := EnvSpaces.of(evaluated).mismatch(EnvSpaces.of(trained), "It", "the training environment"):
        return reason
    if trained.tasks.training and not evaluated.tasks.training:
        return "It must be a task family, as the training environment is."
    if spec.action_masks and trials.mask_offer(spec.evaluation_env) != (True, ""):
        return "It must offer action masks, as the training environment does."
    return None


def _task_problem(spec: ExperimentSpec, env: EnvProperties) -> Problem | None:
    if (tasks := spec.evaluation.tasks) == "auto":
        return None
    if not (count := getattr(env.tasks, tasks)):
        return Problem("evaluation.tasks", f"{env.id} has no {tasks.replace('_', '-')} tasks.")
    if tasks == "held_out" and spec.observe_task:
        return Problem("evaluation.tasks", "A policy that observes its task knows only the training tasks.")
    if spec.evaluation.episodes % count:
        return Problem(
            "evaluation.episodes", f"Must be a multiple of {count}, so that all tasks weigh the same."
        )
    return None
