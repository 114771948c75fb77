"""The rows of each table: what is trained, and the score that it must reach."""

from pathlib import Path
from typing import Any, NamedTuple

from gymnasium.envs.toy_text.frozen_lake import generate_random_map

from benchmarks.scores import datasets
from rlcore.algorithms import registry
from rlcore.envs.task_families import BANDITS, POINT_NAVIGATION
from rlcore.planning.resolve import resolve
from rlcore.spec.experiment import ExperimentSpec

CARTPOLE, PENDULUM = "CartPole-v1", "Pendulum-v1"
BITS, NO_VELOCITIES, ARROWS = "rldeck/BitFlipping-v0", "rldeck/CartPoleNoVel-v1", "rldeck/Arrows-v0"


class Row(NamedTuple):
    algorithm: str
    env: str
    threshold: float | None = None
    """What the median of the best snapshots must reach."""
    published: str = ""
    variant: str = ""
    changes: dict[str, Any] = {}
    """Overrides of the spec."""
    preset_of: str = ""
    """The algorithm whose preset it takes, except for `net_arch`, where it has none of its own."""
    baseline: "Row | None" = None
    """Its worst seed must beat the best seed of this."""
    seeds: tuple[int, ...] = (0, 1, 2)
    dataset: str = ""
    """Such a row is judged by its final snapshot, as choosing a best would need the environment's rewards."""
    normalized_threshold: float | None = None
    """A threshold on a scale where a random policy scores 0 and the expert 1."""
    preset: str = ""
    """The name of its preset, where that is not the environment's id."""

    @property
    def label(self) -> str:
        return f"`{self.algorithm}` {self.variant}".strip()

    def spec(self, root: Path = Path()) -> ExperimentSpec:
        model = registry.find_algorithm(self.preset_of or self.algorithm)
        steps, tuned = model.presets[self.preset or self.env]
        known = (
            registry.find_algorithm(self.algorithm).Config.model_fields.keys() - {"net_arch"}
            if self.preset_of
            else None
        )
        params = model.Config(**tuned).model_dump(mode="json", include=known)
        given = {"algorithm": self.algorithm, "env": self.env, "steps": steps, "seeds": self.seeds}
        given |= {
            "evaluation": {"episodes": 32 if self.env == POINT_NAVIGATION else 20, "envs": 10},
            "execution": "compiled",
        }
        if self.dataset:
            given["dataset"] = str(datasets.path(root, self.env, self.dataset))
        return resolve(given | self.changes | {"params": params | self.changes.get("params", {})})


def _within_a_tenth(algorithm: str, env: str, published: int, budget: str) -> Row:
    return Row(algorithm, env, published - abs(published) / 10, f"{published} ({budget})")


_UNIFORM = Row("dqn", BITS, variant="with uniform replay", changes={"params": {"replay": "uniform"}})
_MEMORYLESS = Row("ppo", NO_VELOCITIES, preset_of="recurrent-ppo")
# Normalized, or its inputs would run to 255, which would be no fair test.
_MLP = Row(
    "ppo", ARROWS, variant="with mlp", changes={"params": {"encoder": "mlp", "normalize_observations": True}}
)
_AGNOSTIC = Row("ppo", POINT_NAVIGATION, variant="task-agnostic")
_HELD_OUT = {"evaluation": {"episodes": 32, "tasks": "held_out"}}
# With the largest budget of any that must beat it.
_AGNOSTIC_HELD_OUT = Row(
    "ppo", POINT_NAVIGATION, variant="task-agnostic", changes=_HELD_OUT | {"steps": 1_500_000}
)
_MANY_PULLS = {"evaluation": {"episodes": 1000, "tasks": "held_out"}}
_AGNOSTIC_BANDITS = Row("ppo", BANDITS, variant="task-agnostic", changes=_MANY_PULLS | {"steps": 500_000})
_BC_ON_MIXED = Row("bc", PENDULUM, variant="on mixed data", dataset="mixed")

