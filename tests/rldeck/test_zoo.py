import inspect

import numpy as np
import pytest
import stable_baselines3
from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise

from rlcore.algorithms import registry
from rlcore.core.errors import SpecError
from rlcore.planning.resolve import resolve
from rlcore.spec import text
from rldeck import zoo

FILE = b"""
default:
  n_timesteps: !!float 1e6
  policy: 'MlpPolicy'

Pendulum-v1: &shared
  n_timesteps: !!float 2e4
  policy: 'MlpPolicy'
  n_envs: 2
  learning_rate: lin_2.5e-4
  normalize: "{'norm_obs': True, 'norm_reward': False}"
  policy_kwargs: "dict(log_std_init=-2,
                       ortho_init=False,
                       squash_output=True,
                       activation_fn=nn.ReLU,
                       net_arch=dict(pi=[32, 16], vf=[32, 16])
                       )"

LunarLander-v2:
  <<: *shared
"""


def translated(entry, algorithm="ppo", env="Pendulum-v1"):
    hyperparameters = registry.find_algorithm(algorithm).Config.model_json_schema()["properties"]
    data = text.parse(entry, "yaml") if isinstance(entry, bytes) else {env: {"n_timesteps": 1000} | entry}
    return zoo.translate(data, algorithm, env, hyperparameters)


def test_an_entry_becomes_a_spec_and_unsupported_keys_are_listed():
    spec, unsupported = translated(FILE, env="pendulum-v1")
    resolved = resolve(spec)
    expected = {
        "learning_rate": "lin_0.00025",
        "normalize_observations": True,
        "normalize_rewards": False,
        "log_std_init": -2,
        "activation": "relu",
        "net_arch": [32, 16],
        "ortho_init": False,
    }
    assert (resolved.steps, resolved.params | expected) == (20_000, resolved.params)
    assert list(unsupported) == ["policy_kwargs.squash_output"]


def test_the_default_entry_is_used_unless_another_version_is_tuned():
    assert translated(FILE, env="Acrobot-v1").spec["steps"] == 1e6
    with pytest.raises(SpecError, match="--env LunarLander-v2 --set env=LunarLander-v3"):
        translated(FILE, env="LunarLander-v3")


@pytest.mark.parametrize(
    ("algorithm", "env"),
    [
        *((name, "CartPole-v1") for name in ("ppo", "a2c", "dqn")),
        *((name, "Pendulum-v1") for name in ("sac", "td3", "ddpg")),
    ],
)
def test_omitted_hyperparameters_take_stable_baselines3s_defaults_and_not_a_preset(algorithm, env):
    params = dict(registry.config_of(resolve(translated({}, algorithm, env).spec)))
    sb3_parameters = inspect.signature(getattr(stable_baselines3, algorithm.upper())).parameters
    shared = params.keys() & sb3_parameters.keys() - {"sde_sample_freq"}
    assert len(shared) > 7
    assert {name: params[name] for name in shared} == {name: sb3_parameters[name].default for name in shared}


def test_gsde_action_noise_frame_stacking_cnn_and_her_are_translated():
    spec, unsupported = translated({"use_sde": True, "n_steps": 64, "frame_stack": 3})
    resolved = resolve(spec)
    assert (resolved.params["sde_sample_freq"], resolved.frame_stack, unsupported) == (64, 3, {})
    assert translated({"noise_type": "normal"}, "ddpg").spec["params"]["noise_type"] == "gaussian"

    entry = {"policy_kwargs": "dict(net_arch=[32])", "policy": "CnnPolicy"}
    params = resolve(translated(entry, "dqn", "rldeck/Arrows-v0").spec).params
    assert (params["encoder"], params["net_arch"]) == ("nature_cnn", [32])

    entry = {"replay_buffer_class": "HerReplayBuffer", "replay_buffer_kwargs": "dict(n_sampled_goal=8)"}
    params = resolve(translated(entry, "dqn", "rldeck/BitFlipping-v0").spec).params
    assert (params["replay"], params["n_sampled_goal"]) == ("hindsight", 8)


@pytest.mark.parametrize(
    ("algorithm", "entry", "expected"),
    [
        ("ppo", {"target_kl": 0.02, "clip_range_vf": 0.3}, {"target_kl": 0.02, "clip_range_vf": 0.3}),
        (
            "ppo",
            {"policy_kwargs": "dict(net_arch=dict(pi=[8], vf=[16, 16]), activation_fn=nn.LeakyReLU)"},
            {"net_arch": {"pi": [8], "vf": [16, 16]}, "activation": "leaky_relu"},
        ),
        (
            "sac",
            {"policy_kwargs": "dict(net_arch=dict(pi=[8], qf=[16]), share_features_extractor=True)"},
            {"net_arch": {"pi": [8], "qf": [16]}, "share_features_extractor": True},
        ),
        (
            "td3",
            {
                "policy_kwargs": "dict(optimizer_class=th.optim.AdamW, "
                "optimizer_kwargs=dict(betas=(0.5, 0.9)))"
            },
            {"optimizer": "adamw", "optimizer_args": {"betas": [0.5, 0.9]}},
        ),
        ("a2c", {"use_rms_prop": False}, {"optimizer": "adam", "optimizer_args": {"eps": 1e-5}}),
    ],
)
def test_networks_and_optimizers_are_translated(algorithm, entry, expected):
    spec, unsupported = translated(entry, algorithm)
    params = resolve(spec).params
    assert ({name: params[name] for name in expected}, unsupported) == (expected, {})


def test_ornstein_uhlenbeck_noise_has_the_spread_and_the_memory_of_stable_baselines3s():
    params = translated({"noise_type": "ornstein-uhlenbeck", "noise_std": 0.5}, "ddpg").spec["params"]
    np.random.seed(0)
    noise = OrnsteinUhlenbeckActionNoise(np.zeros(4000), np.full(4000, 0.5))
    *_, earlier, later = (noise().copy() for step in range(3000))
    assert later.std() == pytest.approx(params["noise_std"], rel=0.05)
    assert 1 - np.corrcoef(earlier, later)[0, 1] == pytest.approx(params["noise_theta"], rel=0.1)


def test_gradient_steps_of_minus_one_means_one_update_per_collected_step():
    entry = {"train_freq": [4, "step"], "gradient_steps": -1, "n_envs": 2}
    assert translated(entry, "sac").spec["params"]["gradient_steps"] == 8


@pytest.mark.parametrize("key", ["policy_kwargs", "normalize", "env_kwargs", "env_wrapper"])
@pytest.mark.parametrize("template", ["{}", "dict(net_arch={})", "{{'norm_obs': {}}}", "dict(**{})"])
def test_nothing_is_evaluated(key, template, tmp_path):
    _, unsupported = translated({key: template.format(f"open({str(tmp_path / 'made')!r}, 'w')")})
    assert [name.partition(".")[0] for name in unsupported] == [key]
    assert not list(tmp_path.iterdir())
