"""IPPO and MAPPO: agents that come and go, groups, masks, the global state, and PettingZoo's own games."""

from math import exp, log

import av
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple
from pytest import approx  # noqa: PT013

import rlcore
from rlcore.algorithms.agent import Agent
from rlcore.core.errors import StepError
from rlcore.core.transitions import Transitions
from rlcore.envs import catalog
from rlcore.envs.multi_agent.team import Team
from rlcore.envs.spaces import ActionCodec
from rlcore.export.video import record_video
from rlcore.nn.running_norm import RunningNorm
from rlcore.planning.resolve import compatible_algorithms, resolve
from rlcore.planning.warnings import launch_warnings
from rlcore.snapshots.reader import SnapshotFile
from tests.rlcore.algorithms.affine import assert_values, set_constant, tensor
from tests.team_envs import Shifts
from tests.training import assert_resumes_exactly_here, plan_for, tiny_spec, train

SHIFTS, SPREAD = "team/Shifts-v0", "mpe/simple_spread-v4"
LEARNING = {"n_envs": 8, "n_steps": 12, "batch_size": 96, "n_epochs": 4, "learning_rate": 0.02, "gamma": 0.3}


def untrained(name, env, **params):
    plan = plan_for(tiny_spec(name, env, params=params))
    inspected = catalog.inspect(plan.spec)
    return Agent(plan, inspected.observation_space, inspected.action_space).algorithm


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    spec = tiny_spec("mappo", SHIFTS, 2400, LEARNING, log_info={"waiter.tips": "sum"})
    return train(spec | {"evaluation": {"episodes": 8, "every": 0}}, tmp_path_factory.mktemp("shifts"))


def test_agents_that_come_and_go_with_different_spaces_all_learn_and_each_group_has_its_return(trained):
    # The cooks work 3 and 4 steps, and the waiter 4. Random answers earn half.
    names = "return", "groups/cook/return", "groups/waiter/return", "waiter.tips"
    assert [trained.series(f"eval/{name}") for name in names] == [[11], [7], [4], [4]]
    team, cooks, waiter = (trained.series(f"episode/{name}") for name in names[:3])
    assert team == np.add(cooks, waiter).tolist()
    assert set(trained.series("episode/length")) == {6}
    assert trained.series("train/groups/waiter/policy_loss")


def test_a_loaded_policy_plays_through_pettingzoos_own_interface(trained, tmp_path):
    policy = rlcore.load_policy(trained.snapshots[2400])
    env, total = policy.make_env(), 0
    assert isinstance(env, Shifts)
    observations, infos = env.reset(seed=5)
    while env.agents:
        observations, rewards, _, _, infos = env.step(
            policy({agent: observations[agent] for agent in env.agents}, infos)
        )
        total += sum(rewards.values())
    assert total == 11
    cued = {"cook_1": {"observation": [1.0], "action_mask": [1, 1, 0]}}
    assert policy(cued) == {"cook_1": 1}
    assert policy(cued, {"cook_1": [0, 0, 1]}) == {"cook_1": 2}
    with pytest.raises(ValueError, match="guest is none of this policy's agents: cook_0, cook_1, waiter"):
        policy({"guest": 0})


@pytest.mark.slow
def test_it_exports_to_onnx(trained, tmp_path):
    # The export compares the graph's actions with the policy's.
    rlcore.load_policy(trained.snapshots[2400]).export_onnx(tmp_path / "team.onnx")
    assert (tmp_path / "team.onnx").stat().st_size


def test_masks_are_ignored_only_where_asked(tmp_path):
    with pytest.raises(AssertionError):
        train(tiny_spec("ippo", SHIFTS, action_masks=False), tmp_path)
    assert not launch_warnings(resolve(tiny_spec("ippo", SHIFTS, action_masks=True)), asked_for_masks=True)


def test_like_agents_share_weights_and_the_rest_do_not():
    one, other = (Box(0, 1, (2,)), Discrete(2)), (Box(0, 1, (3,)), Discrete(2))
    spaces = {"red_0": one, "blue_0": one, "red_1": one, "odd_0": one, "odd_1": other, "7": one}
    groups = {group.name: group.agents for group in Team(spaces).groups}
    assert groups == {
        "red": ["red_0", "red_1"],
        "blue": ["blue_0"],
        "odd_0": ["odd_0"],
        "odd_1": ["odd_1"],
        "agent": ["7"],
    }
    assert len(untrained("ippo", SPREAD).networks) == 1


