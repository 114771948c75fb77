"""Repeats stored runs from the folder that `rldeck reproduce` wrote, and compares their weights."""

import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch

from rlcore.core import references
from rlcore.core.errors import Problem, RLCoreError, SpecError, spec_error
from rlcore.core.fields import normalize_keys, validate
from rlcore.core.plugins import load_plugins
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec import reproduction
from rlcore.spec.experiment import ExperimentSpec
from rlcore.spec.plan import Plan
from rlcore.spec.reproduction import Comparison, RecordedRun, RecordedSnapshot, Reproduction
from rlcore.training import pins, runtime
from rlcore.training.loop import Training
from rlcore.training.provenance import OWN_CODE

# They say where a run computes, what it keeps and how it is filed, but not which experiment it is.
_MAY_CHANGE = ("resources", "execution", "snapshots", "videos", "name", "project", "tags", "priority")
_IN_WORDS = {
    "device": "The device",
    "gpu": "The GPU",
    "instructions": "The CPU's instruction set",
    "matrix kernels": "The CPU's family, which picks the matrix kernels,",
    "threads": "The number of threads",
    "execution": "The execution mode",
    "rlcore revision": "The revision of rlcore",
    OWN_CODE: "The hash of the code",
}
_UNEXPLAINED = (
    "Nothing that the run recorded differs here. Look for a random generator with no seed, the clock, or a "
    "file outside the folder. rldeck check finds the first two."
)


class ReproductionFolder:
    def __init__(self, record_file: Path) -> None:
        self.record, self._path = Reproduction.read(record_file), record_file.absolute().parent

    @contextmanager
    def entered(self, trust_code: bool) -> Iterator[None]:
        """Within it, the working folder is the one that the runs' paths and modules are relative to."""
        # Before the change of folder, as plugins may be in the present one.
        load_plugins()
        folder = self._path / reproduction.CODE if self.record.spec.code else self._path
        if not folder.is_dir():
            raise RLCoreError(f"The code is missing from {folder}. Fetch the folder again.")
        with chdir(folder), references.trusted() if trust_code else nullcontext():
            yield

    def runs(self, experiment: dict[str, Any], seeds: Sequence[int] = ()) -> list[RecordedRun]:
        """Of these seeds, or else of the spec file's. Refuses an edit that makes another experiment of them.

        Their plans are never resolved again, since presets and defaults may have changed.
        """
        given = {key: value for key, value in normalize_keys(experiment).items() if key != reproduction.KEY}
        spec, written = validate(ExperimentSpec, given), self.record.spec
        edits = {key: value for key, value in spec if key != "seeds" and value != getattr(written, key)}
        hint = f"To train a variation, delete the line `{reproduction.KEY}` from the spec file."
        if refused := [key for key in edits if key not in _MAY_CHANGE]:
            raise SpecError(*(Problem(key, f"Is not what the run had. {hint}") for key in refused))
        if unknown := [seed for seed in seeds or spec.seeds if seed not in written.seeds]:
            raise spec_error("seeds", f"No run had the seed {unknown[0]}. {hint}")
        by_seed = {run.seed: run for run in self.record.runs}
        return [_edited(by_seed[seed], edits) for seed in seeds or spec.seeds]

    def origin(self, run: RecordedRun) -> Path | None:
        return self._path / reproduction.origin_name(run.seed) if run.is_fork else None

    def check(self, run: RecordedRun, on_step: Callable[[int, int], None] = lambda *_: None) -> Comparison:
        """Trains to the run's first snapshot. `on_step` gets the step, and the one that it is heading for."""
        if not run.snapshots:
            return Comparison(seed=run.seed, run=run.id, outcome="unchecked", detail="It has no snapshot.")
        seed_gpu(run.plan)
        origin = self.origin(run)
        with Training(run.plan, SnapshotFile(origin) if origin else None) as training:
            initial, reports = _weights(training), training.run()
            for snapshot in run.snapshots:
                while training.step < snapshot.step and next(reports, None):
                    on_step(training.step, snapshot.step)
                # Weights that are still the initial ones would show only that the seed is right.
                has_learned = not all(map(torch.equal, initial, _weights(training)))
                if has_learned or training.step != snapshot.step:
                    break
            with tempfile.TemporaryDirectory() as scratch:
                weights = training.save(Path(scratch, "snapshot.zip")).weights_sha256
        same = (training.step, weights) == (snapshot.step, snapshot.weights_sha256)
        return Comparison(
            seed=run.seed,
            run=run.id,
            outcome="same" if same else "different",
            step=snapshot.step,
            expected=snapshot.weights_sha256,
            found=weights,
            detail=_which_snapshot(run, snapshot, has_learned),
            causes=[] if same else likely_causes(run, snapshot.step, training.runtime, training.approximate),
        )


def seed_gpu(plan: Plan) -> None:
    """As a worker does. Training itself seeds only the CPU's generator."""
    torch.cuda.manual_seed_all(plan.seed)


def differences(run: RecordedRun, now: Mapping[str, str]) -> list[str]:
    """Of this machine, whose runtime is `now`, from the run's. `pins` compares the packages."""
    found = [
        f"{what} was {run.runtime[key]} in the run, and is {now.get(key, 'none')} here."
        for key, what in _IN_WORDS.items()
        if key in run.runtime and run.runtime[key] != now.get(key)
    ]
    if OWN_CODE in run.runtime and sys.flags.hash_randomization:
        found.append("PYTHONHASHSEED, which fixes the order of sets, is 0 on workers but not here.")
    return found


def likely_causes(run: RecordedRun, step: int, now: runtime.Runtime, approximate: list[str]) -> list[str]:
    """Of weights that differ at `step`. `approximate` has the repeat's own reasons."""
    earlier = [reason for reason in run.approximate if _step_of(reason) < step]
    causes = [
        *differences(run, now),
        *pins.differences(run.runtime),
        *(f"The run is approximate. {reason}" for reason in earlier),
        # A change of the runtime is among the differences already.
        *(
            f"The repeat is approximate. {reason}"
            for reason in approximate
            if reason not in earlier and " changed from " not in reason
        ),
    ]
    return causes or [_UNEXPLAINED]


def _step_of(reason: str) -> int:
    match = re.match(r"At step (\d[\d,]*),", reason)
    return int(match[1].replace(",", "")) if match else 0


def _edited(run: RecordedRun, edits: dict[str, Any]) -> RecordedRun:
    plan = run.plan.model_copy(update={"spec": run.plan.spec.model_copy(update=edits)})
    return run.model_copy(update={"plan": plan})


def _weights(training: Training) -> list[torch.Tensor]:
    state = training.agent.algorithm.networks.state_dict()
    return [value.clone() for value in state.values() if isinstance(value, torch.Tensor)]


def _which_snapshot(run: RecordedRun, used: RecordedSnapshot, has_learned: bool) -> str:
    if not has_learned:
        return "No weight had been updated by then, so this shows only that it begins alike."
    if used != run.snapshots[0]:
        return f"That is snapshot {used.number}, as no weight had been updated by an earlier one."
    return f"That is snapshot {used.number}, as the first was not kept." if used.number > 1 else ""
