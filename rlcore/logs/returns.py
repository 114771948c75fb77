"""Other libraries' names for the training return, the evaluation return and the success rate."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from rlcore.logs.parsed import Curve

EPISODE_RETURN = "episode/return"
EVAL_RETURN = "eval/return"
EVAL_SUCCESS = "eval/success"

ROLLING_MEAN = "a rolling mean over recent episodes"
ITERATION_MEAN = "a mean over each iteration's episodes"
RAY_PREFIX = "ray/tune/"
CLEANRL_EVALUATION = "eval/episodic_return"


class Source(NamedTuple):
    """The metric that stands for one of ours in a run."""

    name: str
    averaging: str = ""
    """How its points are averaged already. Empty if they are just what ours would be."""


def _ray(*names: str) -> list[str]:
    return [prefix + name for prefix in ("", RAY_PREFIX) for name in names]


# In order of preference.
_TRAINING = {
    # CleanRL
    "charts/episodic_return": "",
    "charts/avg_episodic_return": ROLLING_MEAN,
    # Stable-Baselines3
    "rollout/ep_rew_mean": ROLLING_MEAN,
    # OpenAI Baselines
    **dict.fromkeys(("eprewmean", "EpRewMean", "mean 100 episode reward"), ROLLING_MEAN),
    "rollout/return": ITERATION_MEAN,
    # RLlib
    **dict.fromkeys(
        _ray("env_runners/episode_return_mean", "episode_reward_mean", "env_runners/episode_reward_mean"),
        ROLLING_MEAN,
    ),
    # Tianshou
    **dict.fromkeys(
        ("training/returns_stat/mean", "train/returns_stat/mean", "train/reward"), ITERATION_MEAN
    ),
    # garage
    "Average/TrainAverageReturn": ROLLING_MEAN,
    **dict.fromkeys(("Training/AverageReturn", "Evaluation/AverageReturn"), ITERATION_MEAN),
    # rlkit
    **dict.fromkeys(("exploration/Average Returns", "expl/Average Returns"), ITERATION_MEAN),
    # Spinning Up
    "AverageEpRet": ITERATION_MEAN,
}
_EVALUATION = {
    "eval/mean_reward": "",
    "eval_eprewmean": ROLLING_MEAN,
    **dict.fromkeys(_ray("evaluation/env_runners/episode_return_mean", "evaluation/episode_reward_mean"), ""),
    **dict.fromkeys(("test/returns_stat/mean", "test/reward"), ""),
    "Evaluation/AverageReturn": "",
    **dict.fromkeys(("evaluation/Average Returns", "eval/Average Returns"), ""),
    "AverageTestEpRet": "",
}
_SUCCESS = dict.fromkeys(("eval/success_rate", "test/success_rate"), "")
THEIR_NAMES = {EPISODE_RETURN: _TRAINING, EVAL_RETURN: _EVALUATION, EVAL_SUCCESS: _SUCCESS}

_OLD_TIANSHOU = "test/reward_std"
_GARAGE_OFF_POLICY = ("QF/Qf1Loss", "QFunction/AverageQFunctionLoss")
DECISIVE_NAMES = frozenset([_OLD_TIANSHOU, *_GARAGE_OFF_POLICY]).union(THEIR_NAMES, *THEIR_NAMES.values())
"""All that `source_of` looks at."""


def source_of(ours: str, logged: Collection[str]) -> Source | None:
    """Which of a run's metrics stands for `ours`, if any."""
    if ours in logged:
        return Source(ours)
    fitting = (
        Source(name, averaging)
        for name, averaging in THEIR_NAMES.get(ours, {}).items()
        if name in logged and _fits(name, ours, logged)
    )
    return next(fitting, None)


def _fits(name: str, ours: str, logged: Collection[str]) -> bool:
    if name == "Evaluation/AverageReturn":
        # garage's on-policy algorithms log their training episodes under this name.
        return (ours == EVAL_RETURN) == any(marker in logged for marker in _GARAGE_OFF_POLICY)
    # Elsewhere, these may be the reward of one step.
    return name not in ("train/reward", "test/reward") or _OLD_TIANSHOU in logged


def under_our_names(curves: Mapping[str, Curve], ended: bool = True) -> dict[str, Curve]:
    """Copies of the curves that mean just what one of ours does."""
    sources = {ours: source_of(ours, curves) for ours in THEIR_NAMES.keys() - curves.keys()}
    copies = {ours: curves[found.name] for ours, found in sources.items() if found and not found.averaging}
    episodes = curves.get(CLEANRL_EVALUATION)
    # CleanRL evaluates once, at the end, and gives each episode's index as its step.
    if (
        ended
        and episodes
        and EVAL_RETURN not in curves
        and (episodes.steps == np.arange(episodes.size)).all()
    ):
        last_step = max(curve.steps.max() for curve in curves.values())
        mean = episodes.at(slice(-1, None))._replace(
            steps=np.array([last_step]), values=episodes.values.mean(keepdims=True)
        )
        return {EVAL_RETURN: mean} | copies
    return copies


def main_return(curves: Collection[str]) -> str | None:
    sources = (source_of(ours, curves) for ours in THEIR_NAMES)
    return next((source.name for source in sources if source), None)
