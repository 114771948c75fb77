"""A whole update beside Stable-Baselines3's, from the same weights and the same data."""

from contextlib import contextmanager
from typing import NamedTuple

import gymnasium as gym
import pytest
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import ReplayBufferSamples

from rlcore.nn.parameters import parameters_to_vector
from rlcore.optim.gradient_step import GradientStep
from rlcore.training.loop import Training
from tests.training import plan_for

TOLERANCE = {"atol": 1e-5, "rtol": 0}
HIDDEN = [16, 16]


class Step(NamedTuple):
    step: GradientStep
    inputs: dict
    gradient: torch.Tensor
    """After clipping."""


@pytest.fixture
def steps(monkeypatch):
    """Every gradient step that rlcore takes. Its gradient is read back from the optimizer's first moment."""
    taken, take = [], GradientStep.__call__

    def recorded(step, *arguments, **inputs):
        before, beta = step.state_dict()["mean"].clone(), step._optimizer._betas[0]
        take(step, *arguments, **inputs)
        taken.append(Step(step, inputs, (step.state_dict()["mean"] - beta * before) / (1 - beta)))

    monkeypatch.setattr(GradientStep, "__call__", recorded)
    return taken


@contextmanager
def ours(name, env, max_episode_steps, params):
    spec = {
        "algorithm": name,
        "env": env,
        "env_args": {"max_episode_steps": max_episode_steps},
        "steps": 10**4,
    }
    plan = plan_for(spec | {"params": params | {"net_arch": HIDDEN}, "execution": "eager"})
    with Training(plan) as training:
        yield training.agent.algorithm, training._sampler


def theirs(kind, env, params, **more):
    shared = {name: value for name, value in params.items() if name not in ("n_envs", "n_steps", "double_q")}
    model = kind("MlpPolicy", env, policy_kwargs={"net_arch": HIDDEN}, device="cpu", **shared, **more)
    model.set_logger(Logger(None, []))
    return model


@torch.no_grad()
def copy_weights(pairs):
    for our_weight, their_weight in pairs:
        their_weight.copy_(our_weight.view_as(their_weight))


def paired(our_module, *their_modules):
    their_weights = [weight for module in their_modules for weight in module.parameters()]
    return list(zip(our_module.parameters(), their_weights, strict=True))


def gradients_of(optimizer, weights):
    """The list fills with a flat gradient at each of the optimizer's steps."""
    gradients = []
    optimizer.register_step_pre_hook(
        lambda *_: gradients.append(parameters_to_vector(weight.grad for weight in weights))
    )
    return gradients


def assert_same_gradients(our_gradients, their_gradients, count):
    assert len(our_gradients) == len(their_gradients) == count
    assert all(gradient.abs().max() > 1e-2 for gradient in their_gradients)
    torch.testing.assert_close(our_gradients, their_gradients, **TOLERANCE)


def assert_same_weights(pairs):
    for our_weight, their_weight in pairs:
        torch.testing.assert_close(our_weight.view_as(their_weight), their_weight, **TOLERANCE)


@torch.no_grad()
def fill_rollout_buffer(model, rollout):
    """As `collect_rollouts` does, with their own values, log-probabilities and advantages."""
    policy, discrete = model.policy, isinstance(model.action_space, gym.spaces.Discrete)
    for time, observation in enumerate(rollout.observation):
        action = torch.tensor(rollout.action[time])
        value, log_prob, _ = policy.evaluate_actions(
            torch.tensor(observation), action[:, 0] if discrete else action
        )
        next_value = policy.predict_values(torch.tensor(rollout.next_observation[time]))
        timed_out = rollout.truncated[time] & ~rollout.terminated[time]
        reward = rollout.reward[time] + model.gamma * next_value.numpy()[:, 0] * timed_out
        model.rollout_buffer.add(observation, action.numpy(), reward, rollout.first[time], value, log_prob)
    model.rollout_buffer.compute_returns_and_advantage(
        next_value, rollout.terminated[-1] | rollout.truncated[-1]
    )


