"""Returns beneath wrappers, wrappers' statistics, and evaluation that differs from training."""

import json

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest

import rlcore
from rlcore.core import references
from rlcore.core.randomness import generator
from rlcore.envs import catalog
from rlcore.envs.flat_env import FlatEnv, StepOptions
from rlcore.planning.resolve import resolve
from rlcore.planning.warnings import launch_warnings
from rlcore.spec.plan import plans
from tests.envs import Counting, Leaky
from tests.probes import ADAPTIVE, ALGORITHMS, drifting
from tests.training import known_params, tiny_spec, train

pytestmark = pytest.mark.usefixtures("trusted")

NORMALIZED = ["gymnasium.wrappers:NormalizeObservation", "gymnasium.wrappers:NormalizeReward"]
BONUS = "tests.envs:Bonus"
EVALUATED = {"episodes": 4, "every": 0}


def test_returns_are_the_environments_own_with_the_shaped_beside_them(tmp_path):
    result = train(tiny_spec(env="Pendulum-v1", steps=400, wrappers=[BONUS], evaluation=EVALUATED), tmp_path)
    for kind in ("episode", "eval"):
        own, shaped = (np.array(result.series(f"{kind}/{name}")) for name in ("return", "shaped_return"))
        assert len(own)
        assert (own < 0).all()
        np.testing.assert_allclose(shaped, own + 200 * 10)


def test_a_wrapper_that_repeats_actions_counts_every_step_beneath_it():
    class Twice(gym.Wrapper):
        def step(self, action):
            self.env.step(action)
            return self.env.step(action)

    env = FlatEnv(lambda: Twice(Counting(length=4)), np.random.default_rng(0), StepOptions())
    env.reset()
    *_, (_, end) = (env.step(np.zeros(1, np.float32)) for _ in range(2))
    assert end.metrics == {"return": 4, "length": 2, "shaped_return": 2}


def test_no_shaped_return_is_logged_where_it_cannot_differ(tmp_path):
    result = train(tiny_spec(wrappers=NORMALIZED[:1], frame_stack=2, evaluation=EVALUATED), tmp_path)
    assert not [name for name, *_ in result.points if "shaped" in name]


def test_a_stored_run_keeps_its_wrapped_returns(tmp_path):
    spec = tiny_spec(env="Counting-v0", wrappers=[BONUS], evaluation=EVALUATED)
    stored = plans(resolve(spec, use_preset=False))[0]
    assert "returns" not in stored.spec.model_dump()
    result = train(stored, tmp_path)
    assert {*result.series("episode/return"), *result.series("eval/return")} == {33}
    assert not result.series("episode/shaped_return")


@pytest.fixture(scope="module")
def normalized(tmp_path_factory):
    spec = {
        "algorithm": "ppo",
        "env": "CartPole-v1",
        "steps": 3072,
        "wrappers": NORMALIZED,
        "execution": "eager",
    }
    spec |= {"params": {"n_epochs": 4}, "evaluation": {"every": 0, "episodes": 3}, "snapshots": {"every": 0}}
    with references.trusted():
        return train(spec, tmp_path_factory.mktemp("normalized"))


def test_evaluation_and_a_loaded_policy_use_the_training_statistics_frozen(normalized, caplog):
    assert normalized.series("episode/return") == normalized.series("episode/length")
    path = normalized.snapshots[3072]
    assert [np.mean(rlcore.evaluate(path, trust_code=True))] == normalized.series("eval/return")

    policy = rlcore.load_policy(path)
    assert policy.wrappers == NORMALIZED[:1]
    assert "The caller must apply: gymnasium.wrappers:NormalizeObservation" in caplog.text
    env = policy.make_env(trust_code=True)
    statistics = env.get_wrapper_attr("obs_rms")
    # One of eight environments took 384 steps, and was reset after each episode.
    assert 385 < (count := statistics.count) < 420
    # As the run's first evaluation episode was.
    seed = int(generator(0, "evaluation", 3072, 0).integers(2**31))
    (observation, _), steps, done = env.reset(seed=seed), 0, False
    while not done:
        observation, _, terminated, truncated, _ = env.step(policy(observation))
        steps, done = steps + 1, terminated or truncated
    assert ([steps], statistics.count) == (rlcore.evaluate(path, episodes=1, trust_code=True), count)


def test_an_onnx_graph_says_what_to_apply_with_the_statistics(normalized, tmp_path):
    policy = rlcore.load_policy(normalized.snapshots[3072])
    policy.export_onnx(tmp_path / "policy.onnx")
    notes = onnxruntime.InferenceSession(tmp_path / "policy.onnx").get_modelmeta().custom_metadata_map
    saved = policy.make_env(trust_code=True).get_wrapper_attr("obs_rms")
    assert json.loads(notes["wrappers"]) == NORMALIZED[:1]
    assert json.loads(notes["statistics"]) == {
        "NormalizeObservation": {"mean": saved.mean.tolist(), "var": saved.var.tolist()}
    }


def test_a_dataset_holds_the_environments_own_rewards(normalized, tmp_path):
    returns = rlcore.record(normalized.snapshots[3072], tmp_path / "data.zip", episodes=2, trust_code=True)
    assert all(value >= 8 and value.is_integer() for value in returns)


