"""Decides whether runs can be repeated, and records what they trained and what a repeat cannot promise."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rlcore.spec import own_code, reproduction
from rlcore.spec.plan import Plan
from rlcore.spec.reproduction import RecordedRun, RecordedSnapshot, Reproduction
from rlcore.training import pins
from rlcore.training.provenance import OWN_CODE
from webapp.core.errors import Conflict
from webapp.jobs.models import State
from webapp.runs.models import Experiment, Kind, Run


def refusal(experiment: Experiment, runs: Sequence[Run]) -> str | None:
    """Why none of these runs can be repeated, if that is so."""
    if experiment.kind == Kind.EXTERNAL:
        return "It trained elsewhere and only reported here, so rldeck has neither its code nor its packages."
    if experiment.kind == Kind.SCRIPT:
        return (
            "It is a script, which trains in its own way, so rldeck train cannot repeat it. "
            "Its run's page has its command and its code, and clones it."
        )
    if not any(run.runtime for run in runs):
        return "It has not begun to train, so its device and its packages are not yet known."
    if len({run.spec.get("code") for run in runs if run.runtime}) > 1:
        return "Its seeds did not all train with the same code. Reproduce each run by its own id."
    return None


def of_runs(subject_id: str, experiment: Experiment, runs: Sequence[Run]) -> Reproduction:
    if reason := refusal(experiment, runs):
        raise Conflict(f"This cannot be reproduced. {reason}")
    recorded = {run.id: _recorded(run) for run in runs if run.runtime}
    first = next(iter(recorded.values()))
    seeds_by_note = defaultdict(list)
    for run in runs:
        for note in _notes(run, recorded.get(run.id), first):
            seeds_by_note[note].append(str(run.seed))
    notes = [
        note if len(seeds) == len(runs) else f"Seed{'s' * (len(seeds) > 1)} {', '.join(seeds)}: {note}"
        for note, seeds in seeds_by_note.items()
    ]
    return Reproduction(id=subject_id, notes=notes, runs=list(recorded.values()))


def _recorded(run: Run) -> RecordedRun:
    # The run's own is that of its latest attempt.
    runtime = run.snapshots.values_list("runtime", flat=True).first() or run.runtime
    spec = run.spec
    # Training starts in the code's folder, as on a worker.
    folder = "../" if spec.get("code") else ""
    spec |= {
        "execution": runtime.get("execution", spec["execution"]),
        "resources": spec["resources"] | {"device": runtime.get("device", spec["resources"]["device"])},
        "dataset": folder + reproduction.DATASET if spec.get("dataset") else None,
        # A fork has its parent's networks.
        "start_from": folder + reproduction.START_FROM if starts_warm(run) else None,
    }
    return RecordedRun(
        id=run.id,
        plan=Plan.model_validate(run.plan | {"spec": spec}),
        is_fork=bool(run.origin_id),
        runtime=runtime,
        approximate=run.approximate,
        snapshots=[RecordedSnapshot(**row) for row in run.snapshots.values(*RecordedSnapshot.model_fields)],
    )


def starts_warm(run: Run) -> bool:
    return bool(run.spec.get("start_from")) and not run.origin_id


def _notes(run: Run, recorded: RecordedRun | None, first: RecordedRun) -> Iterator[str]:
    if not recorded:
        yield "The run has not begun to train, so it is left out."
        return
    yield from _history_notes(run)
    yield from _software_notes(run, recorded.runtime)
    plan, shown = recorded.plan.spec, first.plan.spec
    if unlike := [key for key, value in plan if key != "seeds" and value != getattr(shown, key)]:
        yield (
            f"The run differs from {reproduction.SPEC} in {', '.join(unlike)}. "
            f"It is repeated as it was, from {reproduction.RECORD}."
        )
    if pins.pins(recorded.runtime) != pins.pins(first.runtime):
        yield (
            f"The run had other packages than {reproduction.REQUIREMENTS}, which has seed {first.seed}'s. "
            "Reproduce it by its own id to get them."
        )


def _history_notes(run: Run) -> Iterator[str]:
    if run.origin:
        yield (
            f"The run is a fork. The repeat begins with the same snapshot, at step {run.origin.step:,}, and "
            "does not train the steps before it."
        )
    if run.spec["steps"] != (launched := run.experiment.spec["steps"]):
        yield (
            f"The run was extended from {launched:,} {run.step_unit}. The repeat keeps its schedules, but "
            "does not evaluate at the end of an earlier budget."
            + " So it may stop early at another step."
            * bool(run.spec.get("stopping"))
        )
    if run.state != State.SUCCEEDED:
        state = "has failed" if run.state == State.FAILED else f"is {run.state}"
        yield f"The run {state} at step {run.step:,}. The repeat goes on to the end of the budget."
    if run.approximate:
        yield f"The run is approximate, so a repeat may part from it there. {' '.join(run.approximate)}"
    if not run.snapshots.exists():
        yield "The run has no snapshot, so there are no weights to compare a repeat with."


def _software_notes(run: Run, runtime: dict[str, str]) -> Iterator[str]:
    # Only now, as it loads torch.
    from rlcore.training.runtime import REVISION

    spec, pinned = run.spec, pins.pins(runtime)
    if (revision := runtime.get("rlcore revision", "unknown")) != REVISION:
        yield (
            f"The run was trained by revision {revision} of rlcore, and this rldeck has {REVISION}, so the "
            "weights may differ. Earlier revisions recorded fewer of a run's packages."
        )
    if not spec.get("code") and OWN_CODE in runtime:
        yield (
            "The run imported modules from its worker's disk that were never sent, so they are not here. "
            "Copy them into the folder."
        )
    elif not spec.get("code") and own_code.field_with_code(spec) and revision != REVISION:
        yield "The run imported modules that were never sent, so they are not here. Install them yourself."
    if local := [pin.name for pin in pinned if not pin.requirement]:
        yield (
            f"The run had {', '.join(local)} from local files, which pip cannot fetch. "
            "Install that yourself, unless the code's own requirements do."
        )
    if pins.CUT_SHORT in runtime.get(pins.INSTALLED, ""):
        yield "Of the many packages installed for the code, only those that it imports are surely pinned."
    plugins = os.environ.get("RLDECK_PLUGINS", "").strip()
    if plugins and (OWN_CODE in runtime or {pin.name for pin in pinned} - pins.CORE):
        yield f"This server has the plugins {plugins}. If the run uses one, name it in RLDECK_PLUGINS."
    if own_code.names_files(spec):
        yield "Its env_args seem to name a file. That is here only if it was sent with the code."
