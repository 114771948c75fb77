"""Task families, and the one evaluator for all that learns on them."""

import gymnasium as gym
import numpy as np
import pytest

import rlcore
from rlcore.algorithms.agent import load_agent
from rlcore.envs import catalog
from rlcore.envs.task_families import BANDITS, POINT_NAVIGATION
from rlcore.export.video import record_video
from rlcore.planning.resolve import compatible_algorithms, resolve
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec.experiment import EnvConfig
from rlcore.training import evaluation
from rlcore.training.check.fingerprints import differing, fingerprint
from tests.envs import Labelled
from tests.probes import ADAPTIVE
from tests.rlcore.algorithms.test_conformance import assert_resumes_exactly
from tests.training import tiny_spec, train

MUJOCO = pytest.mark.extra("mujoco")
CHEETAHS = ("rldeck/HalfCheetahDirection-v0", "rldeck/HalfCheetahVelocity-v0")


def made(env):
    return catalog.env_factory(EnvConfig(env=env))()


@pytest.mark.parametrize("env", [POINT_NAVIGATION, BANDITS, pytest.param(CHEETAHS[1], marks=MUJOCO)])
def test_no_held_out_task_is_a_training_task(env):
    family = made(env).unwrapped
    training, held_out = (
        np.reshape(tasks, (len(tasks), -1)) for tasks in (family.training_tasks, family.held_out_tasks)
    )
    assert np.linalg.norm(training[:, None] - held_out, axis=2).min() > 0.01


@pytest.mark.parametrize(
    "env_id", [POINT_NAVIGATION, BANDITS, *(pytest.param(env, marks=MUJOCO) for env in CHEETAHS)]
)
def test_only_rewards_tell_the_task(env_id):
    env, observation, paid = made(env_id), [], []
    for task in (0, 1):
        env.pinned = task, False
        env.action_space.seed(0)
        first, steps = env.reset(seed=0)[0], [env.step(env.action_space.sample()) for _ in range(10)]
        observation.append([first, *(step[0] for step in steps)])
        paid.append([step[1] for step in steps])
    assert np.array_equal(*observation)
    assert paid[0] != paid[1]


def test_no_arm_is_better_before_the_first_pull():
    family = made(BANDITS).unwrapped
    assert [
        np.ptp(np.mean(tasks, axis=0)) for tasks in (family.training_tasks, family.held_out_tasks)
    ] == pytest.approx([0, 0])


@pytest.mark.parametrize("name", ["ppo", "mt-ppo", *ADAPTIVE])
def test_training_meets_every_training_task_and_no_held_out_one(name, tmp_path):
    returns = train(tiny_spec(name, Labelled.ID, steps=400), tmp_path).series("episode/return")
    assert set(returns) == {3, 6, 9}


@pytest.mark.parametrize(
    ("name", "tasks", "returns", "successes"),
    [
        ("ppo", None, [3, 6, 9], [0, 1, 0]),
        ("ppo", "held_out", [30, 33], [1, 0]),
        ("rl2", None, [30, 33], [1, 0]),
    ],
)
def test_each_task_gets_its_own_return_and_success(name, tasks, returns, successes, tmp_path):
    result = train(tiny_spec(name, Labelled.ID, 16, evaluation={"tasks": tasks, "every": 0}), tmp_path)
    logged = {
        name.removeprefix("eval/"): value for name, _, value in result.points if name.startswith("eval/")
    }
    expected = {"return": np.mean(returns), "success": np.mean(successes)}
    for task, (mean_return, success) in enumerate(zip(returns, successes, strict=True)):
        expected |= {f"tasks/{task}/return": mean_return, f"tasks/{task}/success": success}
    if name in ADAPTIVE:
        expected |= {f"{key}_before": value for key, value in expected.items()}
    assert logged == pytest.approx(expected | {"episodes": 10 if len(returns) == 2 else 12})


@pytest.mark.parametrize("limit", [2, 7])
@pytest.mark.parametrize("name", ["mt-ppo", "maml-trpo", "rl2", "pearl"])
def test_evaluation_keeps_its_own_limit_below_and_above_that_of_training(name, limit, tmp_path):
    settings = {"max_length": limit, "every": 0, "tasks": "training"}
    result = train(tiny_spec(name, Labelled.ID, 16, evaluation=settings), tmp_path)
    assert (result.series("eval/tasks/0/return"), set(result.series("episode/length"))) == ([limit], {3})


@pytest.mark.parametrize("name", ADAPTIVE)
def test_adapting_changes_the_policy_and_no_trained_state(name, tmp_path):
    spec = tiny_spec(
        name,
        POINT_NAVIGATION,
        params={"normalize_observations": True},
        evaluation={"episodes": 8, "every": 0},
    )
    result = train(spec, tmp_path)
    step, path = result.snapshots.popitem()
    agent, resolved = load_agent(SnapshotFile(path)), resolve(spec)
    before = fingerprint(agent)
    rounds = evaluation.evaluate_agent(agent, resolved, 0, step)
    assert not differing(before, fingerprint(agent))
    assert [np.mean(evaluation.returns_of(rounds))] == pytest.approx(result.series("eval/return"))
    assert [len(rlcore.evaluate(path, episodes=count)) for count in (3, 13)] == [3, 13]