@pytest.mark.parametrize(
    "setup",
    [
        {"env": "FrozenLake-v1", "wrappers": NORMALIZED[1:], "env_args": {"reward_schedule": [1, -1, 0]}},
        {"env": "CartPole-v1", "wrappers": [*NORMALIZED, "gymnasium.wrappers:RecordEpisodeStatistics"]},
        {
            "env": "CartPole-v1",
            "train_wrappers": [{"gymnasium.wrappers:StickyAction": {"repeat_action_probability": 0.3}}],
        },
        {"env": "Leaky-v0", "env_args": {"length": 7}},
        {"env": "Leaky-v0", "env_args": {"length": 7}, "params": {"subprocess_envs": True, "n_envs": 1}},
        {"env": "Stubborn-v0", "env_args": {"seed": "{seed}"}},
    ],
    ids=["sparse", "normalized", "sticky", "global", "subprocess", "own generator"],
)
def test_state_that_outlasts_an_episode_resumes_exactly(setup, tmp_path):
    spec = tiny_spec(snapshots={"every": 80}, **setup)
    reference = train(spec, tmp_path / "unbroken")
    resumed = train(spec, tmp_path, reference.snapshots[80])
    assert (resumed.weights, resumed.points, resumed.approximate) == (
        reference.weights,
        reference.after(80),
        [],
    )


def test_train_wrappers_apply_only_in_training(tmp_path):
    result = train(tiny_spec(env="Counting-v0", train_wrappers=[BONUS], evaluation=EVALUATED), tmp_path)
    logged = {name: value for name, _, value in result.points if name.endswith("return")}
    assert logged == {"episode/return": 3, "episode/shaped_return": 33, "eval/return": 3}


def test_evaluation_has_its_own_environment_and_a_snapshot_any_other(tmp_path):
    held_out = EVALUATED | {"env": "counting", "env_args": {"length": 7}}
    spec = tiny_spec(env="Informative-v0", env_args={"truncates": True}, evaluation=held_out)
    result = train(spec, tmp_path)
    assert (set(result.series("episode/length")), result.series("eval/return")) == ({3}, [7])
    assert rlcore.evaluate(result.snapshots[160], env_args={"length": 11}) == [11] * 4
    with pytest.raises(rlcore.SpecError, match=r"env_args: It has actions of Box\(1\)"):
        rlcore.evaluate(result.snapshots[160], env_args={"actions": "box"})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"evaluation": {"env": "Pendulum-v1"}}, r"evaluation.env: It has observations of Box\(3\)"),
        (
            {"evaluation": {"env": "CartPol-v1"}},
            "evaluation.env: Unknown environment .* Did you mean CartPole-v1",
        ),
        ({"evaluation": {"env_args": {"poles": 2}}}, "evaluation.env_args: CartPole-v1 cannot be made"),
        ({"evaluation": {"score": "sucess"}}, "evaluation.score: .* Did you mean success"),
        ({"train_wrappers": NORMALIZED}, "train_wrappers: Move NormalizeObservation to wrappers"),
        ({"train_wrappers": "gymnasium.wrappers:TimeAwareObservation"}, "Move what changes a space"),
        ({"log_info": {"return": "sum"}}, "log_info: A run logs a metric named return already"),
        ({"log_info": {"cost": "total"}}, "log_info: Must be 'sum', 'mean'"),
    ],
)
def test_what_cannot_be_honoured_is_refused(changes, message):
    with pytest.raises(rlcore.SpecError, match=message):
        resolve(tiny_spec(**changes))


def test_a_wrapper_that_learns_and_cannot_be_frozen_is_warned_of():
    (warning,) = launch_warnings(resolve(tiny_spec(wrappers=["tests.envs:Centred"])))
    assert warning.startswith("Centred learns from what it sees")
    assert not launch_warnings(resolve(tiny_spec(wrappers=NORMALIZED, frame_stack=2)))


@pytest.mark.parametrize("name", ALGORITHMS)
def test_evaluation_samples_actions_where_asked_or_is_refused(name, tmp_path):
    sampled = {"episodes": 4, "every": 0, "deterministic": False}
    params = known_params(name, {"exploration_final_eps": 0.5, "normalize_observations": True})
    spec = drifting(name, params, steps=16)
    if name in (*ADAPTIVE, "td3", "ddpg", "td3+bc", "cem", "cma-es", "te-ppo"):
        with pytest.raises(rlcore.SpecError, match=r"evaluation\.deterministic: Must be true"):
            resolve(spec | {"evaluation": sampled})
        return
    results = [train(spec | {"evaluation": rule}, tmp_path / str(len(rule))) for rule in (sampled, EVALUATED)]
    assert results[0].weights == results[1].weights
    assert results[0].series("eval/return") != results[1].series("eval/return")
    assert [sum(rlcore.evaluate(results[0].snapshots.popitem()[1])) / 4] == results[0].series("eval/return")


def test_each_seed_takes_the_place_of_its_placeholder():
    spec = resolve(tiny_spec(env="Stubborn-v0", env_args={"seed": "{seed}"}, seeds=[4, 5]))
    draws = [catalog.env_factory(plan.spec)().reset()[0][0] for plan in plans(spec)]
    assert draws == [np.random.default_rng(seed).random(dtype=np.float32) for seed in (4, 5)]
    assert not launch_warnings(spec)
    (warning,) = launch_warnings(resolve(tiny_spec(env="Stubborn-v0")))
    assert warning.startswith("Stubborn-v0 ignores its seed, so two runs of one seed will differ.")


def test_the_trial_at_launch_leaves_no_trace_in_the_environments_class():
    before = Leaky.made
    assert not launch_warnings(resolve(tiny_spec(env="Leaky-v0")))
    assert Leaky.made == before
