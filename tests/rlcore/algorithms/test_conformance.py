"""What every registered algorithm must do. None opts in: the registry supplies the cases."""

import json
import math
import re
import tempfile
from functools import cache
from pathlib import Path
from typing import Literal, get_args, get_origin

import numpy as np
import pytest

import rlcore
from rlcore.core.errors import StepError
from rlcore.core.hyperparameters import traits
from rlcore.planning import requirements
from rlcore.planning.env_defaults import ATARI, MUJOCO
from rlcore.planning.resolve import resolve
from rlcore.snapshots.reader import SnapshotFile
from tests.datasets import recorded
from tests.envs import SPACES
from tests.probes import (
    ADAPTIVE,
    ALGORITHMS,
    EPISODIC,
    MULTI_AGENT,
    OFFLINE,
    THOROUGH,
    WITH_REPLAY,
    case,
    drifting,
    fits,
    probe,
    simplest_actions,
    slow_unless,
)
from tests.training import known_params, resume_elsewhere, tiny_spec, train

EXAMPLES = {ATARI: "ALE/Pong-v5", MUJOCO: "Hopper-v5", "MPE": "mpe/simple_tag-v4"}
EXTRAS = {ATARI: "atari", MUJOCO: "mujoco", "LunarLander-v3": "box2d", "HalfCheetah-v5": "mujoco"}
EAGER = [(name, "eager") for name in ALGORITHMS]
COMPILABLE = [name for name, algorithm in ALGORITHMS.items() if not algorithm.Config.eager_only]


