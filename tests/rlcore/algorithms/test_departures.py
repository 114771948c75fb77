"""An algorithm is what its name says, or says how it is not. A stored run stays what it was."""

import numpy as np
import pytest

from rlcore.algorithms import registry
from rlcore.core.errors import SpecError
from rlcore.nn.policies import StatelessPolicy
from rlcore.planning.resolve import resolve
from rlcore.spec import departures
from rlcore.spec.experiment import ExperimentSpec
from rlcore.training.loop import Training
from tests.probes import built, drifting
from tests.training import assert_resumes_exactly_here, plan_for, tiny_spec


def resolved(name, env="CartPole-v1", **rest):
    return resolve({"algorithm": name, "env": env, "steps": 1000} | rest).model_dump(mode="json")


@pytest.mark.parametrize(
    ("name", "rest", "words"),
    [
        ("dqn", {}, "double Q-learning and 5-step returns"),
        ("dqn", {"params": {"double_q": False, "n_steps": 1}}, ""),
        ("dueling-dqn", {"params": {"n_steps": 1, "dueling_layers": 0}}, "linear dueling streams"),
        ("rainbow", {"params": {"n_steps": 3}}, ""),
        ("rainbow", {"params": {"n_steps": 3, "noisy": False}}, "no noisy network"),
        ("ppo", {"extensions": ["rnd"]}, "the extension rnd"),
        ("ppo", {"extensions": ["rnd", "icm"]}, "the extensions rnd + icm"),
        ("tqc", {"env": "Pendulum-v1"}, "2 critics"),
        ("cql", {"env": "Pendulum-v1", "dataset": "any"}, ""),
        ("pearl", {"env": "rldeck/PointNavigation-v0"}, ""),
    ],
)
def test_a_method_that_is_not_its_papers_is_put_in_words(name, rest, words):
    assert departures.in_words(resolved(name, **rest)) == words


@pytest.mark.parametrize(
    ("name", "then", "now", "said"),
    [
        ("cql", {"td_coef": 0.5}, {"td_coef": 1}, "td_coef 0.5"),
        ("pearl", {"kl_reduction": "mean"}, {"kl_reduction": "sum"}, "kl_reduction mean"),
        ("pearl", {"sample_latent": False}, {"sample_latent": True}, "sample_latent false"),
        ("rainbow", {"optimizer_args": {}}, {"optimizer_args": {"eps": 1.5e-4}}, "an Adam epsilon of 1e-8"),
        ("dueling-dqn", {"dueling_layers": 0}, {"dueling_layers": 1}, "linear dueling streams"),
    ],
)
def test_a_spec_from_before_a_correction_keeps_its_method_and_says_so(name, then, now, said):
    new = resolve(drifting(name)).model_dump(mode="json")
    old = new | {"params": {key: value for key, value in new["params"].items() if key not in then}}
    for spec, expected in ((old, then), (new, now)):
        config = registry.config_of(ExperimentSpec.model_validate(spec))
        assert {key: getattr(config, key) for key in expected} == expected
        assert (said in departures.departures(spec)) == (spec is old)


def test_each_dueling_stream_has_a_hidden_layer_to_itself():
    network = built("dueling-dqn", "discrete", net_arch=[6, 5])._online
    shapes = [tuple(weight.shape) for weight in network.parameters() if weight.ndim == 2]
    assert shapes == [(6, 1), (5, 6), (1, 5), (5, 6), (2, 5)]


def test_ddpgs_noise_has_the_stationary_deviation_of_the_papers_process():
    config = registry.find_algorithm("ddpg").Config()
    assert config.noise_std == pytest.approx(0.2 / np.sqrt(1 - (1 - config.noise_theta) ** 2), abs=0.001)


def test_a_lost_life_ends_a_value_but_not_the_episode(tmp_path):
    spec = tiny_spec("dqn", "Lives-v0", params={"n_envs": 1, "terminal_on_life_loss": True, "n_steps": 1})
    with Training(plan_for(spec)) as training:
        policy, sampler = training.agent.algorithm.policy(), training._sampler
        # Rollouts end between two lives, and within one.
        terminated = np.concatenate([sampler.steps(policy, n).terminated[:, 0] for n in (2, 1, 5, 4)])
    assert terminated.tolist() == [False, True] * 6
    assert set(assert_resumes_exactly_here(spec, tmp_path).series("episode/length")) == {6}


def test_life_loss_is_refused_where_there_are_no_lives():
    with pytest.raises(SpecError, match="CartPole-v1 has no lives"):
        resolve(tiny_spec(params={"terminal_on_life_loss": True}))


@pytest.mark.extra("atari")
@pytest.mark.parametrize("batched", [False, True])
def test_ataris_preset_ends_values_at_each_of_breakouts_five_lives(batched):
    spec = tiny_spec("ppo", "ALE/Breakout-v5", params={"n_envs": 1}, vector_env=batched)
    rng = np.random.default_rng(0)
    with Training(plan_for(spec)) as training:
        sampler, terminal = training._sampler, 0
        while not sampler.episodes_ended:
            terminal += sampler.steps(
                StatelessPolicy(lambda rows: rng.integers(4, size=1)), 1
            ).terminated.sum()
    assert terminal == 5
