"""The benchmarks, by their ids. `make test-envs` installs the packages for the tests marked `envs`."""

from importlib import metadata

import av
import numpy as np
import pytest

import rlcore
from rlcore.algorithms import registry
from rlcore.envs import catalog
from rlcore.envs.benchmarks import BENCHMARKS, Benchmark
from rlcore.export.video import record_video
from rlcore.planning.resolve import resolve
from rlcore.planning.warnings import launch_warnings
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec import own_code
from rlcore.training import evaluation
from tests.training import resume_elsewhere, tiny_spec, train

pytestmark = pytest.mark.filterwarnings("ignore")

HER = {"replay": "hindsight", "n_steps": 1}
SHORT = {"env_args": {"max_episode_steps": 30}}
FEW_GOALS = {"env_args": {"max_episode_steps": 10, "goals": 1}}


def case(extra, *values):
    return pytest.param(extra, *values, marks=[pytest.mark.envs, pytest.mark.extra(extra)], id=values[1])


@pytest.mark.parametrize(
    ("extra", "algorithm", "env", "rest", "packages"),
    [
        case("minigrid", "ppo", "MiniGrid-DoorKey-5x5-v0", SHORT, ["minigrid"]),
        case("minigrid", "dqn", "MiniGrid-Dynamic-Obstacles-6x6-v0", {}, ["minigrid"]),
        case("minigrid", "recurrent-ppo", "BabyAI-GoToLocal-v0", {}, ["minigrid"]),
        *(
            case("minatar", "dqn", f"MinAtar/{game}-v1", SHORT, ["minatar"])
            for game in ("Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders")
        ),
        *(
            case("dm-control", "sac", f"dm_control/{task}-v0", SHORT, ["mujoco", "dm-control", "shimmy"])
            for task in ("cartpole-swingup", "cheetah-run", "reacher-easy")
        ),
        case(
            "dm-control",
            "drq-v2",
            "dm_control/walker-walk-v0",
            SHORT | {"params": {"train_freq": 20}},
            ["dm-control"],
        ),
        *(
            case("robotics", "sac", env, SHORT | {"params": HER}, ["mujoco", "gymnasium-robotics"])
            for env in ("FetchReach-v4", "FetchPickAndPlace-v4", "PointMaze_UMaze-v3")
        ),
        case(
            "metaworld",
            "sac",
            "Meta-World/MT1",
            {"env_args": {"env_name": "push-v3", "max_episode_steps": 30}},
            ["mujoco", "metaworld"],
        ),
        case("metaworld", "mtsac", "Meta-World/MT10", FEW_GOALS, ["mujoco", "metaworld"]),
        case("metaworld", "rl2", "Meta-World/ML10", FEW_GOALS, ["mujoco", "metaworld"]),
    ],
)
def test_it_trains_resumes_exactly_and_has_a_video(extra, algorithm, env, rest, packages, tmp_path):
    spec = tiny_spec(algorithm, env, 240, snapshots={"every": 176}, **rest) | {
        "evaluation": {"every": 0, "envs": 1}
    }
    resolved = resolve(spec)
    assert not own_code.field_with_code(resolved.model_dump(mode="json"))
    assert launch_warnings(resolved) == []
    assert (resolved.params["encoder"] == "small_cnn") == (extra in ("minigrid", "minatar"))

    reference = train(spec, tmp_path)
    step, last = sorted(reference.snapshots)
    (resumed,) = resume_elsewhere([reference.snapshots[step]], tmp_path / "resumed")
    assert (resumed.approximate, resumed.weights, resumed.points) == (
        [],
        reference.weights,
        reference.after(step),
    )
    assert bool(reference.series("eval/success")) == (
        extra == "metaworld" or env.startswith(("Fetch", "Point"))
    )
    snapshot = SnapshotFile(reference.snapshots[last])
    assert [snapshot.manifest.runtime[name] for name in packages] == list(map(metadata.version, packages))

    brief = evaluation.spec_to_evaluate(snapshot, {}, episodes=1, max_length=3)
    record_video(snapshot, brief, tmp_path / "video.webm", 0)
    with av.open(tmp_path / "video.webm") as video:
        picture = next(video.decode()).to_ndarray(format="rgb24")
    assert min(picture.shape[:2]) >= 160
    assert np.ptp(picture) > 50


