"""A user's encoder and optimizer: what they receive, and that runs with them keep every promise."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import preprocess_obs
from stable_baselines3.common.torch_layers import CombinedExtractor

import rlcore
from rlcore.nn.own_encoder import OwnEncoder
from rlcore.snapshots.reader import SnapshotFile
from rlcore.training.loop import Training
from tests.probes import ALGORITHMS, EPISODIC, THOROUGH, drifting, slow_unless_thorough
from tests.training import assert_resumes_exactly_here, known_params, plan_for, refusal, tiny_spec, train

pytestmark = pytest.mark.usefixtures("trusted")

ORDINARY = {"encoder": "tests.own_parts:Ordinary", "normalize_observations": True}
SB3 = "stable_baselines3.common.torch_layers"
# K-FAC knows only our layers, and evolution strategies have no encoder.
WITH_ENCODERS = [name for name in ALGORITHMS if known_params(name, {"encoder": ""}) and name != "acktr"]


def flat(space, *observations):
    return torch.tensor(np.array([spaces.flatten(space, one) for one in observations]), dtype=torch.float32)


def test_it_gets_each_part_in_its_own_shape_with_images_scaled_and_channels_first():
    space = spaces.Dict(
        picture=spaces.Box(0, 255, (5, 6, 3), np.uint8),
        stack=spaces.Box(0, 255, (2, 5, 6, 3), np.uint8),
        matrix=spaces.Box(-1, 1, (2, 3)),
        choice=spaces.Discrete(3, start=1),
        seed=0,
    )
    encoder = OwnEncoder(space, "tests.own_parts:Recording", {}, normalized=False)
    encoder(flat(space, observation := space.sample()))
    expected = {
        "picture": observation["picture"].transpose(2, 0, 1) / 255,
        "stack": observation["stack"].transpose(0, 3, 1, 2).reshape(6, 5, 6) / 255,
        "matrix": observation["matrix"],
        "choice": np.eye(3)[observation["choice"] - 1],
    }
    for key, value in expected.items():
        np.testing.assert_allclose(encoder.module.seen[key][0], value, rtol=1e-6)
    assert [encoder.module.space[key].shape for key in ("picture", "stack")] == [(3, 5, 6), (6, 5, 6)]


def test_stable_baselines3s_extractor_gives_the_features_that_it_gives_there():
    space = spaces.Dict(
        picture=spaces.Box(0, 255, (3, 40, 40), np.uint8),
        choices=spaces.MultiDiscrete([2, 3]),
        vector=spaces.Box(-1, 1, (2,)),
        seed=0,
    )
    ours = OwnEncoder(space, f"{SB3}:CombinedExtractor", {"cnn_output_dim": 5}, normalized=False)
    assert isinstance(ours.module, CombinedExtractor)
    observations = [space.sample() for _ in range(3)]
    batch = {key: torch.tensor(np.array([one[key] for one in observations])) for key in space}
    torch.testing.assert_close(ours(flat(space, *observations)), ours.module(preprocess_obs(batch, space)))


@pytest.mark.parametrize("name", ["ppo", "dqn"])
def test_stable_baselines3s_cnn_trains_unchanged(name, tmp_path):
    params = {"encoder": f"{SB3}:NatureCNN", "encoder_args": {"features_dim": 8}, "n_epochs": 1}
    assert_resumes_exactly_here(tiny_spec(name, "rldeck/Arrows-v0", 96, known_params(name, params)), tmp_path)


@pytest.mark.parametrize(
    ("name", "execution"),
    [
        *(
            slow_unless_thorough(name, "eager")
            for name in WITH_ENCODERS
            if ALGORITHMS[name].Config.has_training_mode
        ),
        *(pytest.param(name, "compiled", marks=pytest.mark.full) for name in THOROUGH),
    ],
)
def test_ordinary_layers_train_and_resume_exactly(name, execution, tmp_path):
    result = assert_resumes_exactly_here(drifting(name, ORDINARY, steps=128, execution=execution), tmp_path)
    middle, last = (SnapshotFile(path) for path in result.snapshots.values())
    assert last.manifest.runtime["execution"] == execution
    before, after = middle.section("networks"), last.section("networks")
    changed = {key.rpartition("module.")[2] for key in after if not torch.equal(before[key], after[key])}
    assert {"layers.0.weight", "layers.1.running_mean", "attention.in_proj_weight"} <= changed
    assert not changed & {"frozen.weight", "unused.weight"}


@pytest.mark.parametrize(
    "name", [name for name in WITH_ENCODERS if not ALGORITHMS[name].Config.has_training_mode]
)
def test_an_algorithm_with_no_training_mode_refuses_only_the_layers_that_need_one(name, tmp_path):
    assert "where the BatchNorm1d of tests.own_parts:Ordinary" in refusal(drifting(name, ORDINARY))
    steps = 400 if name in EPISODIC else 128
    assert_resumes_exactly_here(drifting(name, {"encoder": "tests.own_parts:Plain"}, steps=steps), tmp_path)


def test_a_target_network_follows_buffers(tmp_path):
    params = ORDINARY | {"tau": 0.01}
    weights = SnapshotFile(train(drifting("sac", params), tmp_path).snapshots[160]).section("networks")
    online, target = (
        weights[f"{part}.first.0.module.layers.1.running_var"] for part in ("critics", "targets")
    )
    assert torch.equal(online, target)
    assert not torch.equal(online, torch.ones(4))


@pytest.mark.parametrize("params", [ORDINARY, {"dropout": 0.5}])
def test_a_loaded_policy_acts_without_dropout_and_so_does_an_evaluation(params, tmp_path):
    spec = drifting("bc", params, env_args={"actions": "box"})
    result = train(spec | {"evaluation": {"every": 40, "episodes": 2}}, tmp_path)
    assert result.weights == train(spec, tmp_path / "unevaluated").weights
    policy = rlcore.load_policy(result.snapshots[160], trust_code=True)
    assert len({policy([50.0]).item() for _ in range(10)}) == 1


@pytest.mark.parametrize("name", ["ppo", "sac", "td3", "tqc"])
@pytest.mark.parametrize("shared", [False, True])
def test_a_shared_encoder_is_one_module_and_resumes(name, shared, tmp_path):
    params = {"encoder": "tests.own_parts:Plain", "share_features_extractor": shared}
    spec = drifting(name, params, env_args={"actions": "box"})
    weights = SnapshotFile(assert_resumes_exactly_here(spec, tmp_path).snapshots[160]).section("networks")
    online = [key for key in weights if key.endswith("module.1.weight") and "target" not in key]
    assert len(online) > 1
    assert len({weights[key].numpy().tobytes() for key in online}) == (1 if shared else len(online))


@pytest.mark.parametrize(
    ("name", "optimizer"),
    [
        *(("ppo", f"torch.optim:{name}") for name in ("NAdam", "Adagrad", "ASGD", "Muon")),
        *(("sac", name) for name in ("sgd", "adamw", "torch.optim:Muon", "tests.own_parts:SignDescent")),
    ],
)
def test_an_optimizers_state_is_in_the_snapshot(name, optimizer, tmp_path):
    params = {"optimizer": optimizer, "normalize_observations": True}
    assert_resumes_exactly_here(drifting(name, params), tmp_path)


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        (
            {"encoder": "tests.own_parts:Unflattened"},
            ["params.encoder: For 3 observations", "the shape (3, 4, 1)", "forward(observation)[:, :, None]"],
        ),
        ({"encoder": "tests.own_parts:WrongWidth"}, ["params.encoder", "return self.layer(observation)"]),
        ({"encoder": "tests.own_parts:Plain", "encoder_args": {"widht": 3}}, ["params.encoder", "widht"]),
        ({"encoder_args": {"width": 3}}, ["params.encoder_args: Are for an encoder of your own"]),
        ({"optimizer": "torch.optim:LBFGS"}, ["params.optimizer: torch.optim:LBFGS needs a closure"]),
        ({"optimizer": "torch.nn:Linear"}, ["is no subclass of torch.optim.Optimizer"]),
        ({"optimizer": "adamv"}, ["params.optimizer", "adamw"]),
        ({"optimizer_args": {"epsilon": 1}}, ["params.optimizer_args: adam takes no epsilon"]),
        ({"optimizer_args": {"betas": [2, 0.9]}}, ["params.optimizer_args", "Invalid beta"]),
        ({"optimizer_args": {"lr": 1}}, ["params.learning_rate"]),
        ({"net_arch": {"pi": [4], "qf": [4]}}, ["params.net_arch", "each of pi and vf"]),
        ({"net_arch": [4, 8], "residual": True}, ["params.net_arch", "the same width"]),
    ],
)
def test_a_mistake_is_refused_with_the_users_own_line(params, expected):
    said = refusal(tiny_spec(params=params))
    assert all(part in said for part in expected), said
    assert "rlcore/" not in said


def test_what_cannot_be_traced_runs_eagerly_and_says_why_after_a_resume_too(tmp_path):
    spec = tiny_spec(params={"encoder": "tests.own_parts:Branching"}, execution="compiled")
    last = SnapshotFile(assert_resumes_exactly_here(spec, tmp_path).snapshots[160])
    with Training(plan_for(spec), last) as resumed:
        assert resumed.runtime["execution"] == "eager"
        assert 'own_parts.py", line' in resumed.runtime["why_eager"]
        assert "depends on a tensor's values" in resumed.runtime["why_eager"]
