"""A step that breaks the environment's own spaces ends the run, and the message names it."""

import numpy as np
import pytest
from gymnasium.spaces import flatdim

from rlcore.core import references
from rlcore.core.errors import StepError
from rlcore.envs.observations import observation_writer
from rlcore.envs.spaces import flatten_observation
from rlcore.planning.resolve import resolve
from rlcore.planning.warnings import launch_warnings
from tests.envs import SPACES
from tests.training import tiny_spec, train


def scripted(algorithm="ppo", params=None, **env_args):
    return tiny_spec(algorithm, "Scripted-v0", 32, {"n_envs": 1} | (params or {}), env_args=env_args)


@pytest.mark.parametrize(
    ("env_args", "message"),
    [
        (
            {"observation": {"array": [0.5]}},
            "array([0.5]), which has the shape (1,). Its space is Box(-1.0, 1.0, (3,)",
        ),
        (
            {"observation": {"array": [[0], [0]]}},
            "array([[0], [0]]), which has the shape (2, 1). Its space is Box(",
        ),
        ({"observation": {"array": [[0], [0], [0]]}}, "which has the shape (3, 1)"),
        ({"observation": "left"}, "'left', which does not hold numbers"),
        ({"space": "states", "observation": -1}, "-1, which is outside its space. Its space is Discrete(4)"),
        ({"space": "states", "observation": 4}, "4, which is outside its space"),
        ({"space": "states", "observation": 1.5}, "1.5, which is outside its space"),
        ({"space": "multi-binary", "observation": [0, 2, 1]}, "[0, 2, 1], which is outside its space"),
        ({"space": "multi-discrete", "observation": [[0, 0], [0, 5]]}, "which is outside its space"),
        ({"space": "dict", "observation": {"a": 0}}, "which lacks its part 'b'"),
        ({"space": "tuple", "observation": [3, [0]]}, "observation[0] 3, which is outside"),
        ({"reward": "-inf"}, "the reward -inf, where one finite number is needed"),
        ({"reward": "1e39"}, "the reward 1e+39"),
        ({"reward": [1, 2]}, "the reward [1, 2]"),
        ({"old_api": True}, "four values"),
        ({"old_api": True, "max_episode_steps": 9}, "four values"),
    ],
)
@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_it_names_the_step_the_value_and_the_space(algorithm, env_args, message, tmp_path):
    with pytest.raises(
        StepError, match=r"^At step 3, the environment failed\. Step 3 of an episode gave"
    ) as error:
        train(scripted(algorithm, **env_args), tmp_path)
    assert message in str(error.value)


def test_the_launch_already_says_so_but_a_server_never_steps_a_plugins_environment():
    spec = resolve(scripted(reward="nan"))
    with references.trusted():
        assert "cannot take a step. Step 3 of an episode gave the reward nan" in launch_warnings(spec)[0]
    assert not launch_warnings(spec)


def test_so_does_an_environment_in_a_subprocess(tmp_path):
    with pytest.raises(StepError, match=r"^At step 3, .* the reward nan"):
        train(scripted(params={"subprocess_envs": True}, reward="nan"), tmp_path)


def test_earlier_snapshots_stay(tmp_path):
    spec = tiny_spec(env="Faulty-v0", env_args={"fault": "nan", "at": 35}, snapshots={"every": 16})
    with pytest.raises(StepError, match="At step 69"):
        train(spec, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["16.zip", "32.zip", "48.zip", "64.zip"]


def test_a_reward_in_an_array_of_one_trains_as_the_number_does(tmp_path):
    in_array, plain = (train(scripted(reward=reward), tmp_path) for reward in ({"array": [3.0]}, 3.0))
    assert (in_array.weights, in_array.series("episode/return")) == (plain.weights, [7.0] * 6)


def test_a_float_outside_its_box_warns_once(tmp_path, caplog):
    assert len(train(scripted(observation=[0, 1.01, 0]), tmp_path).series("episode/return")) == 6
    (warning,) = caplog.messages
    assert warning.startswith(
        "At step 3 an observation has 1.01 in column 1, outside its space Box(-1.0, 1.0"
    )


@pytest.mark.parametrize("name", sorted(SPACES.keys() - {"text", "sequence"}))
def test_good_observations_are_flattened_as_gymnasium_does(name):
    space = SPACES[name]
    write, row = observation_writer(space), np.ones(flatdim(space), np.float32)
    for observation in (space.sample() for _ in range(5)):
        write(observation, row)
        assert np.array_equal(row, flatten_observation(space, observation))
