"""Makes external runs of other libraries' logs. A log that is met again updates its run."""

from collections.abc import Sequence
from typing import Literal

from django.db import transaction
from pydantic import BaseModel, Field

from rlcore.core.errors import SpecError, spec_error, suggestion
from rlcore.core.fields import Count, validate
from rlcore.logs.files import LogFile
from rlcore.logs.parsed import Curve
from rlcore.logs.returns import THEIR_NAMES
from rlcore.logs.trees import LogTree, Training
from rlcore.spec.experiment import Label
from webapp.accounts import idempotency
from webapp.accounts.models import User
from webapp.audit import audit_log
from webapp.exchange import log_identity
from webapp.exchange.log_experiments import ExperimentSorter
from webapp.metrics import series
from webapp.metrics.points import Points
from webapp.people.members import get_or_create_project
from webapp.projects import access
from webapp.projects.models import Project
from webapp.runs import corrections, external, lifecycle, returns
from webapp.runs.models import Run

POINTS_PER_WRITE = 2**19
IN_TRASH = "It is in the trash. Restore it, or delete it for good to import it anew."


class ImportOptions(returns.ReturnChoice):
    """What log files may not say about their runs. It also corrects runs that were imported before."""

    project: Label = "default"
    experiment: Label | None = Field(
        None,
        description="Experiment name. Default: by hyperparameters, or by a path without its seed.",
    )
    algorithm: Label | None = Field(None, description="Algorithm. Default: the one that the logs name.")
    env: Label | None = Field(None, description="Environment id. Default: the one that the logs name.")
    dry_run: bool = Field(False, description="Only say what would be done.")


class FolderImportOptions(ImportOptions):
    dry_run: Literal[False] = Field(False, description="Only `/imports/archive` has a dry run.")
    folder: str = Field("imported", max_length=2000, description="Folder path, which names the run.")
    seed: Count | None = Field(
        None, ge=0, description="Seed. Default: the one that the logs or the path name."
    )


class ImportedRun(BaseModel):
    path: str = Field(description="Folder of its logs.")
    id: str | None = Field(description="Id of the run. Null for a new one in a dry run.")
    outcome: Literal["created", "extended", "unchanged"]
    points: int = Field(description="Number of points added.")
    corrected: list[str] = Field(description="What was corrected in a run that was imported before.")
    experiment: str = Field(description="Name of its experiment.")
    experiment_number: int = Field(description="Equal for the runs of one experiment in this reply.")
    algorithm: str | None
    env: str | None
    seed: int | None
    step: int
    hyperparameters: int = Field(description="Number of hyperparameters found.")
    returns: dict[str, str] = Field(description="For each of our names of a return or a success, its metric.")
    metrics: list[str] = Field(description="Names to pick a return from, if it has none.")
    files: list[str]
    notes: list[str]


class PassedOverFile(BaseModel):
    path: str
    reason: str
    is_fault: bool = Field(description="Whether it is named like a log, and could not be read.")


class ImportReport(BaseModel):
    runs: list[ImportedRun]
    passed_over: list[PassedOverFile]


def import_logs(owner: User, options: ImportOptions, files: Sequence[LogFile]) -> ImportReport:
    access.check_may_add_to(owner, options.project)
    options = options.model_copy(update={"project": access.present_name(options.project)})
    tree, importer = LogTree(files), _Importer(owner, options)
    importer.prepare(list(tree.samples()))
    passed_over = [PassedOverFile(**file._asdict()) for file in tree.passed_over]
    return ImportReport(runs=list(map(importer.take, tree)), passed_over=passed_over)