def test_a_video_shows_the_adapted_policy_with_its_feedback(tmp_path):
    spec = tiny_spec("rl2", POINT_NAVIGATION, evaluation={"episodes": 8, "every": 0, "envs": 1})
    _, path = train(spec, tmp_path).snapshots.popitem()
    spec = evaluation.spec_to_evaluate(snapshot := SnapshotFile(path), {}, episodes=2)
    shown = record_video(snapshot, spec, tmp_path / "video.webm", 0)
    assert evaluation.returns_of(shown) == rlcore.evaluate(path, episodes=2)


def test_rl2s_scored_episodes_do_not_learn_from_one_another(tmp_path):
    _, path = train(tiny_spec("rl2", Labelled.ID), tmp_path).snapshots.popitem()
    agent, spec, actions = (
        load_agent(SnapshotFile(path)),
        resolve(tiny_spec("rl2", Labelled.ID, evaluation={"episodes": 4, "envs": 1})),
        [],
    )

    def watched(policy):
        act = policy.act
        policy.act = lambda *given: actions.append(decision := act(*given)) or decision
        return policy

    with evaluation.evaluation_envs(agent, spec, 0, 0, False) as envs:
        list(evaluation.evaluate_on(envs, agent, spec, 0, 0, watched))
    first, second, other_task, _ = np.reshape([decision.action for decision in actions], (4, 3)).tolist()
    assert first == second != other_task


def test_a_loaded_rl2_policy_acts_on_its_feedback(tmp_path):
    policy, actions = (
        rlcore.load_policy(train(tiny_spec("rl2", POINT_NAVIGATION), tmp_path).snapshots.popitem()[1]),
        [],
    )
    for reward in (-1, 1, -1):
        policy.reset()
        policy([0, 0])
        policy.feedback(reward, ended=True)
        actions.append(policy([0, 0]).tolist())
    assert actions[0] == actions[2] != actions[1]


@pytest.mark.slow
@MUJOCO
@pytest.mark.parametrize(
    ("name", "env"), [pytest.param("pearl", CHEETAHS[1], marks=pytest.mark.full), ("mtsac", CHEETAHS[0])]
)
def test_the_cheetahs_run_and_resume_exactly(name, env, tmp_path):
    assert_resumes_exactly(
        tiny_spec(name, env, 256, env_args={"max_episode_steps": 15}), tmp_path, episodes=10
    )


def test_a_familys_algorithms_are_offered_only_on_a_family():
    offered = {
        env: [algorithm.name for algorithm in compatible_algorithms(catalog.inspect(EnvConfig(env=env)))]
        for env in (POINT_NAVIGATION, "Pendulum-v1")
    }
    assert offered[POINT_NAVIGATION][0] == "mt-ppo"
    assert {*offered[POINT_NAVIGATION]} - {*offered["Pendulum-v1"]} == {
        "mt-ppo",
        "mt-trpo",
        "mtsac",
        "te-ppo",
        *ADAPTIVE,
    }


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"env": "Pendulum-v1"}, "algorithm: mt-ppo cannot train on Pendulum-v1: it needs a task family"),
        (
            {"algorithm": "ppo", "env": "Pendulum-v1", "observe_task": True},
            "observe_task: Needs a task family",
        ),
        ({"observe_task": False}, "observe_task: Must be true"),
        ({"algorithm": "MAML", "observe_task": True}, "observe_task: Leave it out"),
        ({"evaluation": {"tasks": "held_out"}}, "evaluation.tasks: A policy that observes its task"),
        ({"evaluation": {"episodes": 10}}, "evaluation.episodes: Must be a multiple of 16"),
        ({"algorithm": "sac", "params": {"temperature_per_task": True}}, "observe_task: true"),
        (
            {"algorithm": "ppo", "env": "CartPole-v1", "evaluation": {"tasks": "held_out"}},
            "has no held-out tasks",
        ),
    ],
)
def test_what_cannot_work_is_refused(changes, message):
    with pytest.raises(rlcore.SpecError, match=message):
        resolve({"algorithm": "mt-ppo", "env": POINT_NAVIGATION, "steps": 100} | changes)


def test_a_plain_gymnasium_copy_of_a_family_runs_on_its_first_task():
    catalog.env_specs()
    env = gym.make(POINT_NAVIGATION)
    env.reset(seed=0)
    assert [env.step(np.float32([1, 0]))[4]["is_success"] for _ in range(5)][::4] == [False, True]
