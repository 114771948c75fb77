"""The ids in PettingZoo's registry, as Gymnasium's specs."""

import re
import sys
from functools import partial
from typing import NoReturn

from gymnasium.envs.registration import EnvSpec

from rlcore.core.errors import spec_error
from rlcore.envs.multi_agent.joint_env import TURN_BASED


def canonical(name: str) -> str:
    """PettingZoo takes `sisl/pursuit_v6` for `sisl/pursuit-v6`."""
    return re.sub(r"_(v\d+)$", r"-\1", name, flags=re.IGNORECASE)


def specs() -> dict[str, EnvSpec]:
    """Empty until something has imported PettingZoo."""
    if not hasattr(pettingzoo := sys.modules.get("pettingzoo"), "parallel_registry"):
        return {}
    assert pettingzoo
    turn_based = {name: partial(_refuse, name) for name in pettingzoo.aec_registry}
    parallel = {
        name: partial(pettingzoo.make, "parallel", spec)
        for name, spec in pettingzoo.parallel_registry.items()
    }
    return {name: EnvSpec(name, make) for name, make in (turn_based | parallel).items()}


def _refuse(name: str, /, **env_args: object) -> NoReturn:
    raise spec_error("env", f"{name} {TURN_BASED}")
