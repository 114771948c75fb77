"""A Stable-Baselines3 script that rldeck can queue, pause and resume. It also runs by itself."""

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import rldeck

with rldeck.track("sb3-ppo", seed=0, steps=20_000, params={"learning_rate": 3e-4, "n_steps": 512}) as run:
    env, file = make_vec_env("CartPole-v1", seed=run.seed), run.folder / "model.zip"
    if run.resumed:
        # With a new seed, or it would play its first episodes again.
        model = PPO.load(file, env, custom_objects=run.params | {"seed": (run.seed or 0) + run.first_step})
    else:
        model = PPO("MlpPolicy", env, seed=run.seed, **run.params)
    model.set_logger(rldeck.sb3_logger(run))

    while model.num_timesteps < (run.steps or 0):
        model.learn(model.n_steps, reset_num_timesteps=False)
        if run.should_save or model.num_timesteps >= (run.steps or 0):
            score, _ = evaluate_policy(model, make_vec_env("CartPole-v1", seed=run.seed), n_eval_episodes=5)
            run.log({"eval/return": score}, model.num_timesteps)
            model.save(file)
            run.saved()
