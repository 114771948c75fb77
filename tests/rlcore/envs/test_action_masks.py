"""Action masks. The environment raises on an illegal action, so a run that ends has played none."""

import numpy as np
import onnxruntime
import pytest
import torch

import rlcore
from rlcore.algorithms import registry
from rlcore.algorithms.agent import Agent
from rlcore.core.errors import StepError
from rlcore.envs import catalog
from rlcore.planning import requirements
from rlcore.planning.forks import Fork, forked
from rlcore.planning.resolve import resolve
from rlcore.planning.warnings import launch_warnings
from rlcore.spec.plan import plans
from tests.probes import ALGORITHMS, MULTI_AGENT, WITH_REPLAY, fits, simplest_actions
from tests.training import known_params, plan_for, tiny_spec, train

MASKING = [name for name, algorithm in ALGORITHMS.items() if requirements.supports_action_masks(algorithm)]


def masked(name="ppo", params=None, steps=96, **env_args):
    params = known_params(name, {"normalize_observations": True, "learning_starts": 20}) | (params or {})
    sampled = name not in ("maml-ppo", "maml-vpg", "maml-trpo", "ppo", "dqn")
    evaluation = {"episodes": 2, "every": 0, "deterministic": not sampled}
    return tiny_spec(name, "Masked-v0", steps, params, env_args=env_args, evaluation=evaluation)


def test_the_policy_gradient_and_value_families_honour_them():
    families = registry.FAMILIES
    assert {*families["Policy gradient"], *families["Value-based"], "discrete-sac"} <= set(MASKING)


@pytest.mark.parametrize("name", MASKING)
def test_no_illegal_action_is_played_in_training_or_by_the_loaded_policy(name, tmp_path):
    sizes = [4, 2] if fits(name, "box", "multi-discrete") else [4]
    result = train(masked(name, sizes=sizes), tmp_path)
    assert np.isfinite([value for metric, _, value in result.points if metric.startswith("train/")]).all()
    policy = rlcore.load_policy(result.snapshots.popitem()[1])
    env = policy.make_env()
    observation, info = env.reset(seed=0)
    for _ in range(6):
        observation, *_, info = env.step(policy(observation, info["action_mask"]))


@pytest.mark.parametrize("convention", ["info", "observation", "method"])
@pytest.mark.parametrize(("name", "params"), [("ppo", {}), ("dqn", {"parameter_noise": True, "n_steps": 3})])
def test_each_convention_is_honoured_and_resumes(name, params, convention, tmp_path):
    spec = masked(name, params, convention=convention) | {"snapshots": {"every": 64}, "frame_stack": 2}
    reference = train(spec, tmp_path / "unbroken")
    resumed = train(spec, tmp_path, reference.snapshots[64])
    assert (resumed.weights, resumed.approximate) == (reference.weights, [])
    assert len(rlcore.record(reference.snapshots[96], tmp_path / "data.zip", episodes=3, noise=1)) == 3


def built(name, **params):
    plan = plan_for(masked(name, params))
    env = catalog.inspect(plan.spec)
    return Agent(plan, env.observation_space, env.action_space).algorithm


def rows(*masks):
    return torch.tensor([[0.5, *mask] for mask in masks])


def test_an_illegal_action_has_no_probability_entropy_or_gradient():
    networks = built("ppo").networks
    torch.nn.init.zeros_(networks.actor[-1].weight)
    log_prob, entropy = networks.log_prob_and_entropy(
        rows([1, 0, 1, 0], [0, 0, 1, 0]), torch.full((2, 1), 2.0)
    )
    torch.testing.assert_close(
        torch.stack([log_prob, entropy]), torch.tensor([[-0.693147, 0], [0.693147, 0]])
    )
    (log_prob + entropy).sum().backward()
    torch.testing.assert_close(networks.actor[-1].bias.grad, torch.tensor([-0.5, 0, 0.5, 0]))


