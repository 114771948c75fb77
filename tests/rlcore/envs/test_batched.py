"""Batched environments: what is refused or warned of, learning on them, and resuming them."""

import re

import gymnasium as gym
import numpy as np
import pytest

import rlcore
from rlcore.algorithms import registry
from rlcore.core.errors import StepError
from rlcore.envs import catalog
from rlcore.envs.batched import resumable
from rlcore.envs.spaces import ActionCodec, flatten_observation
from rlcore.nn.policies import StatelessPolicy
from rlcore.optim.gradient_step import GradientStep
from rlcore.planning.resolve import resolve
from rlcore.planning.warnings import launch_warnings
from rlcore.snapshots.reader import SnapshotFile
from rlcore.training.check.environment import check_environment
from tests.batched_envs import Native
from tests.envs import SPACES, extreme
from tests.sampling import YES, sampler_for
from tests.training import tiny_spec, train

pytestmark = pytest.mark.usefixtures("trusted")

CARTPOLE = {"env": "CartPole-v1", "vector_env": True}
NORMALIZED = [f"gymnasium.wrappers.vector:Normalize{part}" for part in ("Observation", "Reward")]
PONG = {"env": "ALE/Pong-v5", "vector_env": True}


def own(name, **env_args):
    return {"env": f"tests.batched_envs:{name}", "env_args": env_args}


def needing(extra, *values):
    marks = [pytest.mark.extra(extra), *([pytest.mark.envs] if extra in ("envpool", "vmas") else [])]
    return pytest.param(*values, marks=marks)


def vmas(**env_args):
    return {
        "env": "vmas:make_env",
        "env_args": {"scenario": "navigation", "max_steps": 7, "n_agents": 2} | env_args,
    }


@pytest.mark.parametrize("spec", [CARTPOLE, needing("envpool", {"env": "envpool:CartPole-v1"})])
def test_each_transition_of_a_real_cartpole_is_the_plain_ones(spec):
    rng = np.random.default_rng(0)
    with sampler_for(spec | {"env_args": {"max_episode_steps": 15}}, 16) as sampler:
        rollout = sampler.steps(StatelessPolicy(lambda observation: rng.integers(2, size=16)), 60)
    real = np.ones((60, 16), bool) if rollout.valid is None else rollout.valid
    plain = gym.make("CartPole-v1").unwrapped
    assert sampler.steps_taken == real.sum()
    assert rollout.terminated.any()
    assert rollout.truncated.any()
    for before, action, reward, after, terminated, truncated, first in zip(
        *(column[real] for column in rollout[:7]), strict=True
    ):
        plain.reset()
        plain.state = before.astype(float)
        expected, _, ends, *_ = plain.step(int(action[0]))
        np.testing.assert_allclose(after, expected, atol=1e-5)
        # EnvPool calls an episode that ends both ways truncated.
        assert (reward, terminated or (truncated and ends)) == (1, ends)
        assert not first or np.abs(before).max() <= 0.05


@pytest.mark.parametrize(
    "spec",
    [
        needing("atari", PONG | {"env_args": {"max_num_frames_per_episode": 200}}),
        needing("envpool", {"env": "envpool:Pong-v5", "env_args": {"max_episode_steps": 40}}),
    ],
)
def test_a_batched_game_moves_on_a_frame_at_each_step_up_to_its_true_last(spec):
    with sampler_for(spec, 2) as sampler:
        rollout = sampler.steps(YES, 60)
    before, after = (column.reshape(120, 4, -1) for column in (rollout.observation, rollout.next_observation))
    assert (rollout.valid, rollout.truncated.sum(), sampler.steps_taken) == (None, 2, 120)
    assert np.array_equal(before[:, 1:], after[:, :-1])
    assert resolve({"algorithm": "dqn", "steps": 1} | spec).params["net_arch"] == [512]


