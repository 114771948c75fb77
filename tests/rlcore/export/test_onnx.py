import gymnasium as gym
import numpy as np
import onnxruntime
import pytest

import rlcore
from tests.envs import extreme
from tests.training import tiny_spec, train


def exported(tmp_path, spec):
    policy = rlcore.load_policy(train(spec, tmp_path).snapshots[spec["steps"]])
    policy.export_onnx(tmp_path / "policy.onnx")
    return policy, onnxruntime.InferenceSession(tmp_path / "policy.onnx")


@pytest.mark.parametrize(
    ("algorithm", "env_id"), [("ppo", "Pendulum-v1"), ("sac", "Pendulum-v1"), ("dqn", "Acrobot-v1")]
)
def test_onnxruntime_acts_on_raw_observations_as_the_policy_does(tmp_path, algorithm, env_id):
    params = {"normalize_observations": True, "learning_rate": 0.02}
    policy, session = exported(tmp_path, tiny_spec(algorithm, env_id, params=params))
    env, observation = gym.make(env_id), []
    env.action_space.seed(0)
    env.reset(seed=0)
    for _ in range(150):
        observation.append(env.step(env.action_space.sample())[0])
    (actions,) = session.run(None, {"observation": np.array(observation)})
    assert len(np.unique(actions)) > 1
    np.testing.assert_allclose(actions, policy.act(observation).action, atol=1e-4)
    assert session.run(None, {"observation": np.array(observation[:1])})[0][0] in env.action_space
    assert b"onnx_export.py" not in (tmp_path / "policy.onnx").read_bytes()


def test_each_part_of_a_dict_or_a_tuple_is_an_input_or_an_output_of_its_own(tmp_path):
    spec = tiny_spec(
        env="Match-v0",
        steps=1600,
        params={"learning_rate": 0.02},
        env_args={"observations": "dict", "actions": "tuple"},
    )
    policy, session = exported(tmp_path, spec)
    observation = [extreme(policy.observation_space, high) for high in (False, True)]
    inputs = {
        "observation.a": np.array([row["a"] for row in observation]),
        "observation.b.y": np.array([row["b"]["y"] for row in observation]),
        "observation.b.z": np.array([row["b"]["z"] for row in observation], np.int64),
    }
    choices, amounts = session.run(["action.0", "action.1"], inputs)
    assert choices.tolist() == [policy(row)[0] for row in observation] == [4, 5]
    np.testing.assert_allclose(amounts, [policy(row)[1] for row in observation], atol=1e-5)
