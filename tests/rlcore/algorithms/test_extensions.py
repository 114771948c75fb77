"""Extensions: each hook does what it says on every algorithm that it fits, and resumes exactly."""

import ast
import inspect
import re

import pytest
import torch

import rlcore
from rlcore import blocks
from rlcore.algorithms.extension.registry import BUILT_IN, find_extension
from rlcore.planning.forks import Fork, forked
from rlcore.planning.resolve import resolve
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec import text
from rlcore.training.loop import Training
from tests.probes import ALGORITHMS, drifting, slow_unless_thorough
from tests.training import assert_resumes_exactly_here, plan_for, refusal, tiny_spec, train

pytestmark = pytest.mark.usefixtures("trusted")


def own(name, **args):
    return [{f"tests.own_parts:{name}": args}]


def having(hook):
    return [name for name, algorithm in ALGORITHMS.items() if hook in algorithm.Config.extension_hooks]


@pytest.mark.parametrize(
    ("name", "extensions"),
    [
        *(slow_unless_thorough(name, ["rnd", "icm"]) for name in having("reward")),
        *(slow_unless_thorough(name, own("Jitter")) for name in having("transform")),
        *((name, own("Resets")) for name in ("ppo", "dqn", "sac")),
    ],
    ids=lambda value: re.sub(r"tests.own_parts|\W", "", str(value)),
)
def test_it_changes_the_run_and_resumes_exactly(name, extensions, tmp_path):
    spec = drifting(name, {"normalize_observations": True}, steps=128)
    extended = assert_resumes_exactly_here(spec | {"extensions": extensions}, tmp_path)
    assert extended.weights != train(spec, tmp_path / "plain").weights


@pytest.mark.parametrize("name", sorted(ALGORITHMS.keys() - having("reward")))
def test_one_that_does_not_fit_is_refused(name):
    with pytest.raises(rlcore.SpecError, match=r"rnd has a reward method, but .* cannot add to the reward"):
        resolve(drifting(name, extensions=["rnd"]))


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("ppo", {}),
        ("acer", {}),
        ("dqn", {"n_steps": 1}),
        ("dqn", {"n_steps": 3}),
        ("sac", {"n_steps": 3, "replay": "prioritized"}),
    ],
)
def test_a_bonus_is_learned_from_as_a_reward_is_and_stays_out_of_the_curves(name, params, tmp_path):
    """Every step pays 1, so a bonus of 1 must teach what a doubled reward does."""
    spec = tiny_spec(
        name, "Counting-v0", params=params, env_args={"actions": "box" if name == "sac" else "discrete"}
    )
    doubling = [{"gymnasium.wrappers:ClipReward": {"min_reward": 2}}]
    with_bonus = train(spec | {"extensions": own("Constant")}, tmp_path / "bonus")
    doubled = train(spec | {"train_wrappers": doubling}, tmp_path / "doubled")
    torch.testing.assert_close(
        *(SnapshotFile(result.snapshots[160]).section("networks") for result in (with_bonus, doubled))
    )
    assert set(with_bonus.series("episode/return")) == {3}
    assert set(with_bonus.series("train/constant/reward")) == {1}


@pytest.mark.parametrize("name", having("observe"))
def test_it_observes_each_step_once(name):
    with Training(
        plan_for(drifting(name, extensions=own("Counter"), evaluation={"episodes": 4}))
    ) as training:
        list(training.run())
        assert training.agent.extensions._all[0].extension.rows == training.step


@pytest.mark.parametrize(
    ("name", "loss", "encoder", "execution"),
    [
        ("ppo", "loss", "mlp", "eager"),
        ("dqn", "loss", "mlp", "eager"),
        ("sac", "actor_loss", "mlp", "eager"),
        ("sac", "critic_loss", "tests.own_parts:Ordinary", "eager"),
        ("td3", "critic_loss", "tests.own_parts:Plain", "eager"),
        ("cql", "critic_loss", "tests.own_parts:Plain", "eager"),
        pytest.param("dqn", "loss", "tests.own_parts:Plain", "compiled", marks=pytest.mark.slow),
    ],
)
def test_an_added_loss_trains_its_module_and_the_features(name, loss, encoder, execution, tmp_path):
    def spec(weight):
        params = {"encoder": encoder, "normalize_observations": True}
        return drifting(name, params, extensions=own("Reconstruct", loss=loss, weight=weight))

    result = assert_resumes_exactly_here(spec(1) | {"execution": execution}, tmp_path)
    assert result.series("train/reconstruct/error")[0] > 0
    trained, untrained = (
        SnapshotFile(one.snapshots[160]) for one in (result, train(spec(0), tmp_path / "unweighted"))
    )
    assert trained.manifest.runtime["execution"] == execution
    decoders = [
        one.section("extensions")["reconstruct"]["attributes"]["stateful"] for one in (trained, untrained)
    ]
    assert not torch.allclose(*(one["decoder"]["weight"] for one in decoders), atol=1e-4)
    with pytest.raises(AssertionError):
        torch.testing.assert_close(
            trained.section("networks"), untrained.section("networks"), atol=1e-4, rtol=0
        )


def test_a_loss_that_reads_a_changing_attribute_is_not_compiled():
    with Training(plan_for(drifting("ppo", extensions=own("Annealed"), execution="compiled"))) as training:
        assert training.runtime["execution"] == "eager"
        assert "reads self.share" in training.runtime["why_eager"]


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_built_in_ones_can_be_compiled_beside_own_code(name):
    spec = drifting("ppo", {"encoder": "tests.own_parts:Plain"}, extensions=[name], execution="compiled")
    with Training(plan_for(spec)) as training:
        assert training.runtime["execution"] == "compiled"


