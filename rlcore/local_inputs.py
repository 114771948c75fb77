"""With no server, a spec's `dataset` and `start_from` are paths. They are checked before any training."""

from pathlib import Path
from typing import Any

from rlcore.envs import catalog
from rlcore.envs.layouts import Layout
from rlcore.errors import SpecError, refusal
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec import starting
from rlcore.spec.inputs import with_stand_in
from rlcore.spec.resolve import resolve
from rlcore.spec.trust import lowered


def with_inputs(experiment: dict[str, Any]) -> dict[str, Any]:
    """The experiment as typed, with what its files decide."""
    if isinstance(name := lowered(experiment).get("dataset"), str):
        # Only now, so that other runs do not carry HDF5.
        from rlcore.datasets.minari_files import DatasetFile

        with DatasetFile(Path(name.strip()).expanduser()) as file:
            layout = Layout.of(file)
        spec = resolve(experiment := with_stand_in(experiment, layout))
        if reason := layout.misfit(Layout.of(catalog.inspect(spec)), "It", spec.env):
            raise refusal("dataset", reason)
    if isinstance(name := lowered(experiment).get("start_from"), str):
        source = SnapshotFile(Path(name.strip()).expanduser()).manifest.plan.spec.model_dump(mode="json")
        experiment = starting.with_its_shape(experiment, source)
        if problems := list(starting.problems(resolve(experiment).model_dump(mode="json"), source)):
            raise SpecError(*problems)
    return experiment