ON_POLICY = {"n_envs": 1, "n_steps": 128, "gamma": 0.9, "gae_lambda": 0.8, "ent_coef": 0.02, "vf_coef": 0.4}
# One minibatch to an epoch, so that the order of its rows does not matter.
PPO = {"batch_size": 128, "n_epochs": 4, "clip_range": 0.01, "learning_rate": 1e-2, "max_grad_norm": 2.0}


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
@pytest.mark.parametrize(
    ("name", "params"), [("ppo", PPO), ("a2c", {"learning_rate": 7e-4, "max_grad_norm": 2.0})]
)
def test_an_on_policy_update(name, params, env, steps, monkeypatch):
    params = ON_POLICY | params | {"use_sde": False}
    model = theirs(getattr(sb3, name.upper()), env, params, n_steps=128)
    policy, rollouts = model.policy, []
    with ours(name, env, 20, params) as (algorithm, sampler):
        networks = algorithm.networks
        pairs = [(networks.log_std, policy.log_std)] if hasattr(policy, "log_std") else []
        pairs += paired(networks.actor, policy.mlp_extractor.policy_net, policy.action_net)
        pairs += paired(networks.critic, policy.mlp_extractor.value_net, policy.value_net)
        copy_weights(pairs)
        collect = sampler.steps
        monkeypatch.setattr(
            sampler, "steps", lambda *arguments: rollouts.append(collect(*arguments)) or rollouts[0]
        )
        metrics = algorithm.iterate(sampler)

    (rollout,) = rollouts
    assert rollout.truncated.any()
    assert rollout.terminated.any() == (env == "CartPole-v1")
    assert name != "ppo" or metrics["clip_fraction"] > 0.1
    fill_rollout_buffer(model, rollout)
    gradients = gradients_of(policy.optimizer, [weight for _, weight in pairs])
    model.train()
    assert_same_gradients([step.gradient for step in steps], gradients, params.get("n_epochs", 1))
    assert_same_weights(pairs)


OFF_POLICY = {
    "learning_starts": 200,
    "batch_size": 64,
    "buffer_size": 1000,
    "gamma": 0.9,
    "learning_rate": 1e-3,
}
ONE_STEP = {"n_steps": 1, "train_freq": 1, "gradient_steps": 1}


def update(algorithm, sampler, count):
    for _ in range(count):
        while not algorithm.iterate(sampler):
            pass


def replay(model, steps, monkeypatch):
    """Their buffer gives the minibatches of these steps in turn."""
    batches = [
        ReplayBufferSamples(
            *(torch.tensor(step.inputs[name]) for name in ("observation", "action", "next_observation")),
            dones=torch.tensor(step.inputs["discount"] == 0).float()[:, None],
            rewards=torch.tensor(step.inputs["reward"])[:, None],
        )
        for step in steps
    ]
    monkeypatch.setattr(model.replay_buffer, "sample", lambda *_, **__: batches.pop(0))


@torch.no_grad()
def perturb(network):
    """So that a target network differs from its online one."""
    generator = torch.Generator().manual_seed(0)
    for weight in network.parameters():
        weight.add_(0.1 * torch.randn(weight.shape, generator=generator))


def test_a_dqn_update(steps, monkeypatch):
    params = (
        OFF_POLICY | ONE_STEP | {"double_q": False, "target_update_interval": 10**6, "max_grad_norm": 0.5}
    )
    model = theirs(sb3.DQN, "CartPole-v1", params)
    with ours("dqn", "CartPole-v1", 20, params) as (algorithm, sampler):
        perturb(algorithm.networks["target"])
        pairs = paired(algorithm.networks["online"], model.q_net)
        copy_weights(pairs + paired(algorithm.networks["target"], model.q_net_target))
        update(algorithm, sampler, 2)

    assert any((step.inputs["discount"] == 0).any() for step in steps)
    replay(model, steps, monkeypatch)
    gradients = gradients_of(model.policy.optimizer, list(model.q_net.parameters()))
    model.train(gradient_steps=2, batch_size=64)
    assert_same_gradients([step.gradient for step in steps], gradients, 2)
    assert_same_weights(pairs)


