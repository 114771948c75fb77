"""A plain Stable-Baselines3 script, which saves model.zip as it goes and can carry on from it."""

import argparse

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--steps", type=int, default=50_000)
parser.add_argument("--learning-rate", type=float, default=3e-4)
parser.add_argument("--n-epochs", type=int, default=10)
parser.add_argument("--save-every", type=int, default=2048)
parser.add_argument("--load")
args = parser.parse_args()

env = make_vec_env("CartPole-v1", seed=args.seed, monitor_dir="logs")
if args.load:
    model = PPO.load(args.load, env)
else:
    hyperparameters = {"learning_rate": args.learning_rate, "n_epochs": args.n_epochs, "n_steps": 512}
    model = PPO("MlpPolicy", env, seed=args.seed, tensorboard_log="logs", **hyperparameters)

while model.num_timesteps < args.steps:
    model.learn(args.save_every, reset_num_timesteps=False)
    model.save("model.zip")
