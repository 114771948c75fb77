from functools import partial

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from hypothesis import given, settings
from hypothesis import strategies as st

from rlcore.core.errors import RLCoreError
from rlcore.core.transitions import Transitions
from rlcore.data.normalizer import Normalizer
from rlcore.data.replay.observations import DeviceObservationStorage, ObservationStorage
from rlcore.data.replay.uniform import ReplayBuffer
from tests.sampling import RAW, YES, sampler_of

NUMBER = Box(-np.inf, np.inf, (1,))
IMAGE = Box(0, 255, (8, 8), np.uint8)


def replay_of(capacity, n_envs=1, space=NUMBER, device=None):
    rows = (
        partial(DeviceObservationStorage, space, device=torch.device(device))
        if device
        else partial(ObservationStorage, space)
    )
    return ReplayBuffer(capacity, n_envs, 1, rows, np.random.default_rng(0))


def history(steps, n_envs, share_ending, seed=0):
    """Every observation is another number. Episodes terminate, are truncated, or are cut by a resume."""
    rng = np.random.default_rng(seed)
    how = np.where(rng.random((steps, n_envs)) < share_ending, rng.integers(1, 4, (steps, n_envs)), 0)
    observation = np.arange((steps + 1) * n_envs, dtype=np.float32).reshape(-1, n_envs, 1)
    reached = np.where(how[..., None] > 0, -observation[1:], observation[1:])
    first = np.concatenate([np.ones((1, n_envs), bool), how[:-1] > 0])
    reward = rng.integers(5, size=how.shape).astype(np.float32)
    return Transitions(
        observation[:-1], observation[:-1] + 0.5, reward, reached, how == 1, how == 2, first, {}
    )


def part(steps, own):
    return Transitions(*(field[own] for field in steps[:-1]), {})


def by_definition(steps, held_steps, n_steps, gamma):
    count, n_envs = steps.reward.shape
    for start, copy in np.ndindex(count, n_envs):
        if start >= count - held_steps:
            last = start
            while last + 1 < min(start + n_steps, count) and not steps.first[last + 1, copy]:
                last += 1
            reward = sum(gamma**age * later for age, later in enumerate(steps.reward[start : last + 1, copy]))
            discount = 0 if steps.terminated[last, copy] else gamma ** (last - start + 1)
            at = start, copy, 0
            yield (
                steps.observation[at],
                steps.action[at],
                reward,
                steps.next_observation[last, copy, 0],
                discount,
            )


def rows_of(batch):
    return list(zip(*(column.flatten().tolist() for column in batch), strict=True))


def held_bytes(state):
    if isinstance(state, dict | list):
        return sum(map(held_bytes, state.values() if isinstance(state, dict) else state))
    return getattr(state, "nbytes", 0)


@settings(deadline=None, derandomize=True, max_examples=60)
@given(
    count=st.integers(2, 120),
    held_steps=st.integers(1, 40),
    n_envs=st.sampled_from([1, 3, 20]),
    share_ending=st.sampled_from([0, 0.1, 0.6, 1]),
    n_steps=st.integers(1, 4),
    device=st.sampled_from([None, "cpu"]),
)
def test_it_gives_just_the_newest_transitions_also_after_a_restore(
    count, held_steps, n_envs, share_ending, n_steps, device
):
    steps = history(count, n_envs, share_ending)
    earlier, replay = (replay_of(held_steps * n_envs, n_envs, device=device) for _ in range(2))
    earlier.add(part(steps, slice(count // 2)))
    replay.load_state_dict(earlier.state_dict())
    replay.add(part(steps, slice(count // 2, None)))
    batch = replay.sample(30 * len(replay), RAW, 0.5, n_steps)
    assert set(rows_of(batch)) == set(by_definition(steps, held_steps, n_steps, 0.5))


@pytest.mark.parametrize(("truncates", "last_discounts"), [(False, [0, 0]), (True, [0.25, 0.5])])
def test_n_step_returns_stop_at_the_end_of_an_episode_and_of_the_data(truncates, last_discounts):
    replay = replay_of(4)
    with sampler_of("Counting-v0", truncates=truncates) as sampler:
        replay.add(sampler.steps(YES, 3))
        replay.add(sampler.steps(YES, 2))
    batch = replay.sample(200, RAW, gamma=0.5, n_steps=3)
    columns = batch.observation[:, 0], batch.reward, batch.next_observation[:, 0], batch.discount
    old_episode = {(1, 1.5, 3, last_discounts[0]), (2, 1, 3, last_discounts[1])}
    assert set(zip(*(column.tolist() for column in columns), strict=True)) == old_episode | {
        (0, 1.5, 2, 0.25),
        (1, 1, 2, 0.5),
    }


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_mirror_gives_the_very_batches_of_the_host(device):
    steps = history(100, 3, 0.2)
    normalizer = Normalizer(n_envs=1, observation_size=1)
    normalizer.update(steps)
    plain, mirrored = replay_of(90, 3), replay_of(90, 3, device=device)
    plain.add(steps)
    mirrored.add(steps)
    batch = mirrored.sample(500, normalizer, 0.9, 2)
    assert batch.observation.device.type == device
    assert rows_of(batch) == rows_of(plain.sample(500, normalizer, 0.9, 2))


def test_an_image_is_held_once_and_as_bytes_and_a_full_replay_stays_the_same_size():
    steps = history(4000, 1, 0.01)
    images = {name: np.tile(getattr(steps, name) % 256, 64) for name in ("observation", "next_observation")}
    replay, sizes = replay_of(1000, space=IMAGE), []
    for half in (slice(2000), slice(2000, None)):
        replay.add(part(steps._replace(**images), half))
        sizes.append(held_bytes(replay.state_dict()))
    # 64 for the image, 20 for the rest of a transition, and room for 32 final observations.
    assert max(sizes) <= 1001 * (64 + 20) + 32 * (64 + 8)


def test_each_part_of_a_mixed_observation_has_its_own_width():
    rows = ObservationStorage(Dict(camera=IMAGE, mode=Discrete(3), speed=NUMBER), 2)
    flat = np.array([[*range(192, 256), 0, 1, 0, -0.25]], np.float32)
    rows.write(slice(1, 2), flat)
    assert rows.read(np.array([1])).tolist() == flat.tolist()
    assert held_bytes(rows.saved(1)) == 64 + 3 + 4


@pytest.mark.parametrize("value", [0.5, -1, 256, np.nan])
def test_what_does_not_fit_the_declared_bytes_is_refused_and_not_rounded(value):
    with pytest.raises(RLCoreError, match="Declare the space as float32"):
        ObservationStorage(IMAGE, 1).write(slice(1), np.full((1, 64), value, np.float32))
