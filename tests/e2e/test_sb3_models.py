"""A model that Stable-Baselines3 saved, put to every use that a snapshot has."""

import gymnasium
import numpy as np
import onnxruntime
import pytest
from stable_baselines3 import PPO

import rlcore
from rldeck import Refused
from webapp.core.ids import new_id


@pytest.mark.slow
def test_a_model_is_evaluated_filmed_exported_published_and_trained_on(deck, api, tmp_path):
    model = PPO("MlpPolicy", "CartPole-v1", n_steps=512, seed=0, device="cpu").learn(1024)
    model.save(file := tmp_path / "model.zip")
    for env, cause in [(None, "does not name its own"), ("Acrobot-v1", "observation")]:
        with pytest.raises(Refused, match=cause):
            deck.upload(file, env=env)
    snapshot = deck.upload(file, env="CartPole-v1")

    played = deck.evaluate(snapshot, 1, seed=5)
    assert deck.record_video(snapshot, tmp_path / "video.webm", 1, seed=5).returns == played.returns

    space = gymnasium.spaces.Box(-1, 1, (4,), seed=0)
    observations = np.array([space.sample() for _ in range(1000)])
    theirs = model.predict(observations, deterministic=True)[0]
    assert set(theirs) == {0, 1}
    session = onnxruntime.InferenceSession(deck.download_onnx(snapshot, tmp_path / "policy.onnx"))
    assert (session.run(None, {session.get_inputs()[0].name: observations})[0] == theirs).all()
    assert deck.policies.publish(f"p{new_id()}", snapshot).name

    spec = {"algorithm": "ppo", "env": "CartPole-v1", "steps": 64, "start_from": snapshot.id}
    spec |= {"params": {"learning_rate": 1e-12, "n_envs": 1, "n_steps": 64}, "evaluation": {"episodes": 1}}
    run_id = api.submit(spec)
    api.wait(run_id)
    policy = rlcore.load_policy(deck.download(deck.snapshots(run_id)[-1], tmp_path))
    assert [policy(observation) for observation in observations] == theirs.tolist()
    with pytest.raises(Refused, match="start_from"):
        deck.fork(snapshot)
