"""The built-in algorithms' critics against independently derived values."""

import pytest
import torch

from rlcore.algorithms.agent import load_agent
from rlcore.snapshots.reader import SnapshotFile
from tests.probes import probe
from tests.training import train

STATE = torch.ones(1, 1)


def networks(name, tmp_path, **params):
    spec = probe(name, "StayOrQuit-v0", 6400)
    spec["params"] |= params
    return load_agent(SnapshotFile(train(spec, tmp_path).snapshots[6400])).algorithm.networks


@pytest.mark.slow
@pytest.mark.parametrize("params", [{"double_q": False}, {"dueling": True}, {"n_steps": 3}])
def test_dqn_values_quitting_at_2_and_staying_at_10(params, tmp_path):
    assert networks("dqn", tmp_path, **params)["online"](STATE)[0].tolist() == pytest.approx([2, 10], abs=0.3)


def test_ppo_values_staying_at_10(tmp_path):
    assert networks("ppo", tmp_path, ent_coef=0).critic(STATE).item() == pytest.approx(10, abs=0.3)


@pytest.mark.slow
def test_sac_values_staying_at_10_plus_the_discounted_entropy_bonus(tmp_path):
    sac = networks("sac", tmp_path, ent_coef=0.02)
    states = STATE.expand(1000, 1)
    actions, log_probs = sac["actor"].sample_with_log_prob(
        states, torch.randn(1000, 1, generator=torch.Generator().manual_seed(0))
    )
    soft_value = (1 - 0.9 * 0.02 * log_probs.mean().item()) / (1 - 0.9)
    assert torch.minimum(*sac["critics"](states, actions)).mean().item() == pytest.approx(soft_value, abs=0.3)