_CARTPOLE = [
    Row("ppo", CARTPOLE, 475, "500 (100k)"),
    Row("a2c", CARTPOLE, 475, "500 (500k)"),
    Row("vpg", CARTPOLE, 475),
    Row("trpo", CARTPOLE, 475, "500 (100k)"),
    Row("tnpg", CARTPOLE, 475),
    Row("acktr", CARTPOLE, 475),
    Row("acer", CARTPOLE, 475),
    Row("reps", CARTPOLE, 195),
    Row("erwr", CARTPOLE, 195),
    Row("recurrent-ppo", CARTPOLE, 475),
    Row("dqn", CARTPOLE, 475, "500 (50k)"),
    Row("dueling-dqn", CARTPOLE, 475),
    Row("prioritized-dqn", CARTPOLE, 475),
    Row("nfq", CARTPOLE, 195),
    Row("c51", CARTPOLE, 475, "481 (500k)"),
    Row("rainbow", CARTPOLE, 475),
    Row("qr-dqn", CARTPOLE, 475, "500 (50k)"),
    Row("iqn", CARTPOLE, 475),
    Row("discrete-sac", CARTPOLE, 475),
    Row("cem", CARTPOLE, 475),
    Row("cma-es", CARTPOLE, 475),
]
_PENDULUM = [
    Row("sac", PENDULUM, -200, "-157 (20k)"),
    Row("td3", PENDULUM, -200, "-152 (20k)"),
    Row(
        "td3", PENDULUM, -200, variant="with parameter noise", changes={"params": {"noise_type": "parameter"}}
    ),
    Row("ddpg", PENDULUM, -200, "-152 (20k)"),
    Row("redq", PENDULUM, -200),
    Row("droq", PENDULUM, -200),
    Row("tqc", PENDULUM, -200),
    Row("crossq", PENDULUM, -200),
    Row("ppo", PENDULUM, -200, "-172 (100k)", "with gSDE"),
]
_HARDER = [
    _within_a_tenth("ppo", "Acrobot-v1", -74, "1M"),
    _within_a_tenth("dqn", "Acrobot-v1", -77, "100k"),
    _within_a_tenth("ppo", "MountainCar-v0", -110, "1M"),
    _within_a_tenth("dqn", "MountainCar-v0", -101, "120k"),
    _within_a_tenth("ppo", "LunarLander-v3", 242, "1M"),
    _within_a_tenth("dqn", "LunarLander-v3", 154, "100k"),
]
_ABLATIONS = [
    Row("dqn", BITS, variant="with HER", baseline=_UNIFORM),
    _UNIFORM,
    Row("recurrent-ppo", NO_VELOCITIES, published="500 (100k)", baseline=_MEMORYLESS),
    _MEMORYLESS._replace(variant="with 2 frames", changes={"frame_stack": 2}, baseline=_MEMORYLESS),
    _MEMORYLESS,
    Row("ppo", ARROWS, variant="with nature_cnn", baseline=_MLP),
    Row(
        "ppo",
        ARROWS,
        variant="with impala_cnn",
        changes={"steps": 10_000, "params": {"encoder": "impala_cnn"}},
        baseline=_MLP,
    ),
    _MLP,
]
_MULTI_TASK = [
    *(Row(name, POINT_NAVIGATION, baseline=_AGNOSTIC) for name in ("mt-ppo", "mt-trpo", "mtsac", "te-ppo")),
    _AGNOSTIC,
]
_META = [
    *(
        Row(name, POINT_NAVIGATION, baseline=_AGNOSTIC_HELD_OUT)
        for name in ("maml-trpo", "maml-ppo", "maml-vpg", "rl2", "pearl")
    ),
    _AGNOSTIC_HELD_OUT,
    Row("rl2", BANDITS, changes=_MANY_PULLS, baseline=_AGNOSTIC_BANDITS),
    _AGNOSTIC_BANDITS,
]
_IMITATION = [
    Row(name, env, variant="on expert data", dataset="expert", normalized_threshold=0.9)
    for env in (CARTPOLE, PENDULUM)
    for name in ("bc", "gail")
]
_OFFLINE = [
    *(
        Row(name, PENDULUM, variant="on mixed data", dataset="mixed", baseline=_BC_ON_MIXED)
        for name in ("td3+bc", "cql")
    ),
    _BC_ON_MIXED,
]

_UNMASKED = Row("ppo", "Taxi-v4", variant="without masks", changes={"action_masks": False})
_BY_SUCCESS = {"evaluation": {"episodes": 20, "score": "success"}}
_BENCHMARKS = [
    Row("sac", "FetchReach-v4", 0.9, variant="with HER, success rate", changes=_BY_SUCCESS),
    Row("ppo", "MiniGrid-DoorKey-5x5-v0", 0.9, preset="MiniGrid"),
    Row("ppo", "Taxi-v4", variant="with action masks", baseline=_UNMASKED),
    _UNMASKED,
]

_LAKE = {"env_args": {"desc": generate_random_map(10, seed=0), "is_slippery": False}, "steps": 300_000}
_PLAIN = Row("ppo", "FrozenLake-v1", changes=_LAKE, preset="Taxi-v4")
_BONUS = {"scale": "lin_0.05", "learning_rate": 3e-3}
_EXPLORATION = [
    *(
        _PLAIN._replace(
            variant=f"with {name}",
            changes=_LAKE | {"extensions": [{name: _BONUS}]},
            threshold=1,
            baseline=_PLAIN,
        )
        for name in ("rnd", "icm")
    ),
    _PLAIN,
]

TABLES = {
    "cartpole": _CARTPOLE,
    "pendulum": _PENDULUM,
    "harder": _HARDER,
    "ablations": _ABLATIONS,
    "benchmarks": _BENCHMARKS,
    "exploration": _EXPLORATION,
    "multi-task": _MULTI_TASK,
    "meta": _META,
    "imitation": _IMITATION,
    "offline": _OFFLINE,
}
ROWS = [row for rows in TABLES.values() for row in rows]