def test_each_agents_action_reaches_that_agent():
    mixed, choices = Tuple([Discrete(9), Box(-1, 1, (1,))]), MultiDiscrete([9, 9])
    team = Team(
        {"a_0": (Discrete(1), mixed), "b": (Dict(x=Discrete(1)), choices), "a_1": (Discrete(1), mixed)}
    )
    flat = team.flat_actions(np.float32([[0.25, 1, 0.5, 2, 3, 4]]))
    np.testing.assert_equal(
        ActionCodec(team.action_space).decode(flat[0]), {"a_0": (1, [0.25]), "a_1": (2, [0.5]), "b": [3, 4]}
    )
    assert [flat[0, group.actions].tolist() for group in team.groups] == [[0.25, 1, 0.5, 2], [3, 4]]


@pytest.mark.parametrize(("name", "least", "most"), [("ippo", -0.3, 0.1), ("mappo", 0.9, 1)])
def test_only_mappos_critic_sees_the_global_state(name, least, most, tmp_path):
    result = train(tiny_spec(name, "team/Secret-v0", 2400, LEARNING), tmp_path)
    assert least < result.series("train/explained_variance")[-1] <= most
    assert set(result.series("episode/length")) == {1}


def test_with_no_state_mappo_says_that_it_reads_all_observations():
    (warning,) = launch_warnings(resolve(tiny_spec("mappo", "Drifting-v0")))
    assert warning.endswith("has no state_space, so the critic sees the observations of all agents instead.")


def test_an_agents_advantages_end_with_its_own_episode():
    algorithm = untrained("ippo", "Drifting-v0", gamma=0.5, gae_lambda=1)
    (group,) = algorithm._team.groups
    # By step and agent. The first leaves unflagged and comes back, and the second is truncated.
    reward, truncated = np.float32([[1, 10], [2, 20], [0, 0], [4, 0]]), np.zeros((4, 2), np.float32)
    truncated[1, 1] = 1
    following = np.zeros((4, 1, group.active.stop), np.float32)
    following[:, 0, group.active] = [[1, 1], [0, 0], [1, 0], [1, 0]]
    info = dict(zip(algorithm.info_keys, (reward, 0 * reward, truncated), strict=True))
    never = np.zeros((4, 1), bool)
    extras = {f"info/{key}": values[:, None] for key, values in info.items()}
    transitions = Transitions(None, None, None, following, never, never, never, extras)
    advantage = algorithm._advantages(
        group, transitions, np.zeros((4, 2)), np.tile([[0.0], [8], [0], [6]], 2)
    )
    assert advantage[[0, 1, 3], 0].tolist() == [1 + 0.5 * 2, 2, 4 + 0.5 * 6]
    assert advantage[:2, 1].tolist() == [10 + 0.5 * (20 + 0.5 * 8), 20 + 0.5 * 8]


def test_the_loss_counts_only_the_agents_that_were_present():
    algorithm = untrained("ippo", "Drifting-v0")
    (networks,) = algorithm._groups
    set_constant(networks.actor.layers, 0, log(3))
    set_constant(networks.critic[1], 0.5)
    networks.value_norm.update(np.float32([0, 4]))
    # Two observations, who is present, and two masks. In the second row, one action is illegal.
    joint = tensor([[0, 0, 1, 1, 1, 1, 1, 1], [0, 0, 1, 0, 1, 0, 1, 1]])
    old_log_prob = tensor([[log(0.5), log(0.25)], [0, -50]])
    result = algorithm._loss(
        *(networks, joint, tensor([[1, 0], [0, 1]]), old_log_prob),
        *(tensor([[2, -1], [3, 99]]), tensor([[5, 3], [1, 99]]), *tensor([0.2, 0.1, 0.5])),
    )
    # The ratios are 1.5, 1 and 1. The standardized targets are 1.5, 0.5 and -0.5.
    policy_loss, value_loss = -(1.2 * 2 - 1 + 3) / 3, (1 + 0 + 1) / 3
    entropy = -2 / 3 * (0.25 * log(0.25) + 0.75 * log(0.75))
    total = policy_loss + 0.5 * value_loss - 0.1 * entropy
    approx_kl = (exp(log(1.5)) - 1 - log(1.5)) / 3
    assert_values(
        result,
        total=total,
        policy_loss=policy_loss,
        value_loss=value_loss,
        entropy=entropy,
        approx_kl=approx_kl,
    )


