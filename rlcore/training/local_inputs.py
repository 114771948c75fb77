"""With no server, a spec's `dataset` and `start_from` are paths. They are checked before any training."""

from pathlib import Path
from typing import Any

from rlcore.core.errors import SpecError, spec_error
from rlcore.envs import catalog
from rlcore.envs.space_json import EnvSpaces
from rlcore.planning import start_from
from rlcore.planning.inputs import with_dataset_spaces
from rlcore.planning.resolve import resolve
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec.own_code import lowercase_keys


def with_inputs(experiment: dict[str, Any]) -> dict[str, Any]:
    """The experiment as typed, with what its files decide."""
    if isinstance(name := lowercase_keys(experiment).get("dataset"), str):
        # Only now, so that other runs do not carry HDF5.
        from rlcore.data.datasets.minari_files import DatasetFile

        with DatasetFile(Path(name.strip()).expanduser()) as file:
            layout = EnvSpaces.of(file)
        spec = resolve(experiment := with_dataset_spaces(experiment, layout))
        if reason := layout.mismatch(EnvSpaces.of(catalog.inspect(spec)), "It", spec.env):
            raise spec_error("dataset", reason)
    if isinstance(name := lowercase_keys(experiment).get("start_from"), str):
        source = SnapshotFile(Path(name.strip()).expanduser()).manifest.plan.spec.model_dump(mode="json")
        experiment = start_from.with_architecture_of(experiment, source)
        if problems := list(start_from.problems(resolve(experiment).model_dump(mode="json"), source)):
            raise SpecError(*problems)
    return experiment
