"""Says what a caller must do to observations, where a policy was trained behind wrappers."""

from rlcore.algorithms.agent import Agent
from rlcore.envs import wrapper_statistics
from rlcore.spec.experiment import ExperimentSpec

# They change neither observations nor actions.
_TRANSPARENT = frozenset(
    [
        "NormalizeReward",
        "ClipReward",
        "TransformReward",
        "RecordEpisodeStatistics",
        "TimeLimit",
        "SeededReset",
    ]
)


def required_wrappers(spec: ExperimentSpec, agent: Agent) -> list[str]:
    """Innermost first."""
    listed = [
        f"{wrapper.name}{wrapper.args or ''}"
        for wrapper in spec.wrappers
        if wrapper.name.partition(":")[2] not in _TRANSPARENT
    ]
    # A function that makes the environment may have added its own.
    hidden = [
        name for name in wrapper_statistics.moments(agent.wrapper_statistics) if name not in str(listed)
    ]
    return [
        *(["Atari preprocessing"] if spec.atari_preprocessing else []),
        *hidden,
        *listed,
        *([f"a stack of the last {spec.frame_stack} frames"] if (spec.frame_stack or 1) > 1 else []),
        *(["the task's index"] if spec.observe_task else []),
    ]


def advice(wrappers: list[str], has_statistics: bool) -> str:
    statistics = ", with the statistics of training" if has_statistics else ""
    return f"The policy lacks its wrappers. The caller must apply: {'; '.join(wrappers)}{statistics}."