@pytest.mark.extra("atari")
def test_a_batched_games_returns_are_its_score_and_not_clipped():
    with sampler_for(PONG | {"env": "ALE/SpaceInvaders-v5"}, 2) as sampler:
        assert sampler.steps(YES, 150).reward.max() >= 5
    assert "autoreset_mode" not in gym.vector.VectorEnv.metadata


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("name", [name for name in SPACES if name not in ("text", "sequence")])
def test_every_kind_of_space_is_laid_out_as_for_a_plain_environment(name, mode):
    actions = "box" if name == "picture" else name
    rng = np.random.default_rng(0)
    with sampler_for(own("matching", actions=actions, observations=name, mode=mode), 3) as sampler:
        size = ActionCodec(SPACES[actions]).size
        # The environment asserts that each action is in its space.
        rollout = sampler.steps(StatelessPolicy(lambda observation: rng.integers(2, size=(3, size))), 8)
    expected = {
        tuple(flatten_observation(SPACES[name], extreme(SPACES[name], high))) for high in (False, True)
    }
    for column in (rollout.observation, rollout.next_observation):
        assert set(map(tuple, column.reshape(24, -1))) == expected


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"env": "Pendulum-v1", "vector_env": True}, "vector_env: Pendulum-v1 has no vector entry point"),
        (own("Native") | {"vector_env": False}, "vector_env: .* is always batched"),
        (own("Native", num_envs=3), "Leave num_envs out, and set params.n_envs"),
        (
            CARTPOLE | {"wrappers": "gymnasium.wrappers:NormalizeReward"},
            "wraps one environment.*vector wrapper",
        ),
        (CARTPOLE | {"frame_stack": 4}, "frame_stack: Of batched environments, only Atari"),
        (CARTPOLE | {"params": {"subprocess_envs": True}}, "params.subprocess_envs: Leave it out"),
        (CARTPOLE | {"algorithm": "recurrent-ppo"}, "spends a step on each reset.*Use ppo"),
        (CARTPOLE | {"params": {"n_steps": 1}}, "params.n_steps: Must be at least 2"),
        (CARTPOLE | {"algorithm": "dqn", "params": {"buffer_size": 3}}, "at least twice n_envs"),
        needing("atari", PONG | {"videos": {"every": 80}}, "videos.every: Must be 0: batched, ALE/Pong-v5"),
        needing("envpool", {"env": "envpool:Hoper-v4"}, "Did you mean envpool:Hopper-v4"),
        needing(
            "envpool", {"env": "envpool:Hopper-v4", "env_args": {"batch_size": 1}}, "Leave batch_size out"
        ),
    ],
)
def test_what_cannot_be_honoured_is_refused_at_launch(spec, message):
    with pytest.raises(rlcore.SpecError, match=message):
        resolve(tiny_spec(**spec))


def test_a_factory_that_takes_num_envs_but_gives_a_plain_environment_stays_plain():
    assert not catalog.inspect(resolve(tiny_spec(**own("plain_despite_its_argument")))).batched


@pytest.mark.parametrize(
    ("spec", "warning"),
    [
        (CARTPOLE, None),
        (own("SavingItself"), None),
        (own("Hiding"), "will be approximate. In a trial, Hiding.ticks cannot be saved"),
        (own("in_gymnasium", kind="AsyncVectorEnv"), "will be approximate.*AsyncVectorEnv.processes"),
        (own("Native", mode=None), 'has no metadata."autoreset_mode"'),
        (own("of_id", id="CartPole-v1", wrapper="NormalizeReward"), "wrappers that may change rewards"),
        needing("atari", PONG, "will be approximate.*AtariVectorEnv.ale"),
        needing("envpool", {"env": "envpool:Hopper-v4"}, "will be approximate.*EnvPool._pool"),
        needing("vmas", vmas(), None),
    ],
)
def test_the_launch_says_what_to_expect(spec, warning):
    warnings = launch_warnings(resolve(tiny_spec(**spec)))
    assert len(warnings) == bool(warning)
    assert not warning or re.search(warning, warnings[0])


def test_rldeck_check_passes_one_that_resumes_and_fails_one_that_cannot():
    def failures(spec):
        results = check_environment(resolve(tiny_spec(**spec)).training_env, {})
        return [str(result) for result in results if result.outcome == "failed"]

    assert failures(CARTPOLE) == []
    assert "Hiding.ticks" in "".join(failures(own("Hiding")))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (own("Faulty", part=0, value=[[0, 0, 0]]), r"At step 5.*the shape \(1, 3\) for 2 environments"),
        (own("Faulty", part=0, value=[[0, 0, 0], [0, "nan", 0]]), "An observation has nan in column 1"),
        (own("Faulty", part=1, value=[1, "inf"]), "the reward inf"),
        (own("Faulty", part=1, value=[[1, 2], [3, 4]]), "where one for each environment is needed"),
        (own("Faulty", part=2, value=0), "terminated = .*a flag for each environment"),
        (own("Native", mode="SameStep", omit=["final_obs"]), 'no info."final_obs". for a truncated episode'),
    ],
)
def test_a_bad_step_is_named(spec, message, tmp_path):
    with pytest.raises(StepError, match=message):
        train(tiny_spec(**spec), tmp_path)


def test_returns_are_beneath_vector_wrappers_and_evaluation_has_their_statistics(tmp_path):
    spec = tiny_spec(**CARTPOLE, wrappers=NORMALIZED, evaluation={"episodes": 3, "envs": 3, "every": 0})
    result = train(spec, tmp_path)
    assert result.series("episode/return") == result.series("episode/length")
    assert result.series("episode/return") != result.series("episode/shaped_return")
    (path,) = result.snapshots.values()
    env = rlcore.load_policy(path).make_env(trust_code=True)
    normalizer = env.batch_of_one.env
    count = normalizer.obs_rms.count
    env.reset(seed=0)
    assert normalizer.obs_rms.count == count > 160