@pytest.mark.parametrize(
    "more", [{}, {"params": {"n_envs": 2, "subprocess_envs": True}}], ids=["plain", "processes"]
)
def test_a_curriculum_changes_the_environment_and_resumes_exactly(more, tmp_path):
    spec = tiny_spec("ppo", "Counting-v0", 240, more.get("params"), extensions=own("Curriculum"))
    lengths = assert_resumes_exactly_here(spec, tmp_path).series("episode/length")
    assert (lengths[0], lengths[-1] > 8) == (3, True)


def test_a_curriculum_on_a_batched_environment_resumes_exactly(tmp_path):
    # CartPole's length is its pole's.
    spec = tiny_spec("ppo", steps=640, vector_env=True)
    changed = assert_resumes_exactly_here(spec | {"extensions": own("Curriculum")}, tmp_path)
    assert changed.series("episode/length") != train(spec, tmp_path / "plain").series("episode/length")


def test_state_that_cannot_be_saved_makes_a_resume_approximate(tmp_path):
    spec = drifting("ppo", extensions=own("Unsaveable"), snapshots={"every": 80})
    (reason,) = train(spec, tmp_path, train(spec, tmp_path).snapshots[80]).approximate
    assert "self.numbers of the extension unsaveable cannot be saved" in reason


@pytest.mark.parametrize(
    ("extensions", "expected"),
    [
        (["rdn"], ["Unknown extension 'rdn'", "rnd"]),
        ([{"rnd": {"scael": 1}}], ["extensions.rnd.scael", "Did you mean scale?"]),
        ([{"rnd": {"scale": -1}}], ["extensions.rnd.scale"]),
        (["rnd", "RND"], ["Two are named rnd"]),
        (own("Plain"), ["must be a subclass of rlcore.Extension"]),
        (own("Misspelt"), ["would do nothing", "Did you mean reward for rewards?"]),
        (own("Failing"), ["extensions: ", 'self.seen = batch["observations"]', "KeyError"]),
        (own("ColumnReward"), ["shape (16, 4), where (16,)", 'return batch["observation"] * 0.1']),
        (own("Unreduced"), ["a tensor of one number is needed", '["observation"])).square()']),
        (own("Reconstruct", loss="critic_loss"), ["names the loss critic_loss", "Its losses are loss."]),
    ],
)
def test_a_mistake_is_refused_with_the_users_own_line(extensions, expected):
    said = refusal(tiny_spec(extensions=extensions))
    assert all(part in said for part in expected), said
    assert "rlcore/" not in said


@pytest.mark.parametrize(
    "typed",
    [
        "extensions: [icm, {rnd: {scale: 0.5}}]",
        "extensions: {ICM: , rnd: {Scale: 0.5}}",
        "extensions:\n  - name: icm\n  - name: rnd\n    args: {scale: 0.5}",
    ],
)
def test_each_way_to_list_them_gives_one_spec(typed):
    overridden = tiny_spec(extensions="icm, rnd")
    text.apply_overrides(overridden, ["extensions.rnd.scale=0.5"])
    assert resolve(tiny_spec() | text.parse(typed.encode(), "yaml")) == resolve(overridden)


def test_a_fork_changes_an_extensions_hyperparameters_but_not_its_shape(tmp_path):
    plan = plan_for(drifting("ppo", extensions=["rnd"], snapshots={"every": 80}))
    parent = train(plan, tmp_path)
    same, other = (
        train(
            forked(plan, 80, Fork(extensions={"rnd": {"scale": scale}})),
            tmp_path / "fork",
            parent.snapshots[80],
        )
        for scale in (plan.spec.extensions[0].args["scale"], 5)
    )
    assert same.weights == parent.weights != other.weights
    with pytest.raises(rlcore.SpecError, match=r"extensions.rnd.width: The snapshot's state is shaped"):
        forked(plan, 80, Fork(extensions={"rnd": {"width": 8}}))
    with pytest.raises(rlcore.SpecError, match="a fork cannot add one"):
        forked(plan, 80, Fork(extensions=["icm"]))


def test_a_policy_loads_without_the_code_of_its_extensions_or_optimizer(tmp_path):
    spec = drifting("ppo", {"optimizer": "tests.own_parts:SignDescent"}, extensions=own("Constant"))
    assert rlcore.load_policy(train(spec, tmp_path).snapshots[160])([50.0]) in (0, 1)


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_one_pays_more_for_what_it_has_not_seen(name):
    with Training(plan_for(tiny_spec(extensions=[{name: {"batch_size": 32}}]))) as training:
        extension = training.agent.extensions._all[0].extension
    rows = torch.randn(64, 4, generator=torch.Generator().manual_seed(0))

    def batch(observation):
        action = (observation[:, :1] > 0).float()
        return {"observation": observation, "action": action, "next_observation": observation + action - 0.5}

    extension.observe(batch(rows))
    for _ in range(600):
        extension.reward(batch(rows[:32]))
    seen, new = extension.reward(batch(rows)).split(32)
    assert new.median() > 3 * seen.median()


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_built_in_ones_use_only_public_names(name):
    tree = ast.parse(inspect.getsource(inspect.getmodule(find_extension(name))))
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("rlcore"):
            assert (node.module, {alias.name for alias in node.names} - set(blocks.__all__)) == (
                "rlcore.blocks",
                set(),
            )
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "rlcore":
            assert node.attr in rlcore.__all__
        if isinstance(node, ast.Attribute) and "context" in ast.unparse(node.value):
            assert not node.attr.startswith("_")
