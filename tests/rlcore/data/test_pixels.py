"""Images: bytes until the network, and each frame once in replay."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rlcore.algorithms import agent, registry
from rlcore.data.replay import table
from rlcore.data.replay.observations import DeviceObservationStorage, ObservationStorage
from rlcore.data.replay.uniform import ReplayBuffer
from rlcore.nn.encoders import Encoder
from rlcore.snapshots import tree
from tests.sampling import RAW, YES, sampler_for
from tests.training import tiny_spec, train

pytestmark = pytest.mark.usefixtures("trusted")

STACKED = {"env": "tests.batched_envs:Flicker", "frame_stack": 4}
STACK, FRAME_BYTES = Box(0, 255, (4, 40, 40), np.uint8), 40 * 40


def copied(state):
    arrays = {}
    return tree.join(tree.split(state, "", arrays), lambda name: arrays[name].copy()), arrays


def replay_of(capacity, n_envs, space, storage=ObservationStorage):
    return ReplayBuffer(capacity, n_envs, 1, partial(storage, space), np.random.default_rng(0))


@settings(
    deadline=None,
    derandomize=True,
    max_examples=12,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    held=st.integers(1, 90), n_envs=st.sampled_from([1, 3]), n_steps=st.integers(1, 3), mirror=st.booleans()
)
def test_it_gives_the_batches_of_a_buffer_that_holds_whole_stacks(held, n_envs, n_steps, mirror):
    storage = partial(DeviceObservationStorage, device=torch.device("cpu")) if mirror else ObservationStorage
    whole = replay_of(held * n_envs, n_envs, Box(0, 255, (4 * FRAME_BYTES,), np.uint8))
    shared = replay_of(held * n_envs, n_envs, STACK, storage)
    with sampler_for(STACKED, n_envs) as sampler:
        for index in range(6):
            steps = sampler.steps(YES, 35)
            for replay in (whole, shared):
                replay.add(steps)
            if index % 2:
                # Once from whole stacks, as format 1 has them.
                state, _ = copied((whole if index == 3 else shared).state_dict())
                (shared := replay_of(held * n_envs, n_envs, STACK, storage)).load_state_dict(state)
            for one, other in zip(
                *(replay.sample(40, RAW, 0.9, n_steps) for replay in (whole, shared)), strict=True
            ):
                assert np.array_equal(one, other)


def test_a_transition_takes_one_frame_however_long_the_buffer_is_used():
    replay = replay_of(1000, 2, STACK)
    with sampler_for(STACKED, 2) as sampler:
        for _ in range(4):
            replay.add(sampler.steps(YES, 500))
            size = sum(array.nbytes for array in copied(replay.state_dict())[1].values())
            # Whole stacks would take 4,000. The rest is final observations, half-used blocks and indices.
            assert 1000 * FRAME_BYTES < size < 1500 * FRAME_BYTES


def test_format_1_loads_where_a_stack_lay_beside_other_bytes():
    space = Dict(camera=STACK, mode=Discrete(3), speed=Box(-1, 1, (1,)))
    pixels = np.random.default_rng(0).integers(256, size=(5, 4 * FRAME_BYTES + 3), dtype=np.uint8)
    storage = ObservationStorage(space, 8)
    storage.load([pixels, speed := np.full((5, 1), 0.5, np.float32)])
    assert np.array_equal(storage.read(np.arange(5)), np.hstack([pixels, speed]))


def test_a_table_grows_with_its_rows_and_takes_a_saved_one_over(monkeypatch):
    monkeypatch.setattr(table, "FIRST_BYTES", 1000)
    monkeypatch.setattr(table, "GROWTH_BYTES", 10_000)
    rows = np.arange(10**6, dtype=np.float32).reshape(-1, 100)
    grown, saved = table.Table(10**12, (100,)), rows[:9000].copy()
    grown.load(saved)
    assert grown.rows is saved
    del saved
    tracemalloc.start()
    for start in range(9000, len(rows), 100):
        grown.write(slice(start, start + 100), rows[start : start + 100])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(grown.saved(len(rows)), rows)
    assert peak < 1.1 * rows.nbytes
    view = grown.saved(10)
    grown.reserve(10**5)
    assert np.array_equal(view, rows[:10])
    assert not np.shares_memory(view, grown.rows)


@pytest.mark.parametrize("replay", ["uniform", "prioritized"])
def test_a_buffer_far_larger_than_memory_serves_a_short_run(replay, tmp_path):
    params = {"buffer_size": 10**8, "replay": replay}
    assert list(train(tiny_spec("dqn", "tests.batched_envs:Broad", 48, params), tmp_path).snapshots) == [48]


def test_a_run_whose_tables_grow_equals_one_whose_tables_do_not(tmp_path, monkeypatch):
    spec = tiny_spec("dqn", params={"buffer_size": 100, "replay": "prioritized", "n_steps": 2})
    reference = train(spec, tmp_path)
    monkeypatch.setattr(table, "FIRST_BYTES", 1)
    monkeypatch.setattr(table, "GROWTH_BYTES", 1)
    assert train(spec, tmp_path)[:2] == reference[:2]


TAKE_BYTES = [
    algorithm
    for algorithm in registry.algorithms()
    if getattr(algorithm, "supports_byte_observations", False)
    and not getattr(algorithm, "observes_task", False)
]


@pytest.mark.parametrize("algorithm", TAKE_BYTES, ids=lambda algorithm: algorithm.name)
def test_bytes_reach_the_encoder_and_train_it_as_floats_do(algorithm, tmp_path, monkeypatch):
    actions = "discrete" if Discrete in algorithm.spaces.actions else "box"
    env_args = {"observations": "picture", "actions": actions}
    spec = tiny_spec(algorithm.name, "Match-v0", 48, {"encoder": "small_cnn"}, env_args=env_args)
    seen, forward = set(), Encoder.forward
    monkeypatch.setattr(Encoder, "forward", lambda self, flat: seen.add(flat.dtype) or forward(self, flat))
    with_bytes = train(spec, tmp_path)
    assert torch.uint8 in seen
    monkeypatch.setattr(agent, "observation_dtype", lambda *_: np.float32)
    assert train(spec, tmp_path)[:2] == with_bytes[:2]