def test_a_sac_update(steps, monkeypatch):
    params = OFF_POLICY | ONE_STEP | {"tau": 0.1}
    model = theirs(sb3.SAC, "Pendulum-v1", params)
    # They add this inside the log of the tanh's slope, where we use an exact form.
    model.actor.action_dist.epsilon = 0
    with ours("sac", "Pendulum-v1", 20, params) as (algorithm, sampler):
        actor, critics, targets = algorithm.networks.values()
        perturb(targets)
        actor.log_temperature.data.fill_(-1)
        # Our last layer is their two heads, one above the other.
        (weight, bias), heads = actor.layers[-1].parameters(), (model.actor.mu, model.actor.log_std)
        actor_pairs = paired(actor.layers[:-1], model.actor.latent_pi)
        actor_pairs += [(weight[row], head.weight) for row, head in enumerate(heads)]
        actor_pairs += [(bias[row], head.bias) for row, head in enumerate(heads)]
        pairs = [*actor_pairs, (actor.log_temperature, model.log_ent_coef)]
        pairs += paired(critics, model.critic) + paired(targets, model.critic_target)
        copy_weights(pairs)
        update(algorithm, sampler, 1)

    critic_step, actor_step = steps
    replay(model, [critic_step], monkeypatch)
    noises = [torch.tensor(step.inputs["noise"]) for step in (actor_step, critic_step)]
    monkeypatch.setattr(torch.distributions.normal, "_standard_normal", lambda *_, **__: noises.pop(0))
    critic_gradients = gradients_of(model.critic.optimizer, list(model.critic.parameters()))
    actor_gradients = gradients_of(model.actor.optimizer, [weight for _, weight in actor_pairs])
    temperature_gradients = gradients_of(model.ent_coef_optimizer, [model.log_ent_coef])
    model.train(gradient_steps=1, batch_size=64)
    assert_same_gradients([critic_step.gradient], critic_gradients, 1)
    assert_same_gradients([actor_step.gradient[:1]], temperature_gradients, 1)
    assert_same_gradients([actor_step.gradient[1:]], actor_gradients, 1)
    assert_same_weights(pairs)


def ensemble_pairs(weights, biases, critic):
    """Our ensemble stacks each layer over its members, with the weights transposed."""
    layers = [
        (weights[depth][member].T, biases[depth][member, 0])
        for member in (0, 1)
        for depth in range(len(weights))
    ]
    return list(zip([tensor for layer in layers for tensor in layer], critic.parameters(), strict=True))


def test_a_td3_update(steps, monkeypatch):
    params = OFF_POLICY | ONE_STEP | {"tau": 0.1, "policy_delay": 2}
    model = theirs(sb3.TD3, "Pendulum-v1", params)
    # We average the two critics' losses, and they sum them. Of Adam's step, that changes only the epsilon.
    model.critic.optimizer.param_groups[0]["eps"] *= 2
    with ours("td3", "Pendulum-v1", 20, params) as (algorithm, sampler):
        online, targets = algorithm.networks.values()
        perturb(targets)
        pairs = paired(online["actor"], model.actor) + paired(targets["actor"], model.actor_target)
        for critics, critic in ((online["critics"], model.critic), (targets["critics"], model.critic_target)):
            pairs += ensemble_pairs(critics.weights, critics.biases, critic)
        copy_weights(pairs)
        update(algorithm, sampler, 2)

    *critic_steps, actor_step = steps
    replay(model, critic_steps, monkeypatch)
    noises = [torch.tensor(step.inputs["smoothing_noise"]).float() for step in critic_steps]
    monkeypatch.setattr(torch.Tensor, "normal_", lambda *_: noises.pop(0))
    critic_gradients = gradients_of(model.critic.optimizer, list(model.critic.parameters()))
    actor_gradients = gradients_of(model.actor.optimizer, list(model.actor.parameters()))
    model.train(gradient_steps=2, batch_size=64)

    def in_their_order(step):
        by_layer = step.step._unflatten(step.gradient)
        return parameters_to_vector(
            ours for ours, _ in ensemble_pairs(by_layer[:3], by_layer[3:], model.critic)
        )

    assert_same_gradients(
        list(map(in_their_order, critic_steps)), [total / 2 for total in critic_gradients], 2
    )
    assert_same_gradients([actor_step.gradient], actor_gradients, 1)
    assert_same_weights(pairs)