def test_a_running_norm_has_the_moments_of_all_its_batches():
    norm, rows = RunningNorm(2), np.random.default_rng(0).normal([3, -50], [1, 9], (100, 2))
    for batch in np.split(rows, [1, 30]):
        norm.update(batch)
    assert norm(torch.tensor(rows)).numpy() == approx((rows - rows.mean(axis=0)) / rows.std(axis=0), abs=1e-4)


@pytest.mark.parametrize(
    ("env", "rest"),
    [
        ("MPE/simple_spread_v4", {"env_args": {"continuous_actions": True}}),
        ("mpe/simple_tag", {"params": {"subprocess_envs": True}, "resources": {"cpus": 2}}),
        ("mpe2.simple_adversary_v3:parallel_env", {}),
        ("sisl/pursuit_v6", {"env_args": {"max_cycles": 7}}),
    ],
)
def test_pettingzoos_games_train_by_any_of_their_names_and_resume_exactly(env, rest, trusted, tmp_path):
    spec = tiny_spec("mappo", "any/thing", 96, **rest) | {"env": env}
    assert not launch_warnings(resolve(spec))
    assert assert_resumes_exactly_here(spec, tmp_path).series("episode/return")


def test_an_evaluation_is_filmed(tmp_path):
    spec = tiny_spec("ippo", SPREAD, 16, env_args={"max_cycles": 3}, evaluation={"episodes": 1, "every": 0})
    result = train(spec, tmp_path)
    snapshot = SnapshotFile(result.snapshots[16])
    (played,) = record_video(snapshot, snapshot.manifest.plan.spec, tmp_path / "video.webm", 0)
    assert [played.episodes[0]["return"]] == result.series("eval/return")
    with av.open(str(tmp_path / "video.webm")) as video:
        assert len(list(video.decode())) == 3


@pytest.mark.parametrize(
    ("algorithm", "env", "rest", "words"),
    [
        ("ppo", SPREAD, {}, "has several agents, and the algorithm trains one. Use mappo, or one of ippo."),
        ("mappo", "CartPole-v1", {}, "it needs a multi-agent environment"),
        ("mappo", "classic/tictactoe_v3", {}, "tictactoe-v3 is turn-based"),
        ("mappo", "mpe2.simple_spread_v4:env", {}, "turn-based .* If it has a parallel_env, name that."),
        ("mappo", "mpe/simple_spread_v3", {}, "Use mpe/simple_spread-v4"),
        ("mappo", SPREAD, {"frame_stack": 2}, "takes no wrappers or frame_stack"),
        ("ippo", SPREAD, {"observe_state": True}, "ippo reads no global state"),
        ("mappo", "pair/Match-v0", {"observe_state": True}, "Needs an environment with a state_space"),
    ],
)
def test_what_cannot_work_is_refused_in_words(algorithm, env, rest, words, trusted):
    with pytest.raises(rlcore.SpecError, match=words):
        resolve({"algorithm": algorithm, "env": env, "steps": 100} | rest)


def test_mappo_is_recommended_for_several_agents():
    env = catalog.inspect(resolve(tiny_spec("ippo", SPREAD)))
    assert [algorithm.name for algorithm in compatible_algorithms(env)] == ["mappo", "ippo"]


def test_an_agent_that_was_never_declared_is_named(tmp_path, monkeypatch):
    plan, step = plan_for(tiny_spec("ippo", SHIFTS)), Shifts.step

    def paying_a_guest(self, actions):
        observations, rewards, *rest = step(self, actions)
        return observations, rewards | {"guest": 1}, *rest

    monkeypatch.setattr(Shifts, "step", paying_a_guest)
    with pytest.raises(StepError, match=r"failed\. The agent guest is not among possible_agents"):
        train(plan, tmp_path)