@pytest.mark.parametrize("name", [name for name in MASKING if name in WITH_REPLAY])
def test_the_value_of_an_illegal_next_action_is_in_no_target(name):
    """Action 3 is illegal next, so moving its output must leave the loss of taking action 0 alone."""
    algorithm = built(name, **known_params(name, {"dueling": False, "noisy": False}))
    loss = getattr(algorithm, "_critic_loss", None) or algorithm._loss
    more = {"noise": torch.zeros(3, 0), "ent_coef": torch.tensor(0.1)}
    more |= dict.fromkeys(["fractions", "next_fractions"], torch.full((1, 8), 0.5))
    batch = {
        name: value
        for name, value in more.items()
        if name in loss.__code__.co_varnames[: loss.__code__.co_argcount]
    }
    batch |= {"observation": rows([1, 1, 1, 1]), "action": torch.zeros(1, 1)}
    batch |= {"reward": torch.zeros(1), "discount": torch.ones(1)}

    def losses():
        return [loss(**batch, next_observation=rows([1, 1, 1, last]))[0].item() for last in (0, 1)]

    before = losses()
    with torch.no_grad():
        for path, weights in algorithm.networks.named_parameters():
            if (
                "bias" in path
                and weights.shape[-1] % 4 == 0
                and weights.shape[-1] != 8
                and "embedding" not in path
            ):
                # Of C51's atoms, only the highest.
                weights.view(*weights.shape[:-1], 4, -1)[..., 3, -1] += 500
    after = losses()
    assert after[0] == before[0]
    assert after[1] != before[1]


@pytest.mark.parametrize("name", ["ppo", pytest.param("qr-dqn", marks=pytest.mark.full)])
def test_an_onnx_graph_takes_the_mask(name, tmp_path):
    policy = rlcore.load_policy(train(masked(name), tmp_path).snapshots[96])
    policy.export_onnx(tmp_path / "policy.onnx")
    inputs = {"observation": np.ones((4, 1), np.float32), "action_mask": np.eye(4, dtype=np.int64)}
    (actions,) = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(None, inputs)
    assert actions.tolist() == [0, 1, 2, 3]


def test_a_loaded_policy_checks_its_mask(tmp_path, caplog):
    policy = rlcore.load_policy(train(masked(), tmp_path).snapshots[96])
    with pytest.raises(ValueError, match="leaves no legal action"):
        policy([0.0], [0, 0, 0, 0])
    with pytest.raises(ValueError, match="4 flags are needed"):
        policy([0.0], [0, -np.inf, 0, 0])
    policy([0.0])
    assert "trained with action masks" in caplog.text


def test_a_mask_with_nothing_legal_names_the_step(tmp_path):
    with pytest.raises(StepError, match=r"At step 7, .* Step 4 of an episode .* leaves no legal action"):
        train(masked(empty_at=4), tmp_path)


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in ALGORITHMS
        if name not in (*MASKING, *MULTI_AGENT) and simplest_actions(name) == "discrete"
    ],
)
def test_an_algorithm_that_cannot_honour_them_warns(name):
    spec = resolve(tiny_spec(name, "Masked-v0", env_args={"strict": False}, action_masks=True))
    (warning,) = launch_warnings(spec)
    assert not spec.action_masks
    assert f"illegal actions will be played: {name} cannot honour them" in warning


def test_they_are_on_for_a_new_run_and_stay_off_for_a_stored_one():
    typed = {"algorithm": "ppo", "env": "Taxi-v4", "steps": 100}
    assert (resolve(typed).action_masks, launch_warnings(resolve(typed))) == (True, [])
    assert not launch_warnings(resolve(typed | {"action_masks": False}))
    fork = forked(plans(resolve(typed, use_preset=False))[0], 50, Fork())
    assert not fork.spec.action_masks
    assert "the run that it continues had none" in launch_warnings(fork.spec)[0]
    without = resolve(typed | {"env": "CartPole-v1", "action_masks": True})
    assert "offers no action masks" in launch_warnings(without, asked_for_masks=True)[0]
