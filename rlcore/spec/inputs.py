"""The files that a run reads besides its own snapshots, and what they decide of its spec."""

from pathlib import Path
from typing import Any, NamedTuple, Self

from rlcore.envs.layouts import Layout
from rlcore.envs.recorded import RECORDED
from rlcore.spec.experiment import ExperimentSpec
from rlcore.spec.trust import lowered


class Inputs(NamedTuple):
    dataset: list[Path]
    """Minari's folders or zip files, which are read in turn."""
    start: Path | None

    @classmethod
    def named_in(cls, spec: ExperimentSpec) -> Self:
        dataset, start = (name and Path(name).expanduser() for name in (spec.dataset, spec.start_from))
        return cls([dataset] if dataset else [], start or None)


def with_stand_in(experiment: dict[str, Any], dataset: Layout) -> dict[str, Any]:
    """The stand-in environment gets the dataset's spaces."""
    given = lowered(experiment)
    if str(given.get("env")).strip().lower() not in (RECORDED.lower(), RECORDED.lower().removesuffix("-v0")):
        return experiment
    return replaced(experiment, env_args=dataset._asdict())


def replaced(experiment: dict[str, Any], **values: Any) -> dict[str, Any]:
    """Whatever letter case its keys were typed in."""
    return {key: own for key, own in experiment.items() if str(key).strip().lower() not in values} | values
