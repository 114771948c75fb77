import numpy as np
import pytest

import rlcore
from rlcore.core.errors import DivergedError
from rlcore.planning.forks import Fork, extended, forked
from rlcore.snapshots.reader import SnapshotFile
from tests.training import plan_for, resume_elsewhere, tiny_spec, train

HALVES = {"snapshots": {"every": 400}, "steps": 800}


def weights(path):
    return np.concatenate([tensor.flatten() for tensor in SnapshotFile(path).section("networks").values()])


@pytest.mark.parametrize(
    "env", ["CartPole-v1", "Pendulum-v1", "Acrobot-v1", "FrozenLake-v1", "SavesItself-v0"]
)
def test_environments_come_back_mid_episode(env, tmp_path):
    spec = tiny_spec(env=env, steps=160, snapshots={"every": 80})
    reference = train(spec, tmp_path / "unbroken")
    resumed = train(spec, tmp_path, reference.snapshots[80])
    assert (resumed.weights, resumed.points, resumed.approximate) == (
        reference.weights,
        reference.after(80),
        [],
    )


def test_an_environment_that_does_not_repeat_makes_the_run_approximate_for_good(tmp_path):
    spec = tiny_spec(env="Unrepeatable-v0", snapshots={"every": 80})
    resumed = train(spec, tmp_path / "second", train(spec, tmp_path).snapshots[80])
    assert resumed.approximate == [
        "At step 80, the environment did not repeat its episode, so a fresh one began."
    ]
    assert SnapshotFile(resumed.snapshots[160]).manifest.approximate == resumed.approximate


def test_another_thread_count_makes_it_approximate(tmp_path):
    start = train(tiny_spec(snapshots={"every": 80}), tmp_path).snapshots[80]
    resumed = train(tiny_spec(resources={"cpus": 2}), tmp_path, start)
    assert resumed.approximate == ["At step 80, threads changed from 1 to 2."]


def test_forks(tmp_path):
    plan = plan_for(tiny_spec(params={"learning_rate": 1e-3}, **HALVES))
    parent = train(plan, tmp_path / "parent")
    same, faster, frozen = (
        train(forked(plan, 400, Fork(params=params)), tmp_path / str(index), parent.snapshots[400])
        for index, params in enumerate([{}, {"learning_rate": 1e-2}, {"learning_rate": 1e-12}])
    )
    assert (same.weights, same.points) == (parent.weights, parent.after(400))
    assert np.abs(weights(faster.snapshots[800]) - weights(parent.snapshots[800])).max() > 0.01
    np.testing.assert_allclose(weights(frozen.snapshots[800]), weights(parent.snapshots[400]), atol=1e-8)


@pytest.mark.parametrize("change", [{"net_arch": [16]}, {"n_envs": 3}, {"activation": "relu"}])
def test_a_fork_cannot_change_the_shape_of_the_state(change):
    with pytest.raises(
        rlcore.SpecError, match=f"params.{next(iter(change))}: The snapshot's state is shaped"
    ):
        forked(plan_for(tiny_spec()), 80, Fork(params=change))


def rates(result):
    return {step: value for name, step, value in result.points if name == "train/learning_rate"}


def test_a_linear_rate_is_half_way_at_half_the_budget(tmp_path):
    assert rates(train(tiny_spec(params={"learning_rate": "lin_2.5e-4"}, **HALVES), tmp_path))[400] == 1.25e-4


def test_an_extension_keeps_the_horizon_and_a_forks_new_schedule_spans_its_own_steps(tmp_path):
    plan = plan_for(tiny_spec(params={"learning_rate": "lin_2e-3_to_1e-3"}, **HALVES))
    end = train(plan, tmp_path / "parent").snapshots[800]
    assert set(rates(train(extended(plan, 1600), tmp_path, end)).values()) == {1e-3}
    fork = forked(plan, 800, Fork(params={"learning_rate": "lin_8e-3"}, steps=1600))
    assert rates(train(fork, tmp_path, end))[1200] == 4e-3


def test_extending_a_rate_that_fell_to_zero_is_refused_with_an_offer():
    with pytest.raises(rlcore.SpecError, match=r"falls to zero at step 160.*Fork a snapshot"):
        extended(plan_for(tiny_spec(params={"learning_rate": "lin_1e-3"})), 320)


def test_an_early_snapshot_scores_what_was_logged_then(tmp_path):
    often = {"evaluation": {"every": 32, "episodes": 5}, "snapshots": {"every": 32}}
    params = {"normalize_observations": True}
    result = train(
        tiny_spec(env="Drifting-v0", steps=640, params=params, env_args={"actions": "box"}, **often), tmp_path
    )
    scores = [sum(rlcore.evaluate(path)) / 5 for path in result.snapshots.values()]
    assert scores == result.series("eval/return")


def test_a_loaded_policy_takes_raw_observations(tmp_path):
    spec = tiny_spec(env="Drifting-v0", params={"normalize_observations": True}, env_args={"actions": "box"})
    path = train(spec, tmp_path).snapshots[160]
    file = SnapshotFile(path)
    actor, mean = file.section("networks"), file.section("normalizer")["observations"]["mean"]
    at_zero = actor["actor.2.weight"] @ actor["actor.0.bias"].tanh() + actor["actor.2.bias"]
    assert mean > 40
    assert rlcore.load_policy(path)(mean) == pytest.approx(at_zero.numpy(), abs=1e-6)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_weights_that_turn_nan_are_never_saved(tmp_path):
    with pytest.raises(DivergedError, match="NaN or infinite by step 80"):
        train(
            tiny_spec(env="Faulty-v0", env_args={"fault": "3e38", "at": 35}, snapshots={"every": 16}),
            tmp_path,
        )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["16.zip", "32.zip", "48.zip", "64.zip"]


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("name", "env"), [("ppo", "CartPole-v1"), ("dqn", "CartPole-v1"), ("sac", "Pendulum-v1")]
)
def test_a_gpu_run_resumes_exactly_on_a_gpu_and_approximately_on_a_cpu(name, env, tmp_path):
    reference = train(tiny_spec(name, env, resources={"device": "cuda"}, **HALVES), tmp_path / "unbroken")
    (on_gpu,) = resume_elsewhere([reference.snapshots[400]], tmp_path)
    assert (on_gpu.weights, on_gpu.approximate) == (reference.weights, [])
    on_cpu = train(
        tiny_spec(name, env, resources={"device": "cpu"}, **HALVES), tmp_path, reference.snapshots[400]
    )
    assert "At step 400, device changed from cuda to cpu." in on_cpu.approximate
