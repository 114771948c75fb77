"""What every registered algorithm must do. None opts in: the registry supplies the cases."""

import math
from typing import Literal, get_args, get_origin

import numpy as np
import pytest
from gymnasium.spaces import Discrete

import rlcore
from rlcore import registry
from rlcore.config import traits
from rlcore.envs.spaces import misfit
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec.resolve import resolve
from rlcore.update_schedule import ReplayConfig
from tests.envs import SPACES
from tests.training import known_params, resume_elsewhere, tiny_spec, train

ALGORITHMS = {algorithm.name: algorithm for algorithm in registry.algorithms()}
WITH_REPLAY = [name for name, algorithm in ALGORITHMS.items() if issubclass(algorithm.Config, ReplayConfig)]
COMPILED = ("ppo", "dqn", "sac")
MODES = [*((name, "eager") for name in ALGORITHMS), *((name, "compiled") for name in COMPILED)]
# Enough to learn a probe in a second or two.
PROBING = {
    "net_arch": [32],
    "n_envs": 8,
    "batch_size": 64,
    "learning_rate": "lin_2e-2_to_2e-3",
    "gamma": 0.9,
    "buffer_size": 2000,
    "learning_starts": 200,
    "train_freq": 1,
    "gradient_steps": 2,
    "target_update_interval": 32,
    "tau": 0.5,
    "ent_coef": 0.02,
}


def simplest_actions(name):
    return "discrete" if Discrete in ALGORITHMS[name].spaces.actions else "box"


def probe(name, env, steps=1600, execution="eager", **env_args):
    params = known_params(name, PROBING | ({"n_steps": 1} if name in WITH_REPLAY else {"n_epochs": 4}))
    env_args = {"actions": simplest_actions(name)} | env_args
    evaluation = {"episodes": 20, "every": 0}
    return tiny_spec(name, env, steps, params, env_args=env_args, evaluation=evaluation, execution=execution)


def drifting(name, params=None, **rest):
    return tiny_spec(name, "Drifting-v0", params=params, env_args={"actions": simplest_actions(name)}, **rest)


@pytest.mark.parametrize(("name", "execution"), MODES)
def test_a_run_resumed_in_a_new_process_equals_its_twin(name, execution, tmp_path):
    moving = {"learning_rate": "lin_1e-2", "normalize_observations": True, "normalize_rewards": True}
    spec = drifting(
        name,
        known_params(name, moving | {"exploration_fraction": 1}),
        steps=640,
        execution=execution,
        evaluation={"every": 100, "episodes": 3},
        snapshots={"every": 16},
    )
    twin = train(spec, tmp_path / "twin")
    # In warm-up, and after the buffer has wrapped.
    steps = [min(twin.snapshots), min(step for step in twin.snapshots if step > 3 * 64)]
    saved = [SnapshotFile(twin.snapshots[step]) for step in steps]
    assert all(any(copy["length"] for copy in file.section("sampler")["copies"]) for file in saved), (
        "mid-episode"
    )
    assert {file.manifest.runtime["execution"] for file in saved} == {execution}
    assert saved[1].manifest.weights_sha256 != twin.weights

    for step, resumed in zip(
        steps, resume_elsewhere([twin.snapshots[step] for step in steps], tmp_path), strict=True
    ):
        assert (resumed.weights, resumed.approximate) == (twin.weights, [])
        assert resumed.points == twin.after(step)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_seeds_differ(name, tmp_path):
    assert (
        train(drifting(name, seeds=[1]), tmp_path).weights
        != train(drifting(name, seeds=[2]), tmp_path).weights
    )


@pytest.mark.parametrize("name", ALGORITHMS)
def test_evaluating_and_saving_leave_training_alone(name, tmp_path):
    params = {"normalize_observations": True}
    alone = train(drifting(name, params), tmp_path)
    busy = train(
        drifting(name, params, evaluation={"every": 16, "episodes": 3}, snapshots={"every": 16}), tmp_path
    )
    assert len(busy.series("eval/return")) == len(busy.snapshots) > 5
    assert busy.weights == alone.weights
    assert [point for point in busy.points if not point[0].startswith("eval/")] == alone.points


@pytest.mark.parametrize(("name", "execution"), MODES)
def test_it_bootstraps_through_a_time_limit_but_not_a_termination(name, execution, tmp_path):
    result = train(probe(name, "StayOrQuit-v0", 3200, execution), tmp_path)
    assert result.series("eval/return") == [1.0]


@pytest.mark.parametrize("name", ALGORITHMS)
def test_it_pays_now_for_a_later_reward(name, tmp_path):
    assert train(probe(name, "Delayed-v0"), tmp_path).series("eval/return") == [pytest.approx(0.7)]


def fits(name, observations, actions):
    return not misfit(ALGORITHMS[name].spaces, SPACES[observations], SPACES[actions])


