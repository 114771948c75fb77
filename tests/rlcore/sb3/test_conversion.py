"""Models that the real Stable-Baselines3 saves, against its own actions."""

import base64
import io
import json
import pickle
import zipfile

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch import nn

import rlcore
from rlcore.algorithms.agent import load_agent
from rlcore.envs.space_json import EnvSpaces
from rlcore.planning.resolve import resolve
from rlcore.sb3.conversion import convert
from rlcore.snapshots.reader import SnapshotFile

VECTOR, IMAGE = Box(-3, 3, (5,)), Box(0, 255, (44, 36, 3), np.uint8)
LOPSIDED = Box(np.float32([-2, 0]), np.float32([2, 0.5]))
SMALL = {"net_arch": [16, 8]}
CNN = {"features_extractor_kwargs": {"features_dim": 24}}


class Spaces(gym.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 1.0, False, False, {}


def model_of(kind, env, policy="MlpPolicy", arguments=None, **options):
    options |= {"n_steps": 64} if kind in (sb3.PPO, sb3.A2C) else {"buffer_size": 2}
    model = kind(policy, env, policy_kwargs=dict(arguments or {}), seed=3, device="cpu", **options)
    # New weights give nearly the same action everywhere.
    with torch.no_grad():
        for name, weight in model.policy.named_parameters():
            if weight.ndim > 1 and "log_std" not in name:
                weight.normal_(0, 1.5 / weight[0].numel() ** 0.5)
                weight -= weight.mean(dim=tuple(range(1, weight.ndim)), keepdim=True)
            else:
                weight.normal_(0, 0.02)
    return model


@pytest.fixture
def converted(tmp_path):
    def converted(model, observation_space=None, action_space=None, edit=None):
        model.save(source := tmp_path / "model.zip")
        if edit:
            with zipfile.ZipFile(source) as archive:
                members = {name: archive.read(name) for name in archive.namelist()}
            edit(members)
            with zipfile.ZipFile(source, "w") as archive:
                for name, content in members.items():
                    archive.writestr(name, content)
        spec = resolve({"algorithm": "ppo", "env": "CartPole-v1", "steps": 1}).model_dump(mode="json")
        env = Spaces(observation_space or model.observation_space, action_space or model.action_space)
        convert(source, tmp_path / "snapshot.zip", spec, EnvSpaces.of(env))
        return tmp_path / "snapshot.zip"

    return converted


def observations_of(space):
    space.seed(0)
    return np.array([space.sample() for _ in range(1000)])


def assert_same_actions(ours, theirs):
    assert len(np.unique(theirs, axis=0)) > 1
    np.testing.assert_allclose(ours, theirs, atol=2e-5, rtol=0)


CASES = {
    "ppo": (sb3.PPO, VECTOR, Discrete(4), {}),
    "ppo, bounds": (sb3.PPO, VECTOR, LOPSIDED, {"arguments": {"net_arch": {"pi": [8], "vf": [16, 4]}}}),
    "ppo, gsde": (sb3.PPO, VECTOR, LOPSIDED, {"use_sde": True, "arguments": {"full_std": False}}),
    "ppo, one-hot": (sb3.PPO, Discrete(9), MultiDiscrete([3, 2]), {"arguments": {"activation_fn": nn.ELU}}),
    "ppo, mlp on an image": (sb3.PPO, Box(0, 255, (7, 7, 3), np.uint8), Discrete(3), {}),
    "ppo, cnn": (sb3.PPO, IMAGE, Discrete(4), {"policy": "CnnPolicy"}),
    "ppo, cnn and tanh": (
        *(sb3.PPO, IMAGE, LOPSIDED),
        {"policy": "CnnPolicy", "arguments": CNN | SMALL | {"share_features_extractor": False}},
    ),
    "a2c": (sb3.A2C, MultiDiscrete([4, 5]), MultiBinary(3), {"arguments": {"net_arch": []}}),
    "a2c, cnn": (
        sb3.A2C,
        Box(0, 255, (2, 36, 40), np.uint8),
        Discrete(4),
        {"policy": "CnnPolicy", "arguments": CNN},
    ),
    "dqn": (sb3.DQN, VECTOR, Discrete(4), {}),
    "dqn, cnn": (sb3.DQN, IMAGE, Discrete(4), {"policy": "CnnPolicy", "arguments": CNN}),
    "sac": (sb3.SAC, VECTOR, LOPSIDED, {"arguments": {"net_arch": {"pi": [8], "qf": [16]}}}),
    "sac, gsde": (sb3.SAC, VECTOR, LOPSIDED, {"use_sde": True, "ent_coef": 0.1, "arguments": SMALL}),
    "sac, cnn": (sb3.SAC, IMAGE, LOPSIDED, {"policy": "CnnPolicy", "arguments": CNN | SMALL}),
    "td3": (sb3.TD3, VECTOR, LOPSIDED, {}),
    "td3, shared cnn": (
        *(sb3.TD3, IMAGE, LOPSIDED),
        {"policy": "CnnPolicy", "arguments": CNN | SMALL | {"share_features_extractor": True}},
    ),
    "ddpg": (sb3.DDPG, VECTOR, LOPSIDED, {"arguments": SMALL}),
}


@pytest.mark.parametrize("case", CASES)
def test_deterministic_actions_equal_its_own_on_a_thousand_observations(case, converted):
    kind, observation_space, action_space, options = CASES[case]
    model = model_of(kind, Spaces(observation_space, action_space), **options)
    observations, path = observations_of(observation_space), converted(model, observation_space)
    assert SnapshotFile(path).manifest.plan.spec.algorithm == kind.__name__.lower()
    assert_same_actions(
        rlcore.load_policy(path).act(observations).action, model.predict(observations, deterministic=True)[0]
    )


@pytest.mark.parametrize("case", ["ppo, bounds", "ppo, cnn", "sac, cnn", "td3"])
def test_the_critics_come_along(case, converted):
    kind, observation_space, action_space, options = CASES[case]
    model = model_of(kind, Spaces(observation_space, action_space), **options)
    ours = load_agent(SnapshotFile(converted(model, observation_space))).algorithm.networks
    observations, actions = observations_of(observation_space)[:20], torch.rand(20, 2)
    flat, shaped = torch.tensor(observations).flatten(1).float(), model.policy.obs_to_tensor(observations)[0]
    if kind is sb3.PPO:
        pair = ours.value(flat), model.policy.predict_values(shaped)[:, 0]
    else:
        values = (
            torch.stack(ours["critics"](flat, actions))
            if kind is sb3.SAC
            else ours["online"]["critics"](flat, actions)[..., 0]
        )
        pair = values, torch.stack(model.critic(shaped, actions))[..., 0]
    torch.testing.assert_close(*pair, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("frame", "policy"), [(VECTOR, "MlpPolicy"), (IMAGE, "CnnPolicy")])
def test_stacked_frames_keep_their_order(converted, frame, policy):
    def stacked(join):
        return Box(join([frame.low] * 3), join([frame.high] * 3), dtype=frame.dtype)

    ours, theirs = stacked(np.stack), stacked(lambda frames: np.concatenate(frames, axis=-1))
    model, observations = model_of(sb3.DQN, Spaces(theirs, Discrete(5)), policy), observations_of(ours)
    expected = model.predict(np.concatenate(list(observations.swapaxes(0, 1)), axis=-1), deterministic=True)[
        0
    ]
    assert_same_actions(rlcore.load_policy(converted(model, ours)).act(observations).action, expected)
    with pytest.raises(rlcore.SnapshotError, match="give frame_stack: 3"):
        converted(model, frame)


def test_vecnormalize_is_refused_until_its_statistics_are_added(converted):
    env = VecNormalize(DummyVecEnv([lambda: Spaces(Box(2, 90, (5,)), LOPSIDED)]), epsilon=0.5)
    model = model_of(sb3.PPO, env, n_epochs=1).learn(64)
    with pytest.raises(rlcore.SnapshotError, match=r"trained under VecNormalize.*vecnormalize\.json"):
        converted(model)
    statistics = vars(env.obs_rms) | {
        name: getattr(env, name) for name in ("norm_obs", "clip_obs", "epsilon")
    }
    added = {"vecnormalize.json": json.dumps(statistics, default=np.ndarray.tolist)}
    policy = rlcore.load_policy(converted(model, edit=lambda members: members.update(added)))
    observations = observations_of(env.observation_space)
    assert_same_actions(
        policy.act(observations).action, model.predict(env.normalize_obs(observations), deterministic=True)[0]
    )


class OwnPolicy(ActorCriticPolicy):
    pass


class OwnExtractor(FlattenExtractor):
    pass


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"policy": OwnPolicy}, "is from tests.rlcore.sb3"),
        ({"arguments": {"features_extractor_class": OwnExtractor}}, "a features extractor of its own"),
        ({"arguments": {"activation_fn": nn.Softsign}}, "Softsign"),
        ({"use_sde": True, "arguments": {"squash_output": True}}, "has squash_output"),
        ({"policy": "MultiInputPolicy"}, "MultiInputPolicy"),
    ],
)
def test_what_ours_would_play_otherwise_is_refused_with_the_way_forward(converted, options, cause):
    space = Dict({"a": VECTOR}) if options.get("policy") == "MultiInputPolicy" else VECTOR
    with pytest.raises(rlcore.SnapshotError, match=f"{cause}.*queue its script"):
        converted(model_of(sb3.PPO, Spaces(space, LOPSIDED), **options))


