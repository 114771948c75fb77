"""The files that a run reads besides its own snapshots, and what they decide of its spec."""

from pathlib import Path
from typing import Any, NamedTuple, Self

from rlcore.envs.recorded import DATASET_ONLY_ENV
from rlcore.envs.space_json import EnvSpaces
from rlcore.spec.experiment import ExperimentSpec
from rlcore.spec.own_code import lowercase_keys


class Inputs(NamedTuple):
    dataset: list[Path]
    """Minari's folders or zip files, which are read in turn."""
    start: Path | None

    @classmethod
    def named_in(cls, spec: ExperimentSpec) -> Self:
        dataset, start = (name and Path(name).expanduser() for name in (spec.dataset, spec.start_from))
        return cls([dataset] if dataset else [], start or None)


def with_dataset_spaces(experiment: dict[str, Any], dataset: EnvSpaces) -> dict[str, Any]:
    """The dataset-only environment gets the dataset's spaces."""
    given = lowercase_keys(experiment)
    if str(given.get("env")).strip().lower() not in (
        DATASET_ONLY_ENV.lower(),
        DATASET_ONLY_ENV.lower().removesuffix("-v0"),
    ):
        return experiment
    return replaced(experiment, env_args=dataset._asdict())


def replaced(experiment: dict[str, Any], **values: Any) -> dict[str, Any]:
    """Whatever letter case its keys were typed in."""
    return {
        key: value for key, value in experiment.items() if str(key).strip().lower() not in values
    } | values