@pytest.mark.envs
@pytest.mark.parametrize(
    ("algorithm", "env", "preset"),
    [
        pytest.param("ppo", "minigrid-fourrooms", "MiniGrid", marks=pytest.mark.extra("minigrid")),
        pytest.param("sac", "FetchReach-v4", "FetchReach-v4", marks=pytest.mark.extra("robotics")),
        *(
            pytest.param(name, "MinAtar/Breakout-v1", "MinAtar", marks=pytest.mark.extra("minatar"))
            for name in ("dqn", "pqn")
        ),
        *(
            pytest.param(
                name, "dm_control/walker-walk-v0", "dm_control", marks=pytest.mark.extra("dm-control")
            )
            for name in ("ppo", "sac", "drq-v2")
        ),
        pytest.param("sac", "FetchPush", "Fetch", marks=pytest.mark.extra("robotics")),
    ],
)
def test_its_preset_is_used(algorithm, env, preset):
    params = resolve({"algorithm": algorithm, "env": env, "steps": 1}).params
    found = registry.find_algorithm(algorithm)
    tuned = found.presets[preset].params
    assert params.items() >= found.Config(**tuned).model_dump(mode="json", include=set(tuned)).items()


@pytest.mark.envs
@pytest.mark.parametrize(
    "env",
    [
        pytest.param(env, marks=pytest.mark.extra(benchmark.extra))
        for benchmark in BENCHMARKS
        for env in benchmark.examples
    ],
)
def test_each_id_that_the_form_offers_exists(env):
    assert catalog.find_env(env) in catalog.env_specs()


@pytest.mark.envs
@pytest.mark.extra("minigrid")
@pytest.mark.usefixtures("trusted")
def test_minigrid_keeps_its_usual_wrapper_outside_a_users_own():
    spec = resolve(tiny_spec(env="MiniGrid-Empty-8x8-v0", wrappers=["minigrid.wrappers:FullyObsWrapper"]))
    assert catalog.inspect(spec).observation_space.shape == (8, 8, 3)


@pytest.mark.envs
@pytest.mark.extra("metaworld")
def test_meta_world_follows_the_seed_of_the_run_and_of_each_reset():
    spec = tiny_spec(env="Meta-World/MT1", env_args={"env_name": "reach-v3"})
    one, same, other = (catalog.env_factory(resolve(spec | {"seeds": [seed]}))() for seed in (0, 0, 1))
    goal = [tuple(env.reset(seed=seed)[0][-3:]) for env, seed in [(one, 1), (one, 2), (same, 2), (other, 2)]]
    assert goal[0] != goal[1] == goal[2] != goal[3]
    families = [catalog.inspect(resolve(tiny_spec(env=f"Meta-World/{name}"))) for name in ("MT10", "ML10")]
    assert [family.tasks for family in families] == [(10, 0), (500, 250)]


@pytest.mark.parametrize(
    ("env", "hint"),
    [
        ("minatar:MinAtar/Breakout-v1", 'Run: pip install "rldeck[minatar]"'),
        ("MiniGrid-DoorKey-5x5-v0", 'Run: pip install "rldeck[minigrid]"'),
        ("dm_control/cheetah-run-v0", 'Run: pip install "rldeck[dm-control]"'),
        ("fetchreach", 'Run: pip install "rldeck[robotics]"'),
        ("Meta-World/MT10", "list metaworld in a requirements.txt"),
        ("Arcade/Breakout-v1", "Nothing here registers Arcade"),
        ("MinAtr/Breakout-v1", "Did you mean MinAtar/Breakout-v1?"),
        ("rldek/Arrows-v0", "Did you mean rldeck/Arrows-v0?"),
    ],
)
@pytest.mark.usefixtures("trusted")
def test_one_that_is_missing_is_never_answered_with_another_benchmark(env, hint, monkeypatch):
    monkeypatch.setattr(Benchmark, "installed", False)
    for name in [name for name in catalog.gym.registry if name.lower().startswith(env.lower())]:
        monkeypatch.delitem(catalog.gym.registry, name)
    with pytest.raises(rlcore.SpecError) as refusal:
        resolve(tiny_spec(env=env))
    assert hint in str(refusal.value)


def test_a_sweeps_file_is_sent_on_to_submit(tmp_path):
    with pytest.raises(rlcore.SpecError, match=r"^sweep: Only a server runs a sweep\. .* rldeck submit"):
        rlcore.train(tiny_spec() | {"sweep": {"space": {"gamma": [0.9, 0.99]}}}, tmp_path)
