"""Success rates, `log_info`, and `info` in transitions and replay."""

import numpy as np
import pytest

from rlcore.core.errors import RLCoreError, StepError
from rlcore.planning.resolve import resolve
from rlcore.planning.warnings import launch_warnings
from rlcore.training.loop import Training
from tests.training import plan_for, tiny_spec, train

EVALUATED = {"episodes": 20, "every": 0}


@pytest.mark.parametrize("key", ["success", "is_success"])
def test_success_is_logged_by_itself_and_an_episode_without_the_key_has_failed(key, tmp_path):
    result = train(tiny_spec(env="Informative-v0", env_args={"key": key}, evaluation=EVALUATED), tmp_path)
    # A success pays 6, and a failure 3.
    (rate,), (mean_return,) = result.series("eval/success"), result.series("eval/return")
    assert 0 < rate < 1
    assert rate == pytest.approx(mean_return / 3 - 1)
    outcomes = [value / 3 - 1 for value in result.series("episode/return")]
    assert result.series("episode/success") == outcomes[outcomes.index(1) :]


@pytest.mark.parametrize(
    ("key", "reduction", "expected"),
    [
        *(("height", *pair) for pair in [("sum", 6), ("mean", 2), ("last", 3), ("min", 1), ("max", 3)]),
        ("cost", "mean", 5),
        ("parts.cost", "sum", 6),
    ],
)
def test_log_info_reduces_a_key_over_each_episode(key, reduction, expected, tmp_path):
    spec = tiny_spec(env="Informative-v0", steps=32, log_info={key: reduction}, evaluation=EVALUATED)
    result = train(spec, tmp_path)
    assert (result.series(f"episode/{key}"), result.series(f"eval/{key}")) == ([expected] * 10, [expected])


def test_an_episodes_totals_survive_a_resume(tmp_path):
    spec = tiny_spec(env="Informative-v0", steps=32, log_info={"height": "sum"}, snapshots={"every": 16})
    reference = train(spec | {"env_args": {"key": "success"}}, tmp_path / "unbroken")
    assert train(
        spec | {"env_args": {"key": "success"}}, tmp_path, reference.snapshots[16]
    ).points == reference.after(16)


@pytest.mark.usefixtures("trusted")
def test_a_key_that_is_missing_or_no_number_is_named(tmp_path):
    (warning,) = launch_warnings(resolve(tiny_spec(env="Informative-v0", log_info={"hight": "max"})))
    assert warning == "log_info: hight was not in info in 100 random steps. Did you mean height?"
    (warning,) = launch_warnings(resolve(tiny_spec(evaluation={"score": "success"})))
    assert warning.startswith("evaluation.score: info had no success")
    with pytest.raises(StepError, match=r"info\['parts'\] = .* where log_info needs one number"):
        train(tiny_spec(env="Informative-v0", log_info={"parts": "sum"}), tmp_path)


def test_early_stopping_goes_by_the_chosen_score(tmp_path):
    spec = tiny_spec(
        env="Informative-v0", steps=320, evaluation={"episodes": 20, "every": 16, "score": "success"}
    )
    rates = train(spec, tmp_path).series("eval/success")
    with Training(plan_for(spec | {"stopping": {"target_score": max(rates)}})) as training:
        scores = [report.score for report in training.run()]
    assert scores == rates[: rates.index(max(rates)) + 1] != rates
    assert training.stopped_early == f"Its score reached {max(rates):g}, and the target was {max(rates):g}."


def test_an_algorithm_gets_the_keys_that_it_asks_for_in_transitions_and_replay(monkeypatch):
    plan = plan_for(tiny_spec("dqn", "Informative-v0", params={"buffer_size": 10}))
    monkeypatch.setattr("rlcore.algorithms.dqn.DQN.info_keys", ("height",), raising=False)
    with Training(plan) as training:
        sampler, algorithm = training._sampler, training.agent.algorithm
        transitions = sampler.steps(algorithm.policy(), 8)
    # Also at an episode's last step, after which the environment has been reset.
    assert np.array_equal(transitions.info["height"], transitions.next_observation[..., 0])
    replay = algorithm._context.replay_buffer(10, 2)
    replay.add(transitions)
    batch, info = replay.sample_with_info(30, sampler.normalizer, 0.9)
    assert np.array_equal(info["height"], batch.next_observation[:, 0])


def test_hindsight_gives_compute_reward_the_info_that_it_reads(tmp_path):
    spec = tiny_spec(
        "td3", "CostlyReach-v0", 80, {"replay": "hindsight", "n_steps": 1}, snapshots={"every": 60}
    )
    assert resolve(spec).params["info_keys"] == ["effort"]
    with Training(plan_for(spec)) as training:
        list(training.run())
        batches = [training.agent.algorithm._replay.sample(training._sampler) for _ in range(10)]
    for batch in batches:
        achieved, desired = np.split(batch["next_observation"], 2, axis=1)
        missed = np.linalg.norm(achieved - desired, axis=1) > 0.1
        np.testing.assert_allclose(batch["reward"], -np.abs(batch["action"]).sum(axis=1) - missed, atol=1e-5)
    reference = train(spec, tmp_path / "unbroken")
    assert train(spec, tmp_path, reference.snapshots[60]).weights == reference.weights
    with pytest.raises(RLCoreError, match=r"looked for 'effort'.*params\.info_keys"):
        train(spec | {"params": spec["params"] | {"info_keys": []}}, tmp_path)