class _Importer:
    def __init__(self, owner: User, options: ImportOptions) -> None:
        self._owner, self._options = owner, options
        self._seed = options.seed if isinstance(options, FolderImportOptions) else None
        self._sorter = ExperimentSorter(owner, options.project, isinstance(options, FolderImportOptions))
        self._picks: returns.Picks = {}
        self._numbers: dict[object, int] = {}
        self._previewed: dict[str, ImportedRun] = {}

    def prepare(self, samples: list[Training]) -> None:
        options, project = self._options, Project.objects.filter(name=self._options.project).first()
        self._picks = returns.picks_of({project.id})[project.id] if project else {}
        if samples and (name := options.return_metric):
            if name not in (logged := {name for sample in samples for name in sample.log.curves}):
                raise spec_error("return_metric", f"No log has that metric. {suggestion(name, logged)}")
            others = {other: kind for other, kind in self._picks.items() if other != name}
            self._picks = others if options.return_kind == "none" else {name: options.return_kind} | others
            if not options.dry_run:
                returns.remember(get_or_create_project(self._owner, options.project).id, options)
        log_identity.register_older_imports(options.project)
        for sample in samples:
            for run in self._matches(sample)[:1]:
                self._sorter.expect(sample, self._described(sample), run.experiment)

    def _source(self, training: Training) -> str:
        return idempotency.digest([self._owner.pk, self._options.project, str(training.folder)])

    def _matches(self, training: Training) -> list[Run]:
        matches = log_identity.matching_runs(self._options.project, training, self._source(training))
        return sorted(matches, key=lambda run: bool(run.deleted))

    def _described(self, training: Training) -> external.ExternalRun:
        options, labels = self._options, training.labels
        seed = labels.seed if self._seed is None else self._seed
        is_a_seed = labels.params or (seed is not None and labels.family)
        given = {
            "name": (training.folder.name if is_a_seed and not options.experiment else str(training.folder))[
                -200:
            ],
            "project": options.project,
            "experiment": options.experiment,
            "algorithm": options.algorithm or labels.algorithm,
            "env": options.env or labels.env,
            "seed": seed,
        }
        try:
            return validate(external.ExternalRun, given | {"params": labels.params})
        except SpecError as error:
            training.log.notes.append(f"Its hyperparameters were left out. {error}")
            return validate(external.ExternalRun, given)

    def take(self, training: Training) -> ImportedRun:
        given = self._described(training)
        if self._options.dry_run:
            return self._take(training, given)
        with transaction.atomic():
            # Two imports of one log must find each other's run.
            Project.objects.select_for_update().get(pk=get_or_create_project(self._owner, given.project).pk)
            return self._take(training, given)

    def _take(self, training: Training, given: external.ExternalRun) -> ImportedRun:
        reply = self._reply(training, given)
        if matches := self._matches(training):
            self._update(matches[0], training, given, reply)
            reply.notes += [
                f"The run {other.id} holds the same training. Delete it, or it counts twice."
                for other in matches[1:]
                if not other.deleted
            ]
        elif twin := next(
            filter(None, map(self._previewed.get, log_identity.marks_of_copies(training.log))), None
        ):
            reply.outcome, reply.points = "unchanged", 0
            reply.experiment, reply.experiment_number = twin.experiment, twin.experiment_number
            reply.notes.append(f"It is the same log as {twin.path}, and the same run.")
        else:
            self._create(training, given, reply)
        return reply

    def _reply(self, training: Training, given: external.ExternalRun) -> ImportedRun:
        log = training.log
        sources = {ours: returns.source_among(ours, set(log.curves), self._picks) for ours in THEIR_NAMES}
        found = {ours: ", ".join(filter(None, source)) for ours, source in sources.items() if source}
        return ImportedRun(
            path=str(training.folder),
            id=None,
            outcome="created",
            points=sum(curve.size for curve in log.curves.values()),
            corrected=[],
            experiment="",
            experiment_number=0,
            **given.model_dump(include={"algorithm", "env", "seed"}),
            step=log.last_step,
            hyperparameters=len(given.params),
            returns=found,
            metrics=[] if found else sorted(log.curves),
            files=log.files,
            notes=list(log.notes),
        )

    def _place(self, reply: ImportedRun, name: str, identity: object) -> None:
        reply.experiment = name
        reply.experiment_number = self._numbers.setdefault(identity, len(self._numbers))

    def _create(self, training: Training, given: external.ExternalRun, reply: ImportedRun) -> None:
        log, destination = (
            training.log,
            None if given.experiment else self._sorter.destination(training, given),
        )
        if self._options.dry_run:
            self._previewed |= dict.fromkeys(log_identity.marks_of_copies(log), reply)
            name = destination.name if destination else str(given.experiment)
            return self._place(reply, name, (destination.experiment or destination) if destination else name)
        external.lock_owner(self._owner)
        if destination:
            given = given.model_copy(update={"experiment": self._sorter.experiment(destination, given).id})
        message = f"Imported by {self._owner} from {', '.join(log.files[:10])}"
        message += f" and {len(log.files) - 10:,} more files." if len(log.files) > 10 else "."
        run = external.begin(self._owner, given, message, self._source(training), resumed_at=log.resumed_at)
        run.began, run.step_unit = log.began or run.began, log.step_unit
        run.save(update_fields=["step_unit"])
        _store(run, training, log.curves, log.notes)
        ending = external.RunFinish(error="Its logs do not say how it ended, so it counts as succeeded.")
        external.finish(run.id, ending, self._owner)
        # It ended long ago, so nobody waits to hear of it.
        run.events.update(needs_notification=False)
        reply.id = run.id
        return self._place(reply, run.experiment.name, run.experiment)

    def _update(self, run: Run, training: Training, given: external.ExternalRun, reply: ImportedRun) -> None:
        options, reply.id, reply.points = self._options, run.id, 0
        if run.deleted:
            reply.notes = [IN_TRASH]
        else:
            run = run if options.dry_run else lifecycle.locked(run.id)
            update = log_identity.update_of(run, training.log)
            reply.points = sum(curve.size for curve in update.additions.values())
            reply.notes += filter(None, [update.note])
            # What was typed replaces a label. What the logs say only fills a blank.
            correction = corrections.Correction(
                algorithm=options.algorithm or run.spec.get("algorithm") or given.algorithm,
                env=options.env or run.spec.get("env") or given.env,
                seed=next((seed for seed in (self._seed, run.seed, given.seed) if seed is not None), None),
                experiment=options.experiment,
            )
            if options.dry_run:
                reply.algorithm, reply.env, reply.seed = correction.algorithm, correction.env, correction.seed
                name = options.experiment or run.experiment.name
                reply.corrected = corrections.foreseen(run, correction)
                reply.outcome = "extended" if reply.points else "unchanged"
                return self._place(reply, name, options.experiment or run.experiment)
            self._apply(run, training, given, update)
            reply.corrected = corrections.correct(self._owner, run.id, correction)
            run.refresh_from_db()
        reply.algorithm, reply.env, reply.seed = run.spec.get("algorithm"), run.spec.get("env"), run.seed
        reply.outcome = "extended" if reply.points else "unchanged"
        return self._place(reply, run.experiment.name, run.experiment)

    def _apply(
        self, run: Run, training: Training, given: external.ExternalRun, update: log_identity.Update
    ) -> None:
        log, notes = training.log, []
        if update.lengths:
            series.cut(run.id, series.counts(run.id) | update.lengths)
            run.step = log.last_step
            run.plan |= {"resumed_at": log.resumed_at}
            run.save(update_fields=["plan"])
        if update.additions:
            told = set(run.events.values_list("message", flat=True))
            added = sum(curve.size for curve in update.additions.values())
            notes = [f"{added:,} more points imported by {self._owner}.", update.note]
            notes += [note for note in log.notes if note not in told]
            audit_log.add_subject(run.project, run)
        _store(run, training, update.additions, notes)
        if given.params and not run.spec.get("params"):
            corrections.relabel(run, {"params": given.params})


def _store(run: Run, training: Training, curves: dict[str, Curve], notes: list[str]) -> None:
    """In pieces, as each is copied and compressed."""
    piece: dict[str, Points] = {}
    for name, curve in curves.items():
        for start in range(0, curve.size, POINTS_PER_WRITE):
            piece[name] = Points.of(*curve.at(slice(start, start + POINTS_PER_WRITE))[:3])
            if sum(map(len, piece.values())) >= POINTS_PER_WRITE:
                external.store(run, piece)
                piece = {}
    if piece:
        external.store(run, piece)
    log_identity.register(run, log_identity.fingerprints(training.log))
    for note in filter(None, notes):
        lifecycle.event(run, note).save()
