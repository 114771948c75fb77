"""`rldeck train` on the spec file of a folder that `rldeck reproduce` wrote."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from rlcore.core.errors import RLCoreError, spec_error
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec import reproduction
from rlcore.spec.own_code import lowercase_keys
from rlcore.spec.reproduction import RecordedRun
from rlcore.training import folder_spec, pins, runtime
from rlcore.training.code_archive import code_archive
from rlcore.training.folder import RunFolder
from rlcore.training.loop import Report
from rlcore.training.reproduction import ReproductionFolder, differences, likely_causes, seed_gpu

log = logging.getLogger(__name__)


def is_repeat(experiment: dict[str, Any]) -> bool:
    return reproduction.KEY in lowercase_keys(experiment)


@contextmanager
def claim_repeats(
    out: Path, experiment: dict[str, Any], seed: int | None, spec_file: Path
) -> Iterator[list[RunFolder]]:
    """As `folder.claim`, but the runs have the plans that were recorded."""
    if not isinstance(name := lowercase_keys(experiment)[reproduction.KEY], str):
        raise spec_error(
            reproduction.KEY, f"Must be the path of a {reproduction.RECORD}, from the spec file."
        )
    folder, out = ReproductionFolder(spec_file.parent / name), out.absolute()
    # The stored spec is the same for each task of a job array.
    listed = folder.runs(experiment)
    runs = listed if seed is None else folder.runs(experiment, [seed])
    with folder.entered(trust_code=True):
        first = listed[0].plan
        # A training folder's spec has the budget that it began with.
        steps, seeds = min(first.horizon, first.spec.steps), folder.record.spec.seeds
        spec = first.spec.model_copy(update={"steps": steps, "seeds": seeds})
        for note in folder.record.notes:
            log.warning("%s", note)
        # First, as a missing package would end the next step with less said.
        for difference in pins.differences(runs[0].runtime):
            log.warning("%s The weights may differ.", difference)
        code = code_archive(spec)
        folder_spec.settle(out, spec.model_dump(mode="json"), spec)
        yield [_Repeat(out, run, folder.origin(run), code) for run in runs]


class _Repeat(RunFolder):
    """A fork begins with its origin, and its metrics.csv with its own first step."""

    def __init__(self, out: Path, run: RecordedRun, origin: Path | None, code: bytes) -> None:
        super().__init__(out, run.plan, code)
        self._run, self._origin = run, SnapshotFile(origin) if origin else None

    def _train(self, snapshot: SnapshotFile | None, stopping: Callable[[], bool]) -> Iterator[Report]:
        seed_gpu(self.plan)
        reports = super()._train(snapshot or self._origin, stopping)
        # By its first report the environments have been reset.
        yield next(reports)
        self._warn_of_machine()
        yield from reports
        self._compare_weights()

    def _cut_metrics(self, covered: int) -> None:
        super()._cut_metrics(
            covered - sum(self._origin.manifest.points.values()) if self._origin else covered
        )

    def _newest_intact(self) -> SnapshotFile | None:
        snapshot, plan = super()._newest_intact(), self.plan
        if snapshot and (snapshot.manifest.plan.horizon, snapshot.manifest.plan.spans) != (
            plan.horizon,
            plan.spans,
        ):
            raise RLCoreError(f"{self.path} holds a run with other schedules. Give another folder.")
        return snapshot

    def _warn_of_machine(self) -> None:
        spec = self.plan.spec
        chosen = {"device": spec.resources.device, "execution": spec.execution}
        now = self._run.runtime | runtime.machine() | runtime.code_and_packages(spec)
        now |= {key: value for key, value in chosen.items() if value != "auto"}
        now["threads"] = str(torch.get_num_threads())
        if now["device"] == "cuda" and torch.cuda.is_available():
            now["gpu"] = torch.cuda.get_device_name()
        for difference in differences(self._run, now):
            log.warning("Seed %d: %s The weights may differ.", self.plan.seed, difference)

    def _compare_weights(self) -> None:
        """At the latest step where both have a snapshot."""
        paths = self.snapshots()
        if not (shared := [snapshot for snapshot in self._run.snapshots if snapshot.step in paths]):
            return
        step, manifest = shared[-1].step, SnapshotFile(paths[shared[-1].step]).manifest
        if manifest.weights_sha256 == shared[-1].weights_sha256:
            log.info("Seed %d has the run's weights at step %s.", self.plan.seed, f"{step:,}")
        else:
            causes = " ".join(likely_causes(self._run, step, manifest.runtime, manifest.approximate))
            log.warning("Seed %d differs from the run at step %s. %s", self.plan.seed, f"{step:,}", causes)
