"""How an algorithm is declared, whether it is built in or a user's own."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete

import rlcore
from rlcore.core import references
from rlcore.core.fields import StrictModel
from rlcore.planning.resolve import resolve
from rlcore.planning.validation import ValidationRequest, validate_experiment
from rlcore.training.check.algorithm import check_algorithm
from tests.datasets import recorded
from tests.probes import ALGORITHMS

NOT_VARIANTS = [algorithm for algorithm in ALGORITHMS.values() if not hasattr(algorithm, "variant_of")]


@pytest.mark.parametrize("algorithm", NOT_VARIANTS, ids=lambda algorithm: algorithm.name)
def test_a_built_in_config_has_at_most_two_levels_above_it(algorithm):
    ancestors = algorithm.Config.__mro__
    assert len(ancestors[1 : ancestors.index(StrictModel)]) <= 2


class Greedy:
    def __init__(self, network):
        self._network = network

    @torch.no_grad()
    def act(self, observation, memory):
        return rlcore.Decision(self._network(torch.tensor(observation)).argmax(dim=1).numpy())


class Stateless:
    """It declares no state."""

    name = "mine"
    summary = "Regresses on rewards."
    spaces = rlcore.Spaces(actions=(Discrete,))
    step_unit = "steps"
    presets = {}
    Config = rlcore.DiscountedConfig

    def __init__(self, config, context):
        super().__init__()
        self.networks = torch.nn.Linear(context.observation_size, 2)

    def iterate(self, sampler):
        steps = sampler.steps(self.policy(), 50)
        self.networks.weight.data += torch.tensor(steps.observation.mean(axis=(0, 1)))
        return {"reward": float(steps.reward.mean())}

    def policy(self):
        return Greedy(self.networks)


class AsAModule(Stateless, torch.nn.Module):
    def __init__(self, config, context):
        super().__init__(config, context)
        self._visits = np.zeros(1)
        self.state = rlcore.TrainingState(networks=self.networks, visits=self._visits)

    def iterate(self, sampler):
        self._visits += 1
        return super().iterate(sampler) | {"visits": self._visits[0]}


class WithOlderNames(Stateless):
    """Written against release 0.2.0. It must run as it stands."""

    needs_dataset = True

    class Config(rlcore.DiscountedConfig):
        rate: float = rlcore.setting(0.01, "The step size.", gt=0)

    def __init__(self, config, context):
        super().__init__(config, context)
        self._config, self._rng, self._count = config, context.generator("batches"), 0
        self._replay = context.replay(capacity=100, copies=config.n_envs)
        assert len(context.rows(100)(7)) == 7
        self._step = context.gradient_step(self.networks, self.networks, self._loss)
        self.state = rlcore.Parts(networks=self.networks, step=self._step, replay=self._replay, rng=self._rng)

    def iterate(self, sampler):
        self._count += sampler.copies
        self._replay.add(sampler.steps(self.policy(), 50))
        shown = sampler.recordings.sample(8, sampler.normalizer.resting(), self._rng)
        sampler.normalizer.see(shown.observation)
        for batch in (shown, self._replay.sample(8, sampler.normalizer, self._config.gamma)):
            self._step(self._config.rate / self._count, observation=batch.observation, reward=batch.reward)
        return self._step.means()

    def _loss(self, observation, reward):
        loss = (self.networks(observation)[:, 0] - reward).square().mean()
        return loss, {"loss": loss}

    def state_dict(self):
        return self.state.state_dict() | {"count": self._count}

    def load_state_dict(self, state):
        self.state.load_state_dict(state)
        self._count = state["count"]


def spec_of(algorithm):
    dataset = recorded() if hasattr(algorithm, "needs_dataset") else None
    return {
        "algorithm": f"{__name__}:{algorithm.__name__}",
        "env": "CartPole-v1",
        "steps": 1,
        "dataset": dataset,
    }


@pytest.mark.parametrize("algorithm", [AsAModule, WithOlderNames])
def test_declared_state_and_state_dict_methods_both_resume_exactly(algorithm):
    with references.trusted():
        results = list(check_algorithm(resolve(spec_of(algorithm))))
    assert [result.outcome for result in results] == ["passed"] * 7, results


def test_an_algorithm_with_neither_is_refused_before_it_is_queued():
    with references.trusted():
        result = validate_experiment(ValidationRequest(experiment=spec_of(Stateless)), dry_run=True)
    assert "mine declares no training state. In its constructor, set self.state =" in str(result.problems[0])
