"""Networks for images and for memory."""

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.spaces import Box, Dict
from torch import nn

import rlcore
from rlcore.envs.images import feature_count
from rlcore.nn.encoders import Encoder
from rlcore.planning.resolve import resolve
from tests.probes import built, normal, probe
from tests.training import tiny_spec, train


@pytest.mark.parametrize(
    ("kind", "shape", "features", "size"),
    [("nature_cnn", (4, 84, 84), 3136, 77_984), ("impala_cnn", (64, 64, 3), 2048, 97_600)],
)
def test_the_convolutions_have_their_papers_sizes(kind, shape, features, size):
    encoder = Encoder(Box(0, 255, shape, np.uint8), kind, normalized=False)
    assert (encoder.features, sum(weight.numel() for weight in encoder.parameters())) == (features, size)


@pytest.mark.parametrize("kind", ["nature_cnn", "impala_cnn"])
@pytest.mark.parametrize("shape", [(36, 43), (44, 51, 3), (2, 84, 65), (9, 17)])
def test_the_features_that_memory_is_asked_for_are_the_encoders(kind, shape):
    space = Dict(image=Box(0, 255, shape, np.uint8), speed=Box(-1, 1, (3,)))
    assert feature_count(kind, space) == Encoder(space, kind, normalized=False).features


@pytest.mark.parametrize(
    ("shape", "channels_first"),
    [
        ((40, 36), lambda images: images[:, None]),
        ((3, 40, 36), lambda images: images),
        ((40, 36, 3), lambda images: images.permute(0, 3, 1, 2)),
        ((2, 40, 36, 3), lambda images: images.permute(0, 1, 4, 2, 3).flatten(1, 2)),
    ],
)
def test_an_image_is_read_in_any_layout_and_other_columns_pass_through(shape, channels_first):
    encoder = Encoder(
        Dict(a=Box(-1, 1, (2,)), b=Box(0, 255, shape, np.uint8)), "nature_cnn", normalized=False
    )
    before, images, after = normal(5, 2), 255 * normal(5, *shape).sigmoid(), normal(5, 1)
    maps = encoder.readers[1].layers(channels_first(images) / 255).movedim(1, -1)
    actual = encoder(torch.cat([before, images.flatten(1), after], dim=1))
    torch.testing.assert_close(actual, torch.cat([before, maps.flatten(1), after], dim=1))


def test_convolutions_are_refused_where_there_is_no_image():
    with pytest.raises(
        rlcore.SpecError, match=r"params.encoder: nature_cnn needs an image of at least 36 by 36"
    ):
        resolve(tiny_spec(params={"encoder": "nature_cnn"}))


@pytest.mark.slow
def test_a_policy_with_convolutions_is_exported(tmp_path):
    policy = rlcore.load_policy(train(tiny_spec(env="rldeck/Arrows-v0", steps=16), tmp_path).snapshots[16])
    policy.export_onnx(tmp_path / "policy.onnx")
    observation = np.array([policy.observation_space.sample() for _ in range(3)])
    (actions,) = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(
        None, {"observation": observation.astype(np.float32)}
    )
    assert actions.tolist() == policy.act(observation).action.tolist()


def test_the_lstm_is_torchs_and_forgets_where_an_episode_begins():
    ours, theirs = built("recurrent-ppo", "discrete").networks.actor, nn.LSTM(1, 4, batch_first=True)
    # Torch has the candidate before the output gate.
    order = torch.arange(16).view(4, 4)[[0, 1, 3, 2]].flatten()
    theirs.load_state_dict(
        {
            "weight_ih_l0": ours.from_input[0].weight[order],
            "bias_ih_l0": ours.from_input[0].bias[order],
            "weight_hh_l0": ours.from_output.weight[order],
            "bias_hh_l0": torch.zeros(16),
        }
    )
    observation, memory, first = (
        normal(3, 7, 1),
        normal(3, 8, seed=1),
        (torch.arange(7) == 4).float().expand(3, 7),
    )
    expected = [theirs(observation[:, :4], memory[None].chunk(2, dim=2))[0], theirs(observation[:, 4:])[0]]
    outputs, memories = ours.unroll(observation, first, memory)
    torch.testing.assert_close(memories[:, :, :4], torch.cat(expected, dim=1))
    torch.testing.assert_close(ours(observation[:, 1], memories[:, 0]), (outputs[:, 1], memories[:, 1]))


@pytest.mark.parametrize(("frames", "lowest", "highest"), [(1, 0, 0.8), (3, 1, 1)])
def test_plain_ppo_recalls_a_cue_only_from_stacked_frames(frames, lowest, highest, tmp_path):
    result = train(probe("ppo", "Recall-v0", 3200) | {"frame_stack": frames}, tmp_path)
    assert lowest <= result.series("eval/return")[0] <= highest


def test_recurrent_ppo_recalls_it_and_so_do_its_loaded_and_exported_policies(tmp_path):
    result = train(probe("recurrent-ppo", "Recall-v0", 3200), tmp_path)
    assert result.series("eval/return") == [1]

    policy, episodes = (
        rlcore.load_policy(result.snapshots[3200]),
        np.array([[1, 0, 0], [-1, 0, 0]], np.float32),
    )
    answers = []
    for episode in episodes:
        policy.reset()
        answers.append([policy([observation]) for observation in episode][-1])
    policy.export_onnx(tmp_path / "policy.onnx")
    session, memory = onnxruntime.InferenceSession(tmp_path / "policy.onnx"), np.zeros((2, 32), np.float32)
    for observation in episodes.T:
        action, memory = session.run(
            ["action", "next_memory"], {"observation": observation[:, None], "memory": memory}
        )
    assert answers == action.tolist() == [1, 0]
