"""What is trained, and what it is held against. No figure here is our own."""

from pathlib import Path
from typing import Any, NamedTuple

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
    mark: float | None = None
    """What the median of the best snapshots must reach."""
    published: str = ""
    variant: str = ""
    changes: dict[str, Any] = {}
    """Laid over the spec."""
    like: str = ""
    """Whose settings it takes, all but the widths, where it has no preset of its own."""
    beats: "Row | None" = None
    """Its worst seed must beat the best seed of this."""
    seeds: tuple[int, ...] = (0, 1, 2)
    dataset: str = ""
    """Such a row goes by its final snapshot, as choosing a best would take the environment's rewards."""
    of_the_expert: float | None = None
    """Its mark, as a share of the way from random play to the expert."""

    @property
    def label(self) -> str:
        return f"`{self.algorithm}` {self.variant}".strip()

    def spec(self, root: Path = Path()) -> ExperimentSpec:
        model = registry.find_algorithm(self.like or self.algorithm)
        steps, tuned = model.presets[self.env]
        known = (
            registry.find_algorithm(self.algorithm).Config.model_fields.keys() - {"net_arch"}
            if self.like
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


def _near(algorithm: str, env: str, published: int, budget: str) -> Row:
    return Row(algorithm, env, published - abs(published) / 10, f"{published} ({budget})")


_UNIFORM = Row("dqn", BITS, variant="with uniform replay", changes={"params": {"replay": "uniform"}})
_FORGETFUL = Row("ppo", NO_VELOCITIES, like="recurrent-ppo")
# Or its inputs would run to 255, which would be no fair test.
_FLAT = Row(
    "ppo", ARROWS, variant="with mlp", changes={"params": {"encoder": "mlp", "normalize_observations": True}}
)
_BLIND = Row("ppo", POINT_NAVIGATION, variant="blind, on training tasks")
_HELD_OUT = {"evaluation": {"episodes": 32, "tasks": "held_out"}}
# With the largest budget of any that must beat it.
_BLIND_HELD_OUT = Row(
    "ppo", POINT_NAVIGATION, variant="blind, on held-out tasks", changes=_HELD_OUT | {"steps": 1_500_000}
)
_MANY_PULLS = {"evaluation": {"episodes": 1000, "tasks": "held_out"}}
_BLIND_GAMBLER = Row(
    "ppo", BANDITS, variant="blind, on held-out tasks", changes=_MANY_PULLS | {"steps": 500_000}
)
_CLONED_MIXTURE = Row("bc", PENDULUM, variant="on mixed data", dataset="mixed")

ROWS = [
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
    Row("sac", PENDULUM, -200, "-157 (20k)"),
    Row("td3", PENDULUM, -200, "-152 (20k)"),
    Row(
        "td3", PENDULUM, -200, variant="with parameter noise", changes={"params": {"noise_type": "parameter"}}
    ),
    Row("ddpg", PENDULUM, -200, "-152 (20k)"),
    Row("redq", PENDULUM, -200),
    Row("tqc", PENDULUM, -200),
    Row("ppo", PENDULUM, -200, "-172 (100k)", "with gSDE"),
    _near("ppo", "Acrobot-v1", -74, "1M"),
    _near("dqn", "Acrobot-v1", -77, "100k"),
    _near("ppo", "MountainCar-v0", -110, "1M"),
    _near("dqn", "MountainCar-v0", -101, "120k"),
    _near("ppo", "LunarLander-v3", 242, "1M"),
    _near("dqn", "LunarLander-v3", 154, "100k"),
    Row("sac", "HalfCheetah-v5", published="6,515 ± 514 (100k)", seeds=(0,)),
    Row("dqn", BITS, variant="with HER", beats=_UNIFORM),
    _UNIFORM,
    Row("recurrent-ppo", NO_VELOCITIES, published="500 (100k)", beats=_FORGETFUL),
    _FORGETFUL._replace(variant="with 2 frames", changes={"frame_stack": 2}, beats=_FORGETFUL),
    _FORGETFUL,
    Row("ppo", ARROWS, variant="with nature_cnn", beats=_FLAT),
    Row(
        "ppo",
        ARROWS,
        variant="with impala_cnn",
        changes={"steps": 10_000, "params": {"encoder": "impala_cnn"}},
        beats=_FLAT,
    ),
    _FLAT,
    *(Row(name, POINT_NAVIGATION, beats=_BLIND) for name in ("mt-ppo", "mt-trpo", "mtsac", "te-ppo")),
    _BLIND,
    *(
        Row(name, POINT_NAVIGATION, beats=_BLIND_HELD_OUT)
        for name in ("maml-trpo", "maml-ppo", "maml-vpg", "rl2", "pearl")
    ),
    _BLIND_HELD_OUT,
    Row("rl2", BANDITS, changes=_MANY_PULLS, beats=_BLIND_GAMBLER),
    _BLIND_GAMBLER,
    *(
        Row(name, env, variant="on expert data", dataset="expert", of_the_expert=0.9)
        for env in (CARTPOLE, PENDULUM)
        for name in ("bc", "gail")
    ),
    *(
        Row(name, PENDULUM, variant="on mixed data", dataset="mixed", beats=_CLONED_MIXTURE)
        for name in ("td3+bc", "cql")
    ),
    _CLONED_MIXTURE,
]
