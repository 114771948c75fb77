import cmaes
import numpy as np
import pytest

import rlcore
from rlcore.algorithms.cem import fit_elite
from rlcore.algorithms.cma_es import SearchDistribution
from rlcore.planning.resolve import resolve
from rlcore.training.loop import Training
from tests.probes import built, drifting
from tests.training import plan_for


def test_cem_fits_the_elite_and_adds_noise():
    candidates = np.array([[0.0, 9], [1, 2], [9, 9], [7, 2]])
    mean, std = fit_elite(candidates, np.array([0, 5, 1, 6]), elite_fraction=0.5, extra_std=4)
    assert (mean.tolist(), std.tolist()) == ([4, 2], [5, 4])


def test_cma_es_adapts_as_the_cmaes_library_does():
    rng, mean = np.random.default_rng(0), np.full(6, 3.0)
    ours, theirs = SearchDistribution(6, 12, sigma=0.1), cmaes.CMA(mean.copy(), 0.1, population_size=12)
    # It tests for a stall with the next generation's number, where the tutorial has this one's.
    theirs._g = -1
    for _ in range(40):
        noise = rng.standard_normal((12, 6))
        steps = ours.sample(noise)
        candidates = mean + ours.sigma * steps
        costs = np.square(np.cumsum(candidates, axis=1) * np.arange(1, 7)).sum(axis=1)
        theirs.tell(list(zip(candidates, costs, strict=True)))
        mean = mean + ours.update(noise[costs.argsort()], steps[costs.argsort()])
    assert np.linalg.cond(ours.covariance) > 10
    np.testing.assert_allclose([*mean, ours.sigma], [*theirs.mean, theirs._sigma], rtol=1e-4)
    np.testing.assert_allclose(ours.covariance, theirs._C, rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("activation", ["tanh", "relu", "elu"])
def test_each_env_plays_as_the_network_with_its_candidates_weights(activation):
    population, rng = built("cem", "tuple", activation=activation)._population, np.random.default_rng(0)
    candidates, observation = (
        rng.standard_normal((5, len(population.mean)), np.float32),
        rng.standard_normal((5, 1), np.float32),
    )
    actions = population._batched_policy(candidates).act(observation, None).action
    for index, population.mean in enumerate(candidates):
        np.testing.assert_allclose(
            actions[index], population.policy().act(observation, None).action[index], atol=1e-5
        )


def test_what_is_evaluated_is_the_mean_and_not_the_best_candidate():
    spec = drifting(
        "cem", {"net_arch": [], "elite_fraction": 1, "pop_size": 400, "n_envs": 50, "sigma_init": 1}, steps=1
    )
    with Training(plan_for(spec)) as training:
        list(training.run())
        # A candidate's weights have a deviation of 1, and their mean one of 0.05.
        assert 0 < max(weight.abs().max() for weight in training.agent.algorithm.policy().parameters()) < 0.2


def test_cma_es_refuses_a_policy_too_large_for_its_covariance():
    spec = {"algorithm": "cma-es", "env": "CartPole-v1", "steps": 1}
    with pytest.raises(
        rlcore.SpecError, match=r"params.net_arch: The policy has 4,610 weights.*at most 2,000"
    ):
        resolve(spec | {"params": {"net_arch": [64, 64]}})
