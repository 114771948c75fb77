"""The benchmarks that work by their ids: how each is recognised, installed, registered and wrapped."""

import re
import warnings
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from rlcore.core import references


@dataclass(frozen=True, eq=False)
class Benchmark:
    name: str
    """Also the name of its presets."""
    pattern: str
    """How its ids begin."""
    extra: str
    modules: tuple[str, ...]
    """Importing them registers its ids."""
    examples: tuple[str, ...]
    registers: str = ""
    """A `module:function` to call as well."""
    wrapper: str = ""
    """Always the innermost wrapper."""
    observation_wrapper: str = ""
    """The outermost wrapper, unless the others already give observations that a network can read."""
    env_args: dict[str, Any] = field(default_factory=dict)
    pixel_env_args: dict[str, Any] = field(default_factory=dict)
    """For an algorithm that learns from its rendered pictures."""
    encoder: str = ""
    install_note: str = ""
    failure_hint: str = ""
    """The usual reason why one of its environments cannot be made."""

    @property
    def installed(self) -> bool:
        return all(map(find_spec, self.modules))

    @property
    def install_command(self) -> str:
        return f'pip install "rldeck[{self.extra}]"'


_OWN_REQUIREMENTS = (
    "That replaces MuJoCo with the old version that Meta-World pins. To keep yours, "
    "list metaworld in a requirements.txt, and send that folder with --code."
)
_OLDER_MUJOCO = 'It needs a MuJoCo before 3.12, which pip install "rldeck[robotics]" gives.'
ENVPOOL = Benchmark(
    "EnvPool", references.ENVPOOL, "envpool", ("envpool",), ("envpool:Hopper-v4", "envpool:Pong-v5")
)
BENCHMARKS = (
    ENVPOOL,
    Benchmark(
        "MiniGrid",
        r"MiniGrid-|BabyAI-",
        "minigrid",
        ("minigrid",),
        ("MiniGrid-Empty-5x5-v0", "MiniGrid-DoorKey-5x5-v0", "MiniGrid-FourRooms-v0"),
        observation_wrapper="minigrid.wrappers:ImgObsWrapper",
        encoder="small_cnn",
    ),
    Benchmark(
        "MinAtar",
        r"MinAtar/",
        "minatar",
        ("minatar",),
        tuple(
            f"MinAtar/{game}-v1" for game in ("Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders")
        ),
        registers="minatar.gym:register_envs",
        encoder="small_cnn",
    ),
    Benchmark(
        "dm_control",
        r"dm_control/",
        "dm-control",
        ("dm_control", "shimmy"),
        tuple(f"dm_control/{task}-v0" for task in ("cartpole-swingup", "cheetah-run", "walker-walk")),
        pixel_env_args={"render_kwargs": {"height": 84, "width": 84, "camera_id": 0}},
    ),
    Benchmark(
        "Fetch",
        r"Fetch(Reach|Push|Slide|PickAndPlace)",
        "robotics",
        ("gymnasium_robotics",),
        ("FetchReach-v4", "FetchPush-v4", "FetchSlide-v4", "FetchPickAndPlace-v4"),
        failure_hint=_OLDER_MUJOCO,
    ),
    Benchmark(
        "Gymnasium-Robotics",
        r"Hand(Reach|Manipulate)|AdroitHand|(Point|Ant)Maze_|FrankaKitchen",
        "robotics",
        ("gymnasium_robotics",),
        ("PointMaze_UMaze-v3", "HandReach-v3", "AdroitHandDoor-v1"),
        failure_hint=_OLDER_MUJOCO,
    ),
    Benchmark(
        "Meta-World",
        r"Meta-World/",
        "metaworld",
        ("metaworld",),
        ("Meta-World/MT1", "Meta-World/MT10", "Meta-World/ML10"),
        registers="rlcore.envs.meta_world:register",
        wrapper="rlcore.envs.meta_world:SeededReset",
        # It draws its goals when it is made.
        env_args={"seed": "{seed}"},
        install_note=_OWN_REQUIREMENTS,
        failure_hint="Meta-World/MT1 needs its task, as in env_args: {env_name: reach-v3}.",
    ),
    Benchmark(
        "MPE",
        r"mpe/",
        "pettingzoo",
        ("pettingzoo", "mpe2"),
        ("mpe/simple_spread-v4", "mpe/simple_speaker_listener-v4", "mpe/simple_tag-v4"),
    ),
    Benchmark(
        "PettingZoo", r"(sisl|butterfly|classic|atari)/", "pettingzoo", ("pettingzoo",), ("sisl/pursuit-v6",)
    ),
)


def benchmark_of(env_id: str) -> Benchmark | None:
    """In any letter case, and also after a `module:`."""
    if references.is_envpool(env_id):
        return ENVPOOL
    name = env_id.strip().rpartition(":")[2]
    return next((entry for entry in BENCHMARKS if re.match(entry.pattern, name, re.IGNORECASE)), None)


@cache
def register(benchmark: Benchmark) -> None:
    """Only once one of its ids is asked for, since importing some takes seconds."""
    # They warn of ids that they replace, and of a missing screen.
    with warnings.catch_warnings(action="ignore"):
        for module in benchmark.modules:
            import_module(module)
        if benchmark.registers:
            module, _, function = benchmark.registers.partition(":")
            getattr(import_module(module), function)()