@pytest.mark.parametrize(
    ("kind", "own", "other", "cause"),
    [
        (sb3.SAC, LOPSIDED, Box(-1, 1, (2,)), "actions of Box.* from -2 to 2"),
        (sb3.DQN, Discrete(4), Discrete(3), "where this environment needs"),
        (sb3.PPO, Discrete(2), LOPSIDED, "actions of Discrete"),
    ],
)
def test_another_environment_is_refused(converted, kind, own, other, cause):
    with pytest.raises(rlcore.SnapshotError, match=cause):
        converted(model_of(kind, Spaces(VECTOR, own), arguments=SMALL), action_space=other)


class Payload:
    def __init__(self, path):
        self._path = path

    def __reduce__(self):
        return open, (str(self._path), "w")


def test_no_pickle_is_ever_loaded(converted, tmp_path):
    model, payload = model_of(sb3.DQN, Spaces(VECTOR, Discrete(2))), Payload(tmp_path / "ran")

    def in_every_field(members):
        data = json.loads(members["data"])
        for field in data.values():
            if isinstance(field, dict) and ":serialized:" in field:
                field[":serialized:"] = base64.b64encode(pickle.dumps(payload)).decode()
        members["data"] = json.dumps(data)

    def among_the_tensors(members):
        torch.save(model.policy.state_dict() | {"more": payload}, content := io.BytesIO())
        members["policy.pth"] = content.getvalue()

    assert converted(model, edit=in_every_field).exists()
    with pytest.raises(rlcore.SnapshotError, match="holds more than tensors"):
        converted(model, edit=among_the_tensors)
    assert not (tmp_path / "ran").exists()