LEARNABLE = ["offset", "shifted-box", "matrix", "multi-discrete", "multi-binary", "tuple", "dict"]
ENDLESS = ["infinite", "float-max", "half-open"]


@pytest.mark.parametrize("observations", LEARNABLE)
@pytest.mark.parametrize("name", ALGORITHMS)
def test_it_learns_from_each_kind_of_observation(name, observations, tmp_path):
    spec = probe(name, "Match-v0", observations=observations)
    spec["params"]["normalize_observations"] = True
    # Acting at random scores about 0.5.
    assert train(spec, tmp_path).series("eval/return")[0] > 0.9


@pytest.mark.parametrize(
    ("name", "actions"),
    [(name, kind) for name in ALGORITHMS for kind in LEARNABLE if fits(name, "box", kind)],
)
def test_it_learns_each_kind_of_action_that_it_declares(name, actions, tmp_path):
    assert train(probe(name, "Match-v0", actions=actions), tmp_path).series("eval/return")[0] > 0.9


@pytest.mark.parametrize(
    ("name", "actions"),
    [(name, kind) for name in ALGORITHMS for kind in SPACES if not fits(name, "box", kind)],
)
def test_any_other_action_space_is_refused_by_name(name, actions):
    with pytest.raises(rlcore.SpecError, match=rf"{name} cannot train .*{type(SPACES[actions]).__name__}\("):
        resolve(probe(name, "Match-v0", actions=actions))


@pytest.mark.parametrize(
    ("name", "actions"), [(name, kind) for name in ALGORITHMS for kind in ENDLESS if fits(name, "box", kind)]
)
def test_actions_without_real_bounds_stay_modest(name, actions, tmp_path):
    # The environment checks each action against its space.
    result = train(tiny_spec(name, "Drifting-v0", env_args={"actions": actions}), tmp_path)
    assert all(abs(value) < 1000 for value in result.series("episode/return"))
    assert np.abs(rlcore.load_policy(result.snapshots[160])([50.0])).max() < 100


@pytest.mark.parametrize("truncates", [False, True])
@pytest.mark.parametrize(
    ("unit", "threshold"), [("steps", 0), ("steps", 20), ("episodes", 0), ("episodes", 4)]
)
@pytest.mark.parametrize("name", WITH_REPLAY)
def test_each_update_schedule_grants_its_ratio(name, unit, threshold, truncates, tmp_path):
    params = {"n_envs": 1, "update_unit": unit, "learning_starts": threshold, "train_freq": 2}
    env_args = {"actions": simplest_actions(name), "length": 5, "truncates": truncates}
    result = train(tiny_spec(name, "Counting-v0", 100, params, env_args=env_args), tmp_path)
    state = SnapshotFile(result.snapshots[100]).section("algorithm")
    count = 100 if unit == "steps" else 20
    assert {part["count"] for part in state.values() if "count" in part} == {(count - threshold) // 2 + 1}


def another_value(field, value):
    if isinstance(value, bool):
        return not value
    if get_origin(field.annotation) is Literal:
        return next(choice for choice in get_args(field.annotation) if choice != value)
    if isinstance(value, list):
        return [*value, 4]
    if isinstance(value, int):
        return value + 3
    return value / 100 if isinstance(value, float) and value else 0.3


@pytest.mark.parametrize(
    ("name", "setting"),
    [(name, setting) for name, one in ALGORITHMS.items() for setting in one.Config.model_fields],
)
def test_a_setting_changes_the_run_unless_it_says_that_it_does_not(name, setting, tmp_path):
    field = ALGORITHMS[name].Config.model_fields[setting]
    actions = next(kind for kind in ("box", "offset") if fits(name, "box", kind))
    params = known_params(
        name, {"learning_rate": 0.05, "exploration_fraction": 0.9, "exploration_final_eps": 0.5}
    )
    spec = tiny_spec(
        name,
        "Drifting-v0",
        240,
        params | known_params(name, {"train_freq": 1}),
        env_args={"actions": actions},
    )
    changed = spec | {
        "params": spec["params"] | {setting: another_value(field, resolve(spec).params[setting])}
    }
    if setting == "learning_starts":
        changed["params"][setting] = 80
    assert (train(changed, tmp_path).weights != train(spec, tmp_path).weights) == traits(
        field
    ).affects_training
    assert field.description


@pytest.mark.parametrize(
    ("name", "env"), [(name, env) for name, one in ALGORITHMS.items() for env in one.presets]
)
def test_presets_are_valid(name, env):
    preset = ALGORITHMS[name].presets[env]
    assert (
        resolve({"algorithm": name, "env": env, "steps": preset.steps}).params.keys() >= preset.params.keys()
    )


@pytest.mark.parametrize("name", ALGORITHMS)
def test_it_logs_finite_figures(name, tmp_path):
    logged = [point for point in train(drifting(name), tmp_path).points if point[0].startswith("train/")]
    assert logged
    assert all(math.isfinite(value) for _, _, value in logged)
