"""The vanilla policy gradient in CleanRL's manner: TensorBoard events in runs/, and no way to resume."""

import argparse
import time
from pathlib import Path

import gymnasium
import torch
from torch import nn
from torch.distributions import Categorical
from torch.utils.tensorboard import SummaryWriter

parser = argparse.ArgumentParser()
parser.add_argument("--env-id", default="CartPole-v1")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--total-timesteps", type=int, default=50_000)
parser.add_argument("--learning-rate", type=float, default=3e-3)
parser.add_argument("--gamma", type=float, default=0.99)
parser.add_argument("--capture-video", action="store_true")
args = parser.parse_args()

run_name = f"{args.env_id}__{Path(__file__).stem}__{args.seed}__{int(time.time())}"
writer = SummaryWriter(f"runs/{run_name}", flush_secs=2)
rows = [f"|{name}|{value}|" for name, value in vars(args).items()]
writer.add_text("hyperparameters", "\n".join(["|param|value|", "|-|-|", *rows]))

env = gymnasium.make(args.env_id, render_mode="rgb_array" if args.capture_video else None)
if args.capture_video:
    env = gymnasium.wrappers.RecordVideo(env, f"videos/{run_name}")
torch.manual_seed(args.seed)
env.reset(seed=args.seed)
inputs, actions = map(gymnasium.spaces.flatdim, (env.observation_space, env.action_space))
policy = nn.Sequential(nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, actions))
optimizer = torch.optim.Adam(policy.parameters(), args.learning_rate)

global_step = 0
while global_step < args.total_timesteps:
    (observation, _), log_probs, rewards, done = env.reset(), [], [], False
    while not done:
        distribution = Categorical(logits=policy(torch.as_tensor(observation)))
        action = distribution.sample()
        observation, reward, terminated, truncated, _ = env.step(action.item())
        log_probs.append(distribution.log_prob(action))
        rewards.append(reward)
        done, global_step = terminated or truncated, global_step + 1

    returns = torch.zeros(len(rewards) + 1)
    for index in reversed(range(len(rewards))):
        returns[index] = rewards[index] + args.gamma * returns[index + 1]
    loss = -(torch.stack(log_probs) * (returns[:-1] - returns[:-1].mean())).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    writer.add_scalar("charts/episodic_return", sum(rewards), global_step)
    writer.add_scalar("losses/policy_loss", loss.item(), global_step)

torch.save(policy.state_dict(), f"runs/{run_name}/policy.pt")
env.close()
writer.close()
