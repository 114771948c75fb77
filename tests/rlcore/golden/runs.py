"""Golden runs: a short run of every algorithm, stored as numbers. `make golden` stores the missing ones.

A stored run is replaced only once `REVISION` has been raised, so no change in training goes unmarked.
"""

import json
import tempfile
from pathlib import Path

import numpy as np

import tests.envs  # noqa: F401
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec.plan import Plan
from rlcore.training.runtime import REVISION
from tests.datasets import recorded
from tests.probes import ALGORITHMS, OFFLINE, fits
from tests.training import known_params, plan_for, tiny_spec, train

FOLDER = Path(__file__).parent
STEPS = 420
# Of a larger tensor, so many evenly spaced weights are stored, with its norm.
WEIGHTS_PER_TENSOR = 48

# Steps that are large enough to be clipped, and every coefficient above zero.
ACTIVE = {
    "learning_rate": "lin_1e-2_to_2e-3",
    "normalize_observations": True,
    "normalize_rewards": True,
    "net_arch": [6],
    "n_epochs": 3,
    "clip_range": 0.05,
    "train_freq": 4,
    "exploration_fraction": 0.5,
    "n_atoms": 7,
    "n_critics": 3,
    "n_quantiles": 4,
    "n_policy_quantiles": 4,
    "correction_term": 1.0,
    "delta": 0.1,
}
HINDSIGHT = {"replay": "hindsight", "n_steps": 1, "learning_starts": 42}
# What the algorithms' defaults leave untried: (algorithm, hyperparameters, the rest of the spec).
FEATURES = {
    "ppo-discrete": ("ppo", {}, {"env_args": {"actions": "offset"}}),
    "ppo-gsde": ("ppo", {"use_sde": True}, {}),
    "ppo-nature-cnn": (
        "ppo",
        {
            "learning_rate": 1e-4,
            "n_epochs": 1,
            "n_steps": 64,
            "batch_size": 64,
            "normalize_observations": False,
        },
        {"env": "rldeck/Arrows-v0", "env_args": {}},
    ),
    "dqn-n-step": ("dqn", {"n_steps": 3, "double_q": False, "tau": 0.5}, {}),
    "dqn-parameter-noise": ("dqn", {"parameter_noise": True}, {}),
    "dqn-hindsight": ("dqn", HINDSIGHT, {"env": "rldeck/BitFlipping-v0", "env_args": {}}),
    "sac-gsde": ("sac", {"use_sde": True}, {}),
    "sac-prioritized": ("sac", {"replay": "prioritized", "ent_coef": 0.1}, {}),
    "td3-parameter-noise": ("td3", {"noise_type": "parameter"}, {}),
}
CASES = {name: (name, {}, {}) for name in ALGORITHMS} | FEATURES


def first_plan(case):
    name, params, rest = CASES[case]
    active = ACTIVE | ({} if ALGORITHMS[name].Config.model_fields.get("tau") else {"ent_coef": 0.01})
    rest = {
        "env": "Drifting-v0",
        "env_args": {"actions": "box" if fits(name, "box", "box") else "offset"},
        "evaluation": {"every": 0, "episodes": 4},
    } | rest
    steps = STEPS // 2 if name in OFFLINE else STEPS
    plan = plan_for(tiny_spec(name, steps=steps, params=known_params(name, active) | params, **rest))
    # A dataset is recorded anew for each run, so its path is left out.
    return plan.model_dump(mode="json") | {
        "spec": plan.spec.model_dump(mode="json") | ({"dataset": "random"} if plan.spec.dataset else {})
    }


def run(plan):
    """The curves and final weights of a stored plan, as lists of numbers by name."""
    spec = plan["spec"]
    if "dataset" in spec:
        spec = spec | {"dataset": recorded(spec["env"], spec["env_args"])}
    with tempfile.TemporaryDirectory() as folder:
        result = train(Plan.model_validate(plan | {"spec": spec}), Path(folder))
        weights = SnapshotFile(result.snapshots.popitem()[1]).section("networks")
    numbers = {}
    for name, step, value in result.points:
        numbers.setdefault(f"steps of {name}", []).append(step)
        numbers.setdefault(name, []).append(value)
    for name, tensor in weights.items():
        flat = np.ravel(tensor.numpy())
        spacing = max(-(-flat.size // WEIGHTS_PER_TENSOR), 1)
        numbers[f"weights {name}"] = [*flat[::spacing].tolist(), float(np.linalg.norm(flat))]
    return numbers


def stored(case):
    path = FOLDER / f"{case}.json"
    return json.loads(path.read_text()) if path.exists() else None


def store(case):
    plan = first_plan(case)
    numbers = {name: [json.loads(f"{value:.7g}") for value in values] for name, values in run(plan).items()}
    rows = [f'"revision": "{REVISION}"', f'"plan": {json.dumps(plan)}']
    rows += [f"{json.dumps(name)}: {json.dumps(values)}" for name, values in numbers.items()]
    (FOLDER / f"{case}.json").write_text("{\n" + ",\n".join(rows) + "\n}\n")


if __name__ == "__main__":
    for case in CASES:
        if (stored(case) or {}).get("revision") != REVISION:
            store(case)
            print(f"Stored {case} at revision {REVISION}.")