TAKE_RESET_STEPS = [
    algorithm.name
    for algorithm in registry.algorithms()
    if getattr(algorithm, "supports_reset_steps", False)
    and not getattr(algorithm, "observes_task", False)
    and gym.spaces.Discrete in algorithm.spaces.actions
    and not getattr(algorithm, "needs_dataset", False)
]


@pytest.mark.parametrize("algorithm", TAKE_RESET_STEPS)
def test_no_reset_step_reaches_a_loss(algorithm, tmp_path, monkeypatch):
    """Only a reset step begins at an episode's final observation."""
    seen, call = [], GradientStep.__call__

    def watching(self, *arguments, **inputs):
        seen.extend([] if "violation" in inputs else [inputs["observation"]])
        call(self, *arguments, **inputs)

    monkeypatch.setattr(GradientStep, "__call__", watching)
    result = train(tiny_spec(algorithm, **own("Native"), steps=100), tmp_path)
    assert max(result.series("episode/return")) < 110
    assert seen or algorithm in ("acktr", "cem", "cma-es")
    assert all((rows[:, 1] < 4).all() and (rows[:, 2] < 3).all() for rows in seen)


@pytest.mark.parametrize(
    ("algorithm", "spec"),
    [
        ("ppo", CARTPOLE | {"params": {"normalize_observations": True, "normalize_rewards": True}}),
        ("ppo", CARTPOLE | {"wrappers": NORMALIZED}),
        ("dqn", CARTPOLE | {"params": {"replay": "prioritized", "n_steps": 3}}),
        ("dqn", own("Native", tensors=True)),
        ("erwr", own("Native", mode="SameStep")),
        ("recurrent-ppo", own("of_id", id="CartPole-v1")),
        ("sac", own("of_id", id="Reach-v0") | {"params": {"replay": "hindsight", "n_steps": 1}}),
        ("ppo", own("SavingItself")),
        ("ppo", own("Noisy")),
        needing("mujoco", "ppo", own("of_id", id="Hopper-v5")),
        needing("vmas", "ppo", vmas()),
        needing("vmas", "ppo", vmas(scenario="balance", continuous_actions=False, dict_spaces=True)),
    ],
)
def test_it_resumes_exactly_as_a_whole(algorithm, spec, tmp_path, monkeypatch):
    spec = tiny_spec(algorithm, **spec, steps=180, snapshots={"every": 60})
    # So that replays begin in the middle of the run, and of episodes.
    monkeypatch.setattr(resumable, "MAX_SAVE_INTERVAL", 13)
    reference = train(spec | {"evaluation": {"episodes": 2}}, tmp_path)
    for step in sorted(reference.snapshots)[:-1]:
        plan = SnapshotFile(reference.snapshots[step]).manifest.plan
        resumed = train(plan, tmp_path / "resumed", reference.snapshots[step], save_after=[])
        assert (resumed.weights, resumed.approximate, resumed.points) == (
            reference.weights,
            [],
            reference.after(step),
        )


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        (own("Hiding"), "Hiding.ticks"),
        needing("envpool", {"env": "envpool:Hopper-v4"}, "EnvPool._pool"),
    ],
)
def test_one_whose_state_is_out_of_reach_goes_on_and_says_so(spec, named, tmp_path):
    reference = train(tiny_spec(**spec, snapshots={"every": 80}), tmp_path)
    assert train(tiny_spec(**spec), tmp_path / "again").weights == reference.weights
    path = next(iter(reference.snapshots.values()))
    resumed = train(SnapshotFile(path).manifest.plan, tmp_path / "resumed", path)
    (reason,) = resumed.approximate
    assert f"{named} cannot be saved or checked, so all episodes began afresh" in reason
    assert max(resumed.snapshots) >= 160


def test_a_change_that_only_a_replay_shows_makes_it_approximate(tmp_path, monkeypatch):
    path = next(iter(train(tiny_spec(**own("Native"), snapshots={"every": 80}), tmp_path).snapshots.values()))
    step = Native.step

    def richer(self, actions):
        observation, reward, *rest = step(self, actions)
        return observation, reward + 1, *rest

    monkeypatch.setattr(Native, "step", richer)
    assert (
        "did not come back as saved"
        in train(SnapshotFile(path).manifest.plan, tmp_path / "again", path).approximate[0]
    )


@pytest.mark.slow
def test_ppo_learns_on_the_native_cartpole(tmp_path):
    spec = CARTPOLE | {"algorithm": "ppo", "steps": 30_000, "execution": "eager"}
    result = train(spec | {"evaluation": {"every": 0}, "snapshots": {"every": 0}}, tmp_path)
    # A random policy scores 22.
    assert result.series("eval/return")[-1] > 200
