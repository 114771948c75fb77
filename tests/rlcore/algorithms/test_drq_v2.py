import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Tuple
from torch import nn

from rlcore.envs import catalog
from rlcore.envs.images import feature_count
from rlcore.envs.pixels import FromPixels
from rlcore.nn.augmentation import ImageShift
from rlcore.nn.encoders import Encoder
from rlcore.planning.resolve import resolve
from rlcore.planning.warnings import launch_warnings
from tests.rlcore.algorithms.affine import algorithm, assert_values, column, gradient, set_affine, tensor
from tests.training import assert_resumes_exactly_here, tiny_spec


@pytest.fixture
def drq():
    """With no projections, the action is x / 2, and the critics are x + a and 2a. The targets are a and x."""
    built = algorithm("drq-v2", "box", feature_dim=2)
    built._actor = nn.Linear(1, 1, bias=False)
    nn.init.constant_(built._actor.weight, 0.5)
    for critics, weights in (
        (built._critics, ([1, 0, 1], [0, 0, 2])),
        (built._target_critics, ([0, 0, 1], [1, 0, 0])),
    ):
        critics.projection = nn.ZeroPad1d((0, 1))
        for head, weight in zip(critics.heads, weights, strict=True):
            set_affine(head, [weight], [0])
    return built


def test_the_critics_target_is_the_smaller_value_of_a_noisy_clipped_action(drq):
    # The next actions are 1, clipped from 1.2, and -0.6. So the targets are 1 + 0.5 * 1 and 0 + 0.5 * -1.
    shift = torch.zeros(2, 2)
    result = drq._critic_loss(
        column(1, 0),
        column(0.5, -1),
        tensor([1, 0]),
        column(2, -1),
        tensor([0.5, 0.5]),
        shift,
        shift,
        column(0.2, -0.1),
    )
    loss = ((0**2 + 0.5**2) + (0.5**2 + 1.5**2)) / 2
    assert_values(result, total=loss, critic_loss=loss, q_value=(1.5 + 1 - 1 - 2) / 4, priority=[0.25, 1])


def test_the_actors_gradient_passes_through_the_clip(drq):
    result = drq._actor_loss(column(4, -1), torch.zeros(2, 2), column(0, 0))
    assert_values(result, total=-(2 - 1.5) / 2, actor_loss=-(2 - 1.5) / 2)
    assert gradient(result, drq._actor.weight) == [-(2 * 4 + 1 * -1) / 2]


@pytest.mark.parametrize(
    ("shape", "axes"), [((3, 16, 17, 3), (1, 2)), ((9, 16, 16), (1, 2)), ((15, 18, 1), (0, 1))]
)
def test_a_shift_is_a_crop_of_the_image_padded_with_its_edges(shape, axes):
    images = np.random.default_rng(0).integers(256, size=(2, *shape), dtype=np.uint8)
    flat = torch.tensor(np.hstack([[[7], [8]], images.reshape(2, -1)]))
    shifts = [(4, -1), (-3, 0)]
    shifted = ImageShift(Tuple([Box(0, 9, (1,)), Box(0, 255, shape, np.uint8)]))(flat, tensor(shifts))
    assert shifted[:, 0].tolist() == [7, 8]
    for image, shift, row in zip(images, shifts, shifted, strict=True):
        expected = np.pad(image, [(4, 4) if axis in axes else (0, 0) for axis in range(len(shape))], "edge")
        for axis, by in zip(axes, shift, strict=True):
            expected = expected.take(range(4 - by, 4 - by + shape[axis]), axis)
        assert row[1:].tolist() == expected.ravel().tolist()


def test_its_encoder_has_the_papers_features():
    space = Box(0, 255, (3, 84, 84, 3), np.uint8)
    assert Encoder(space, "drq_cnn", False).features == feature_count("drq_cnn", space) == 32 * 35 * 35


def test_an_environment_that_renders_is_seen_as_pixels_and_resumes_exactly(tmp_path):
    spec = tiny_spec("drq-v2", "Pendulum-v1", 48, {"learning_starts": 36, "batch_size": 2, "n_envs": 1})
    resolved = resolve(spec)
    assert catalog.inspect(resolved).observation_space == Box(0, 255, (3, 84, 84, 3), np.uint8)
    assert (resolved.params["encoder"], resolved.runs_own_code) == ("drq_cnn", False)
    assert_resumes_exactly_here(spec, tmp_path)


def test_with_no_image_it_says_so():
    (warning,) = launch_warnings(resolve(tiny_spec("drq-v2", "Pendulum-v1", env_args={"render_mode": None})))
    assert "has no image of bytes for it to augment" in warning


def test_a_repeated_action_sums_its_rewards_and_stops_with_the_episode():
    env = FromPixels(
        gym.make("CartPole-v1", render_mode="rgb_array", max_episode_steps=5), 16, action_repeat=3
    )
    env.reset(seed=0)
    assert [env.step(0)[1:4] for _ in range(2)] == [(3, False, False), (2, False, True)]
