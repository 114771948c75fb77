"""What an algorithm must do for its runs to resume exactly, tried on a short run."""

import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlcore.algorithms import registry
from rlcore.core.errors import RLCoreError
from rlcore.core.fields import validate
from rlcore.core.references import is_reference
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec.experiment import ExperimentSpec
from rlcore.spec.plan import Plan
from rlcore.training.check.fingerprints import Fingerprint, differing, fingerprint
from rlcore.training.check.results import CheckFailed, CheckResult, CheckWarning, run_checks
from rlcore.training.evaluation import evaluate
from rlcore.training.loop import Point, Training

FEWEST_STEPS = 300
MOST_STEPS = 100_000
# Of iterations that learn, before the snapshot. As many follow it.
UPDATES = 2
EPISODES = 2
OWN_GENERATOR = 'Draw from context.generator("NAME"), and list that in self.state.'


@dataclass
class _ShortRun:
    """A short run. The fields of its middle are from the first iteration to end at or after that step."""

    points: list[Point] = field(default_factory=list)
    weights: str = ""
    middle: int = 0
    attributes: Fingerprint = field(default_factory=dict)
    approximate: list[str] = field(default_factory=list)

    def learned(self, after: int = 0) -> tuple[str, list[str]]:
        trained = [point for point in self.points if point.name.startswith(("episode/", "train/"))]
        return self.weights, [repr(point) for point in trained if point.step > after]


def check_algorithm(spec: ExperimentSpec) -> Iterator[CheckResult]:
    with tempfile.TemporaryDirectory() as folder:
        checks = _AlgorithmChecks(spec, Path(folder))
        yield from run_checks(
            [
                *(checks.trains, checks.repeats, checks.resumes),
                *(checks.evaluates_cleanly, checks.policy_loads, checks.follows_the_seed, checks.describes),
            ]
        )


class _AlgorithmChecks:
    def __init__(self, spec: ExperimentSpec, folder: Path) -> None:
        self._spec, self._folder = spec, folder
        self._repeatable = True

    def trains(self) -> None:
        """The algorithm trains, logs finite metrics, and can be saved."""
        self._steps, updates = MOST_STEPS, 0
        with Training(self._plan()) as training:
            for iteration, report in enumerate(training.run(), 1):
                if iteration > report.step:
                    raise RLCoreError("iterate() must take steps through the sampler, or a run never ends.")
                updates += any(point.name.startswith("train/") for point in report.points)
                if report.step >= FEWEST_STEPS and updates >= UPDATES:
                    break
        # One that logs nothing gives no sign of when it learns.
        self._middle = training.step if updates else MOST_STEPS // 4
        self._steps = 2 * self._middle
        self._reference = self._train(self._plan(), "reference")
        if non_finite := [point for point in self._reference.points if not math.isfinite(point.value)]:
            raise CheckFailed(
                f"{non_finite[0].name} is {non_finite[0].value} at step {non_finite[0].step:,}."
            )

    def repeats(self) -> None:
        """The same seed gives the same run."""
        again = self._train(self._plan(), "again")
        if again.learned() != self._reference.learned():
            self._repeatable = False
            named = differing(self._reference.attributes, again.attributes)
            raise CheckFailed(
                f"Two runs differ{f' in {named}' if named else ''}. Look for a generator with no seed, "
                f"the clock, or state kept on a class or a module. {OWN_GENERATOR}"
            )

    def resumes(self) -> None:
        """A resumed run ends as an uninterrupted one does."""
        self._need_repeats()
        resumed = self._train(self._plan(), "resumed", SnapshotFile(self._folder / "reference-middle.zip"))
        if of_extensions := [reason for reason in resumed.approximate if "of the extension" in reason]:
            raise CheckFailed(
                f"{of_extensions[0]} Keep numbers, arrays and containers, or give it a state_dict."
            )
        named = differing(self._reference.attributes, resumed.attributes)
        if resumed.learned() != self._reference.learned(self._reference.middle):
            cause = (
                f"Restoring its state does not bring back {named}." if named else "Some state is not saved."
            )
            hint = "List all that changes in self.state = rlcore.TrainingState(...)."
            if not is_reference(self._spec.algorithm):
                hint = "Keep all that changes in an encoder's buffers, or in an extension's attributes."
            raise CheckFailed(f"{cause} {hint}")
        if named:
            raise CheckWarning(
                f"It did here, but restoring its state does not bring back {named}. Make sure that is unused."
            )

    def evaluates_cleanly(self) -> None:
        """Evaluating and saving leave training alone."""
        self._need_repeats()
        every = max(self._steps // 4, 1)
        busy = self._plan(evaluation={"every": every, "episodes": EPISODES}, snapshots={"every": every})
        self._busy = self._train(busy, "busy")
        if self._busy.learned() != self._reference.learned():
            named = differing(self._reference.attributes, self._busy.attributes)
            raise CheckFailed(f"policy() or saving changes {named or 'the algorithm'}. They must only read.")

    def policy_loads(self) -> None:
        """A snapshot's policy scores as the run did at that step."""
        self._need_repeats()
        returns = evaluate(self._folder / "busy-end.zip", trust_code=True)
        logged = next(point.value for point in reversed(self._busy.points) if point.name == "eval/return")
        if (mean := sum(returns) / len(returns)) != logged:
            raise CheckFailed(
                f"It scores {mean:.6g}, not {logged:.6g}. policy() must need nothing outside `networks`."
            )

    def follows_the_seed(self) -> None:
        """Another seed gives another run."""
        if self._train(self._plan(seeds=[1]), "other").weights == self._reference.weights:
            raise CheckFailed(
                "The weights are the same. Look for a fixed seed, or for weights outside `networks`."
            )

    def describes(self) -> None:
        """Each hyperparameter has a description for the form."""
        fields = registry.find_algorithm(self._spec.algorithm).Config.model_fields
        if undescribed := [name for name, info in fields.items() if not info.description]:
            raise CheckWarning(
                f"There is none for {', '.join(undescribed)}. Declare them with rlcore.hyperparameter."
            )

    def _need_repeats(self) -> None:
        if not self._repeatable:
            raise CheckWarning("It cannot be tried until the same seed gives the same run.")

    def _plan(self, **changes: Any) -> Plan:
        evaluation = self._spec.evaluation.model_dump() | changes.pop("evaluation", {"episodes": 0})
        quiet = {
            "seeds": [0],
            "snapshots": {"every": 0, "minutes": 0},
            "videos": {},
            "evaluation": evaluation,
        }
        mode = {"execution": "eager"} if self._spec.execution == "auto" else {}
        spec = validate(
            ExperimentSpec, self._spec.model_dump() | quiet | mode | {"steps": self._steps} | changes
        )
        return Plan(spec=spec, horizon=spec.steps)

    def _train(self, plan: Plan, name: str, start: SnapshotFile | None = None) -> _ShortRun:
        run = _ShortRun()
        with Training(plan, start) as training:
            run.approximate = training.approximate
            if start:
                run.middle, run.attributes = training.step, fingerprint(training.agent.algorithm)
            for report in training.run():
                run.points += report.points
                if not run.middle and report.step >= self._middle:
                    run.middle, run.attributes = report.step, fingerprint(training.agent.algorithm)
                    training.save(self._folder / f"{name}-middle.zip")
                elif report.snapshot_due:
                    training.save(self._folder / "passing.zip")
            run.weights = training.save(self._folder / f"{name}-end.zip").weights_sha256
        return run
