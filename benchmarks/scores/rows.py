"""What is trained, and what it is held against. No figure here is our own."""

from typing import Any, NamedTuple

from rlcore import registry
from rlcore.spec.experiment import ExperimentSpec
from rlcore.spec.resolve import resolve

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

    @property
    def label(self) -> str:
        return f"`{self.algorithm}` {self.variant}".strip()

    def spec(self) -> ExperimentSpec:
        model = registry.find_algorithm(self.like or self.algorithm)
        steps, tuned = model.presets[self.env]
        known = (
            registry.find_algorithm(self.algorithm).Config.model_fields.keys() - {"net_arch"}
            if self.like
            else None
        )
        params = model.Config(**tuned).model_dump(mode="json", include=known)
        given = {"algorithm": self.algorithm, "env": self.env, "steps": steps, "seeds": self.seeds}
        given |= {"evaluation": {"episodes": 20, "envs": 10}, "execution": "compiled"}
        return resolve(given | self.changes | {"params": params | self.changes.get("params", {})})


def _near(algorithm: str, env: str, published: int, budget: str) -> Row:
    return Row(algorithm, env, published - abs(published) / 10, f"{published} ({budget})")


_UNIFORM = Row("dqn", BITS, variant="with uniform replay", changes={"params": {"replay": "uniform"}})
_FORGETFUL = Row("ppo", NO_VELOCITIES, like="recurrent-ppo")
# Or its inputs would run to 255, which would be no fair test.
_FLAT = Row(
    "ppo", ARROWS, variant="with mlp", changes={"params": {"encoder": "mlp", "normalize_observations": True}}
)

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
]
