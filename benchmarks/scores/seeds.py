"""Trains and scores one seed, in a folder that outlives the process."""

import csv
import hashlib
from pathlib import Path

import torch
from filelock import FileLock
from pydantic import BaseModel

from benchmarks.measuring import describe_machine
from rlcore.algorithms.agent import Agent, load_agent
from rlcore.envs import catalog
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec.experiment import ExperimentSpec
from rlcore.spec.plan import Plan
from rlcore.training import evaluation
from rlcore.training.folder import RunFolder
from rlcore.training.runtime import REVISION

FRESH_EPISODES = 100
# No run has this seed, so none of these episodes helped to choose a snapshot.
FRESH_SEED = 2**32


class Scores(BaseModel):
    best: float
    final: float
    seconds: float
    unadapted: float | None = None
    """The best snapshot's return before adaptation, on the same tasks."""


def _file(root: Path, plan: Plan) -> Path:
    """Other hyperparameters, another revision or another machine lead to another file."""
    digest = hashlib.sha256((REVISION + describe_machine() + plan.model_dump_json()).encode()).hexdigest()[
        :12
    ]
    return root / f"{plan.spec.algorithm}-{digest}" / "scores.json"


def stored(root: Path, plan: Plan) -> Scores | None:
    file = _file(root, plan)
    return Scores.model_validate_json(file.read_bytes()) if file.exists() else None


def score(root: Path, plan: Plan) -> None:
    file = _file(root, plan)
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(file.with_name(".lock")):
        if not file.exists():
            unfinished = file.with_suffix(".partial")
            unfinished.write_text(_trained(RunFolder(file.parent, plan), plan.spec).model_dump_json())
            unfinished.replace(file)


def _trained(run: RunFolder, spec: ExperimentSpec) -> Scores:
    for _ in run.train():
        pass
    with (run.path / "metrics.csv").open() as metrics:
        points = [(row["name"], float(row["value"]), int(row["step"])) for row in csv.DictReader(metrics)]
    metric = spec.evaluation.score
    # Of equals, the latest.
    _, best = max((value, step) for name, value, step in points if name == f"eval/{metric}")
    snapshots = run.snapshots()
    files = {step: SnapshotFile(snapshots[step]) for step in {best, max(snapshots)}}
    fresh = {step: _fresh(load_agent(file), file.manifest.plan.spec, step) for step, file in files.items()}
    seconds = max(value for name, value, _ in points if name == "time/seconds")
    return Scores(
        best=fresh[best][metric],
        final=fresh[max(snapshots)][metric],
        seconds=seconds,
        unadapted=fresh[best].get("return_before"),
    )


def _fresh(agent: Agent, spec: ExperimentSpec, step: int) -> dict[str, float]:
    """Scores on fresh episodes: as many for each task, and no fewer than in the run's own evaluations."""
    tasks = getattr(catalog.inspect(spec).tasks, spec.evaluation.tasks, 1)
    options = spec.evaluation.model_copy(
        update={"episodes": max(-(-FRESH_EPISODES // tasks) * tasks, spec.evaluation.episodes), "envs": 20}
    )
    spec = spec.model_copy(update={"evaluation": options})
    return evaluation.eval_metrics(evaluation.evaluate_agent(agent, spec, FRESH_SEED, step), spec)


def standing_still(plan: Plan) -> float:
    """The score of a PPO whose weights are all zero, and so all its actions too."""
    # As in a run. On a busy machine, more threads make each small forward pass far slower.
    torch.set_num_threads(1)
    env = catalog.inspect(plan.spec)
    agent = Agent(plan, env.observation_space, env.action_space)
    for weights in agent.algorithm.networks.parameters():
        weights.data.zero_()
    return _fresh(agent, plan.spec, 0)["return"]
