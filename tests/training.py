"""Trains in the test's own process, or resumes in a new one."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from rlcore.algorithms import registry
from rlcore.planning import requirements
from rlcore.planning.resolve import resolve
from rlcore.planning.validation import ValidationRequest, validate_experiment
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec.plan import plans
from rlcore.training.loop import Training
from tests import team_envs  # noqa: F401
from tests.datasets import recorded

# By the names that algorithms share, so that a new one is shrunk without a line here.
TINY = {
    "n_envs": 2,
    "n_steps": 8,
    "batch_size": 8,
    "n_epochs": 2,
    "net_arch": [8],
    "buffer_size": 64,
    "learning_starts": 40,
    "train_freq": 2,
    "gradient_steps": 1,
    "target_update_interval": 12,
    "sequence_length": 4,
    "lstm_hidden_size": 4,
    "pop_size": 4,
    "n_episodes": 2,
    "n_critic_updates": 2,
    "fit_steps": 2,
    "cg_max_steps": 3,
    "replay_ratio": 1,
    "policy_delay": 2,
    "update_unit": "steps",
    "n_action_samples": 2,
    "discriminator_steps": 2,
    "meta_batch_size": 2,
    "context_size": 4,
    "recent_trials": 2,
    "feature_dim": 4,
    "cost_limit": 0.05,
}
TINY_BY_NAME = {"pearl": {"buffer_size": 80}}


class Result(NamedTuple):
    weights: str
    points: list
    """All but time/*, as [name, step, value]."""
    snapshots: dict
    approximate: list

    def series(self, name):
        return [value for series, _, value in self.points if series == name]

    def after(self, step):
        return [point for point in self.points if point[1] > step]


def known_params(algorithm, params):
    return {
        name: params[name] for name in params.keys() & registry.find_algorithm(algorithm).Config.model_fields
    }


def tiny_spec(algorithm="ppo", env="CartPole-v1", steps=160, params=None, **rest):
    quiet = {"evaluation": {"episodes": 0}, "snapshots": {"every": 0}, "execution": "eager"}
    params = known_params(algorithm, TINY | TINY_BY_NAME.get(algorithm, {})) | (params or {})
    found = registry.find_algorithm(algorithm)
    if requirements.needs_dataset(found) and "dataset" not in rest:
        rest["dataset"] = recorded(env, rest.get("env_args"))
    if (requirements.needs_tasks(found) or requirements.observes_task(found)) and "/" not in env:
        env = f"Tasks/{env}"
    if "cost_key" in found.Config.model_fields and "/" not in env and ":" not in env:
        env = f"Costs/{env}"
    if requirements.is_multi_agent(found) and "/" not in env and ":" not in env:
        env = f"pair/{env}"
    return {"algorithm": algorithm, "env": env, "steps": steps, "params": params} | quiet | rest


def plan_for(spec):
    return plans(resolve(spec))[0]


def train(plan, folder, start=None, save_after=None):
    """With `save_after`, it writes only the first snapshot that is due after each such step, and the last."""
    plan = plan_for(plan) if isinstance(plan, dict) else plan
    folder.mkdir(parents=True, exist_ok=True)
    points, snapshots = [], {}
    with Training(plan, start and SnapshotFile(start)) as training:
        for report in training.run():
            points += [list(point) for point in report.points if not point.name.startswith("time/")]
            if report.snapshot_due and (
                save_after is None
                or training.finished
                or any(max(snapshots, default=0) <= step < report.step for step in save_after)
            ):
                snapshots[report.step] = folder / f"{report.step}.zip"
                weights = training.save(snapshots[report.step]).weights_sha256
    return Result(weights, points, snapshots, training.approximate)


def resume_elsewhere(snapshots, folder):
    """The result of resuming each snapshot to its end, in one new process."""
    # As on a worker, it is forked from a server that has only imported things.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.probes", "torch._dynamo"])
    with ProcessPoolExecutor(1, context) as process:
        return list(process.map(_resumed, snapshots, [folder] * len(snapshots)))


def _resumed(path, folder):
    return train(SnapshotFile(path).manifest.plan, folder, path, save_after=[])


def assert_resumes_exactly_here(spec, folder):
    """From its middle, in this process. Returns the uninterrupted run's result."""
    reference = train(spec | {"snapshots": {"every": 8}}, folder, save_after=[spec["steps"] // 2])
    step, path = next(iter(reference.snapshots.items()))
    assert SnapshotFile(path).manifest.weights_sha256 != reference.weights
    resumed = _resumed(path, folder / "resumed")
    assert not resumed.approximate, resumed.approximate
    assert resumed.weights == reference.weights, "The resumed run has other weights."
    assert resumed.points == reference.after(step)
    return reference


def refusal(spec):
    """What a worker says of it before anything is queued."""
    result = validate_experiment(ValidationRequest(experiment=spec), dry_run=True)
    assert result.problems
    return "\n".join([*(f"{field}: {message}" for field, message in result.problems), result.traceback])