def assert_resumes_exactly(spec, folder, episodes=4):
    often = {"evaluation": {"every": 100, "episodes": episodes}, "snapshots": {"every": 16}}
    # In warm-up, and after the buffer has wrapped twice.
    reference = train(spec | often, folder, save_after=[0, spec["steps"] * 5 // 8])
    steps = list(reference.snapshots)[:2]
    saved = [SnapshotFile(reference.snapshots[step]) for step in steps]
    mid_episode = [any(copy["length"] for copy in file.section("sampler")["copies"]) for file in saved]
    assert all(mid_episode) or spec["algorithm"] in (*EPISODIC, *OFFLINE)
    assert {file.manifest.runtime["execution"] for file in saved} == {spec["execution"]}
    assert saved[1].manifest.weights_sha256 != reference.weights

    results = resume_elsewhere([reference.snapshots[step] for step in steps], folder / "resumed")
    for step, resumed in zip(steps, results, strict=True):
        assert (resumed.weights, resumed.approximate) == (reference.weights, [])
        assert resumed.points == reference.after(step)


@pytest.mark.parametrize(
    ("name", "execution"),
    [*EAGER, *(slow_unless(name == "ppo", case(name, "compiled")) for name in COMPILABLE)],
)
def test_a_run_resumed_in_a_new_process_equals_the_uninterrupted_one(name, execution, tmp_path):
    moving = {"learning_rate": "lin_1e-2", "normalize_observations": True, "normalize_rewards": True}
    params = known_params(name, moving | {"exploration_fraction": 1})
    # Iterations of whole episodes are long, and the learning rate falls to zero in the last.
    steps = 800 if name.startswith("maml") else 448 if name in EPISODIC else 224
    assert_resumes_exactly(drifting(name, params, steps=steps, execution=execution), tmp_path)


@pytest.mark.cuda
@pytest.mark.parametrize("name", ALGORITHMS)
def test_so_does_one_on_a_gpu(name, tmp_path):
    execution = "eager" if ALGORITHMS[name].Config.eager_only else "compiled"
    assert_resumes_exactly(
        drifting(name, steps=448, execution=execution, resources={"device": "cuda"}), tmp_path
    )


BOX, BITS = {"env": "Drifting-v0", "env_args": {"actions": "box"}}, {"env": "rldeck/BitFlipping-v0"}
REACH, ARROWS = {"env": "Reach-v0"}, {"env": "rldeck/Arrows-v0"}
HER = {"replay": "hindsight", "n_steps": 1, "learning_starts": 42}
FEATURES = [
    ("dqn", HER, BITS),
    ("td3", HER, REACH),
    ("sac", HER | {"normalize_observations": True}, REACH),
    ("sac", {"replay": "prioritized"}, BOX),
    ("sac", {"use_sde": True, "sde_sample_freq": 7}, BOX),
    ("ppo", {"use_sde": True, "sde_sample_freq": 7}, BOX),
    ("dqn", {"parameter_noise": True}, {"env": "Drifting-v0"}),
    ("td3", {"noise_type": "parameter"}, BOX),
    ("dqn", {"train_freq": 7, "learning_starts": 42}, ARROWS | {"frame_stack": 2}),
    ("ppo", {"encoder": "impala_cnn", "n_epochs": 1, "batch_size": 16}, ARROWS),
    ("iql", {"online_after": 20, "online_buffer_size": 30}, BOX),
    ("drq-v2", {"train_freq": 7, "learning_starts": 42}, {"env": "rldeck/Chase-v0"}),
    ("mappo", {"n_steps": 11}, {"env": "team/Shifts-v0"}),
    ("mappo", {}, {"env": "mpe/simple_speaker_listener-v4"}),
    ("ppo", {}, {"env": "SavesItself-v0", "env_args": {"length": 7}, "frame_stack": 3}),
]


@pytest.mark.parametrize("execution", ["eager", pytest.param("compiled", marks=pytest.mark.full)])
@pytest.mark.parametrize(("name", "params", "env_config"), FEATURES)
def test_so_does_one_with_each_replay_noise_and_network(name, params, env_config, execution, tmp_path):
    assert_resumes_exactly(
        tiny_spec(name, steps=224, params=params, execution=execution, **env_config), tmp_path
    )


@pytest.mark.parametrize("name", ALGORITHMS)
def test_a_run_follows_from_its_seed_however_often_it_is_evaluated_and_saved(name, tmp_path):
    steps = 800 if name in EPISODIC else 192 if name in ADAPTIVE else 128
    spec = drifting(name, {"normalize_observations": True}, steps=steps)
    alone = train(spec, tmp_path)
    logged = [value for metric, _, value in alone.points if metric.startswith("train/")]
    assert logged
    assert all(map(math.isfinite, logged))
    assert train(spec | {"seeds": [1]}, tmp_path).weights != alone.weights

    busy = train(spec | {"evaluation": {"every": 16, "episodes": 4}, "snapshots": {"every": 16}}, tmp_path)
    assert len(busy.series("eval/return")) == len(busy.snapshots) > 5
    assert busy.weights == alone.weights
    assert [point for point in busy.points if not point[0].startswith("eval/")] == alone.points


@pytest.mark.parametrize(
    ("name", "execution"),
    [
        *(case(*pair) for pair in EAGER),
        *(pytest.param(name, "compiled", marks=pytest.mark.full) for name in COMPILABLE),
    ],
)
def test_it_bootstraps_through_a_time_limit_but_not_a_termination(name, execution, tmp_path):
    result = train(probe(name, "StayOrQuit-v0", 3200, execution), tmp_path)
    # With no critic to stand in for what a time limit cuts off, quitting is the better episode. For rl2,
    # another follows either way.
    assert result.series("eval/return") == [2.0 if name in (*EPISODIC, "rl2") else 1.0]


@pytest.mark.parametrize("name", list(map(case, ALGORITHMS)))
def test_it_pays_now_for_a_later_reward(name, tmp_path):
    assert train(probe(name, "Delayed-v0"), tmp_path).series("eval/return") == [pytest.approx(0.7)]


LEARNABLE = ["offset", "shifted-box", "matrix", "multi-discrete", "multi-binary", "tuple", "dict"]
ENDLESS = ["infinite", "float-max", "half-open"]


@pytest.mark.parametrize(
    ("name", "observations"),
    [slow_unless(name == "ppo", case(name, kind)) for name in ALGORITHMS for kind in LEARNABLE],
)
def test_it_learns_from_each_kind_of_observation(name, observations, tmp_path):
    spec = probe(name, "Match-v0", observations=observations)
    spec["params"]["normalize_observations"] = True
    # Acting at random scores about 0.5.
    assert train(spec, tmp_path).series("eval/return")[0] > 0.9


@pytest.mark.parametrize(
    ("name", "actions"),
    [case(name, kind) for name in ALGORITHMS for kind in LEARNABLE if fits(name, "box", kind)],
)
def test_it_learns_each_kind_of_action_that_it_declares(name, actions, tmp_path):
    # Several numbers, each to be pushed to its bound, take these longer than one does.
    is_slower = name in ("acktr", "td3", "ddpg", "td3+bc", "cql", "crossq")
    steps = 6400 if actions != "tuple" and is_slower else 1600
    assert train(probe(name, "Match-v0", steps, actions=actions), tmp_path).series("eval/return")[0] > 0.9


@pytest.mark.parametrize(
    ("name", "actions"),
    [(name, kind) for name in ALGORITHMS for kind in SPACES if not fits(name, "box", kind)],
)
def test_any_other_action_space_is_refused_by_name(name, actions):
    subject = "agent_0 cannot be trained" if name in MULTI_AGENT else f"{re.escape(name)} cannot train "
    with pytest.raises(rlcore.SpecError, match=rf"{subject}.*{type(SPACES[actions]).__name__}\("):
        resolve(tiny_spec(name, "Match-v0", env_args={"actions": actions}, dataset=None))


@pytest.mark.parametrize(
    ("name", "actions"),
    [
        case(name, kind, in_ci=kind == "float-max")
        for name in ALGORITHMS
        for kind in ENDLESS
        if fits(name, "box", kind)
    ],
)
def test_actions_without_real_bounds_stay_modest(name, actions, tmp_path):
    # The environment checks each action against its space.
    result = train(tiny_spec(name, "Drifting-v0", env_args={"actions": actions}), tmp_path)
    assert all(abs(value) < 1000 for value in result.series("episode/return"))
    policy = rlcore.load_policy(result.snapshots.popitem()[1])
    if name in MULTI_AGENT:
        action = policy({"agent_0": [50.0]})["agent_0"]
    else:
        action = policy([50.0] if policy.observation_space.shape else {"observation": [50.0], "task": 0})
    assert np.abs(action).max() < 100


@pytest.mark.parametrize("truncates", [False, True])
@pytest.mark.parametrize(
    ("unit", "threshold"), [("steps", 0), ("steps", 20), ("episodes", 0), ("episodes", 4)]
)
@pytest.mark.parametrize("name", [case(name) for name in WITH_REPLAY])
def test_each_update_schedule_grants_its_ratio(name, unit, threshold, truncates, tmp_path):
    params = {"n_envs": 1, "update_unit": unit, "learning_starts": threshold, "train_freq": 2}
    params |= known_params(name, {"policy_delay": 1, "fit_steps": 1})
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


# Large steps, so that limits on a step come into play.
LARGE_STEPS = {
    "learning_rate": 0.05,
    "exploration_fraction": 0.9,
    "exploration_initial_eps": 1.0,
    "exploration_final_eps": 0.5,
    "noise_decay_fraction": 0.9,
    "train_freq": 1,
    "n_critics": 3,
    "correction_term": 1.0,
    "delta": 0.1,
}
# Where `another_value` would be refused, or too near to show.
OTHER_VALUES = {
    "learning_starts": 80,
    "buffer_size": 160,
    "encoder": "impala_cnn",
    "n_steps": 12,
    "batch_size": 16,
    "sequence_length": 8,
    "max_episode_length": 5,
    "n_target_critics": 1,
    "elite_fraction": 0.5,
    "target_update_interval": 30,
    "encoder_args": {"width": 5},
    "optimizer": "sgd",
    "optimizer_args": {"eps": 0.1},
    "clip_range_vf": 0.001,
    "renorm_warmup_steps": 5,
    "online_after": 40,
    "online_buffer_size": 4,
    "cost_limit": 100,
    "max_shift": 1,
}
TRPO_OVERSHOOTS = {"target_kl": 2.0, "cg_damping": 1e-3, "line_search_max_iter": 10}
# What else a hyperparameter needs before it can make a difference.
ONLY_SHOWS_WITH = {
    "line_search_shrinking_factor": TRPO_OVERSHOOTS,
    "line_search_max_iter": TRPO_OVERSHOOTS | {"line_search_max_iter": 0},
    "encoder": {"learning_rate": 1e-3},
    "encoder_args": {"encoder": "tests.own_parts:Plain"},
    "share_features_extractor": {"encoder": "tests.own_parts:Plain"},
    "dueling_layers": {"net_arch": [8, 8]},
    "target_noise_clip": {"target_policy_noise": 0.2},
    "n_policy_quantiles": {"n_policy_quantiles": 1},
    "online_buffer_size": {"online_after": 40},
}


@cache
def final_weights(spec_json):
    with tempfile.TemporaryDirectory() as folder:
        return train(json.loads(spec_json), Path(folder)).weights


def env_config_for(name, hyperparameter, params):
    actions = next(kind for kind in ("box", "offset") if fits(name, "box", kind))
    if params.get("replay") == "hindsight":
        return REACH if actions == "box" else BITS
    if hyperparameter == "temperature_per_task":
        return {"env": "Tasks/Drifting-v0", "env_args": {"actions": actions}, "observe_task": True}
    if hyperparameter == "max_shift":
        return {"env": "rldeck/Chase-v0"}
    if hyperparameter == "offline_ratio":
        return BOX | {"dataset": recorded(BOX["env"], BOX["env_args"])}
    if hyperparameter == "encoder":
        return {"env": "Match-v0", "env_args": {"actions": actions, "observations": "picture"}}
    return {"env": "Drifting-v0", "env_args": {"actions": actions}}


def declared_first_by(name, hyperparameter):
    return name == next(
        other for other, algorithm in ALGORITHMS.items() if hyperparameter in algorithm.Config.model_fields
    )


@pytest.mark.parametrize(
    ("name", "hyperparameter"),
    [
        slow_unless(
            name in THOROUGH, case(name, hyperparameter, in_ci=declared_first_by(name, hyperparameter))
        )
        for name, algorithm in ALGORITHMS.items()
        for hyperparameter, field in algorithm.Config.model_fields.items()
        # These have tests of their own. Hindsight is refused where the observation holds a task.
        if hyperparameter not in ("info_keys", "terminal_on_life_loss", "cost_key")
        and not (
            requirements.observes_task(algorithm)
            and (traits(field).only_with.get("replay") == "hindsight" or hyperparameter == "offline_ratio")
        )
    ],
)
def test_a_hyperparameter_changes_the_run_unless_it_says_that_it_does_not(name, hyperparameter, trusted):
    field = ALGORITHMS[name].Config.model_fields[hyperparameter]
    params = known_params(name, LARGE_STEPS) | dict(traits(field).only_with)
    params |= known_params(name, ONLY_SHOWS_WITH.get(hyperparameter, {}))
    if params.get("replay") == "hindsight":
        params["n_steps"] = 1
    # Long enough for a buffer to wrap, and for a few updates of any algorithm.
    steps = 120 if name in (*WITH_REPLAY, *OFFLINE) else 240
    if hyperparameter in ("encoder", "subprocess_envs", "max_shift"):
        steps = 48
    if name == "maml-trpo" and hyperparameter.startswith("line_search"):
        # Its long steps fall short of their bound, and only some of its short ones overshoot.
        steps, params["target_kl"] = 1200, 0.01
    spec = tiny_spec(name, steps=steps, params=params, **env_config_for(name, hyperparameter, params))
    present = resolve(spec).params.get(hyperparameter, field.default)
    other = OTHER_VALUES.get(hyperparameter) or another_value(field, present)
    if hyperparameter == "target_kl" and present is None:
        other = 1e-4
    changed = spec | {"params": spec["params"] | {hyperparameter: other}}
    same = final_weights(json.dumps(changed)) == final_weights(json.dumps(spec))
    assert same != traits(field).affects_training
    assert field.description


@pytest.mark.parametrize(
    ("name", "env"),
    [
        pytest.param(name, env, marks=[pytest.mark.extra(EXTRAS[env])] if env in EXTRAS else [])
        for name, algorithm in ALGORITHMS.items()
        for env in algorithm.presets
        # `make test-envs` tries these.
        if not env.startswith(("MiniGrid", "MinAtar", "Fetch", "dm_control"))
    ],
)
def test_presets_are_valid_and_are_used(name, env):
    algorithm = ALGORITHMS[name]
    steps, params = algorithm.presets[env]
    given = {"algorithm": name, "env": EXAMPLES.get(env, env), "steps": steps}
    spec = resolve(given | {"dataset": "any" if requirements.needs_dataset(algorithm) else None})
    encoder = {"encoder": encoder} if (encoder := requirements.image_encoder(algorithm)) else {}
    assert spec.params == algorithm.Config(**params | encoder).model_dump(mode="json")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("name", "part"),
    [
        (name, part)
        for name in ALGORITHMS
        for part in ("reward", "observation")
        # These never see it.
        if name not in OFFLINE
    ],
)
def test_nan_from_the_environment_ends_the_run_and_names_the_cause(name, part, tmp_path):
    env_args, dataset = (
        {"actions": simplest_actions(name), "part": part},
        recorded("Drifting-v0") if name == "gail" else None,
    )
    spec = tiny_spec(name, "Poisoned-v0", 400, env_args=env_args, dataset=dataset)
    with pytest.raises(StepError, match=f"At step .* {part} .*nan"):
        train(spec, tmp_path)
