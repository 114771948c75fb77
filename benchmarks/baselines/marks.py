"""What each benchmark must reach. A mark is fixed before its seeds are run."""

from collections.abc import Callable
from statistics import fmean
from typing import NamedTuple

Scores = dict[tuple[str, str], list[float]]
"""Each seed's, by variant and environment."""


class Mark(NamedTuple):
    variant: str
    env: str
    words: str = ""
    is_met: Callable[[list[float], Scores], bool] | None = None
    """Given its own scores, and those of all cells. None for a row that is only there to compare with."""
    published: str = ""
    metric: str = ""
    """Where it is not the benchmark's."""


def _within_a_deviation(variant: str, env: str, mean: float, deviation: float) -> Mark:
    least = mean - deviation
    return Mark(
        variant,
        env,
        f"mean at least {least:,g}",
        lambda own, _: fmean(own) >= least,
        f"{mean:,g} ± {deviation:g}",
    )


_PENDULUM, _CHASE, _CIRCLE, _SPREAD = (
    "Pendulum-v1",
    "rldeck/Chase-v0",
    "rldeck/PointCircle-v0",
    "mpe/simple_spread-v4",
)

MARKS = {
    "ppo-mujoco": [
        _within_a_deviation("ppo", "Hopper-v4", 2383, 272),
        _within_a_deviation("ppo", "Walker2d-v4", 2288, 572),
        _within_a_deviation("ppo", "HalfCheetah-v4", 1443, 46),
    ],
    "half-cheetah": [
        _within_a_deviation("sac", "HalfCheetah-v5", 6515, 514),
        _within_a_deviation("td3", "HalfCheetah-v5", 5336, 377),
        _within_a_deviation("crossq", "HalfCheetah-v5", 6515, 514)._replace(published=""),
    ],
    "ppo-atari": [Mark("ppo", "BreakoutNoFrameskip-v4", "at least 17", lambda own, _: fmean(own) >= 17)],
    "pqn-classic": [
        _within_a_deviation("pqn", "CartPole-v1", 495, 7),
        _within_a_deviation("pqn", "Acrobot-v1", -96, 6),
    ],
    "pqn-minatar": [
        _within_a_deviation("pqn", "MinAtar/Breakout-v1", 12.2, 2.0),
        _within_a_deviation("pqn", "MinAtar/SpaceInvaders-v1", 52.5, 8.2),
    ],
    "iql": [
        Mark(
            "iql",
            _PENDULUM,
            "worst seed above bc's best",
            lambda own, cells: min(own) > max(cells["bc", _PENDULUM]),
        ),
        Mark("bc", _PENDULUM),
    ],
    "drq-v2": [
        Mark(
            "drq-v2",
            _CHASE,
            "mean above the next row's",
            lambda own, cells: fmean(own) > fmean(cells["no augmentation", _CHASE]),
        ),
        Mark("no augmentation", _CHASE),
    ],
    "ppo-lagrangian": [
        Mark(
            "ppo-lagrangian",
            _CIRCLE,
            "mean from 9 to 11",
            lambda own, _: 9 <= fmean(own) <= 11,
            metric="episode/cost",
        ),
        Mark("ppo", _CIRCLE, "mean above 11", lambda own, _: fmean(own) > 11, metric="episode/cost"),
        Mark("ppo-lagrangian", _CIRCLE, "worst seed above 0", lambda own, _: min(own) > 0),
        Mark("ppo", _CIRCLE),
    ],
    "multi-agent": [
        Mark("ippo", _SPREAD, "worst seed at least -60", lambda own, _: min(own) >= -60),
        Mark("mappo", _SPREAD, "worst seed at least -60", lambda own, _: min(own) >= -60, "-66.6"),
    ],
}
