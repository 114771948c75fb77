from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import models
from django.db.models.functions import Upper
from django.urls import reverse
from django.utils import timezone

from rlcore.core.references import is_reference
from rlcore.snapshots.manifest import ADD_STATISTICS, IMPORTED_FROM
from webapp.code.models import Code
from webapp.core import ids
from webapp.datasets.models import Dataset
from webapp.jobs.models import ACTIVE, Job, ShortJob, State
from webapp.projects.models import Project
from webapp.worker_interface.payloads import MAX_PATH_BYTES

COLOURS = 8
KEPT_IN_TRASH = timedelta(days=7)


class Kind(models.TextChoices):
    TRAIN = "train"
    SCRIPT = "script"
    EXTERNAL = "external"


class RequestedAction(models.TextChoices):
    """What a running run has been asked to do once it has saved a snapshot."""

    PAUSE = "pause"
    CANCEL = "cancel"
    REQUEUE = "requeue"


class ExperimentQuerySet(models.QuerySet["Experiment"]):
    def visible(self) -> "ExperimentQuerySet":
        """The experiments with a run that is not in the trash."""
        return self.filter(models.Exists(Run.objects.filter(experiment=models.OuterRef("pk"))))


class Experiment(models.Model):
    id = models.CharField(primary_key=True, max_length=ids.LENGTH, default=ids.new_id)
    project = models.ForeignKey(Project, models.PROTECT, related_name="experiments")
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="experiments")
    name = models.CharField(max_length=200)
    notes = models.TextField(blank=True)
    colour = models.PositiveSmallIntegerField(default=0)
    kind = models.CharField(max_length=16, choices=Kind, default=Kind.TRAIN)
    spec = models.JSONField()
    given = models.TextField(
        blank=True, db_default="", help_text="The spec as it was typed, as JSON. Empty where that is unknown."
    )
    needs = models.JSONField(help_text="`Needs`: the resources that each of its runs takes.")
    code = models.ForeignKey(Code, models.PROTECT, null=True, related_name="experiments")
    dataset = models.ForeignKey(Dataset, models.PROTECT, null=True, related_name="experiments")
    start = models.ForeignKey(
        "Snapshot", models.PROTECT, null=True, related_name="+", help_text="Snapshot named by `start_from`."
    )
    continuous_actions = models.PositiveIntegerField(
        default=0, help_text="Number of continuous action dimensions."
    )
    warnings = models.JSONField(default=list, help_text="What its launch warned of.")
    idempotency_key = models.CharField(max_length=200, blank=True)
    request_digest = models.CharField(max_length=64, blank=True)
    created = models.DateTimeField(auto_now_add=True, db_index=True)

    objects = ExperimentQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["owner", "idempotency_key"],
                condition=~models.Q(idempotency_key=""),
                name="one_experiment_per_key",
            )
        ]
        # For the filter `experiment:NAME`, in any letter case.
        indexes = [models.Index(Upper("name"), name="experiment_by_name")]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("experiment", args=[self.id])

    def runs_in_order(self) -> list["Run"]:
        """Its runs, in the order in which the spec lists their seeds."""
        position = {seed: index for index, seed in enumerate(self.spec.get("seeds", ()))}
        return sorted(self.runs.all(), key=lambda run: (position.get(run.seed, 0), run.created))


class NotDeletedManager(models.Manager["Run"]):
    def get_queryset(self) -> models.QuerySet["Run"]:
        return super().get_queryset().filter(deleted=None)


class Run(Job):
    """One seed of an experiment. Only `lifecycle` changes its state."""

    experiment = models.ForeignKey(Experiment, models.CASCADE, related_name="runs")
    kind = models.CharField(max_length=16, choices=Kind, default=Kind.TRAIN)
    seed = models.BigIntegerField(null=True, help_text="Seed. Null where an external run gave none.")
    plan = models.JSONField()
    config_hash = models.CharField(
        db_column="setup",
        max_length=32,
        default="",
        db_index=True,
        help_text="Key of its `ConfigValue` rows.",
    )
    origin = models.ForeignKey("Snapshot", models.PROTECT, null=True, related_name="forks")
    created = models.DateTimeField(default=timezone.now, db_index=True)
    deleted = models.DateTimeField(null=True, help_text="Time at which it went into the trash.")

    name = models.CharField(max_length=200, blank=True)
    notes = models.TextField(blank=True)
    colour = models.PositiveSmallIntegerField(default=0)
    source = models.CharField(
        max_length=64,
        blank=True,
        db_index=True,
        help_text="Digest by which an external run is recognised when it is sent again.",
    )
    began = models.FloatField(null=True, help_text="Start time of an external run, in seconds since 1970.")
    sends_heartbeats = models.BooleanField(
        default=False,
        db_default=False,
        help_text="Whether an external run also reports when it has no points.",
    )
    lost = models.BooleanField(
        default=False, db_default=False, help_text="Whether an external run has failed by falling silent."
    )

    requested_action = models.CharField(db_column="wish", max_length=16, choices=RequestedAction, blank=True)
    reason = models.TextField(blank=True, help_text="Reason for waiting, or for being asked to stop.")
    priority = models.IntegerField(default=0)
    faults = models.PositiveIntegerField(
        default=0, help_text="Faults in a row, with no new snapshot between."
    )
    not_before = models.DateTimeField(null=True)

    gpu = models.CharField(max_length=64, blank=True)
    claimed = models.BooleanField(default=False)

    step = models.BigIntegerField(default=0)
    steps = models.BigIntegerField(null=True, help_text="Total steps. Null where an external run gave none.")
    pause_at = models.BigIntegerField(null=True, help_text="Step at which its sweep pauses it to score it.")
    step_unit = models.CharField(max_length=32)
    steps_per_second = models.FloatField(db_column="pace", default=0, help_text="Recent training speed.")
    running_seconds = models.FloatField(
        db_column="clocked", default=0, help_text="Running time since a user last queued it."
    )
    resume = models.CharField(max_length=16, blank=True)
    approximate = models.JSONField(
        default=list, help_text="Reasons why it may differ from an uninterrupted run."
    )
    runtime = models.JSONField(default=dict)

    objects = NotDeletedManager()
    with_trash = models.Manager["Run"]()

    class Meta:
        indexes = [
            models.Index(fields=["deleted"], condition=models.Q(deleted__isnull=False), name="runs_in_trash"),
            models.Index(fields=["config_hash"], name="runs_by_config"),
            models.Index(fields=["name"], condition=models.Q(name__gt=""), name="named_runs"),
        ]

    def __str__(self) -> str:
        return ", ".join(dict.fromkeys([self.experiment.name, self.label]))

    def get_absolute_url(self) -> str:
        return reverse("run", args=[self.id])

    @property
    def project(self) -> Project:
        return self.experiment.project

    @property
    def label(self) -> str:
        return self.name or f"seed {self.seed}"

    @property
    def external(self) -> bool:
        return self.kind == Kind.EXTERNAL

    @property
    def imported(self) -> bool:
        """Whether it came from a folder of `rldeck train`."""
        return self.kind == Kind.TRAIN and bool(self.source)

    @property
    def from_logs(self) -> bool:
        """Whether it was imported from another library's logs."""
        return self.external and bool(self.source) and "request" not in self.plan

    @property
    def follows_folder(self) -> bool:
        """Whether importing its folder again updates it. That ends for good once a worker has had it."""
        return self.imported and not (self.attempt or self.active)

    @property
    def script(self) -> bool:
        return self.kind == Kind.SCRIPT

    @property
    def purged_at(self) -> datetime | None:
        return self.deleted and self.deleted + KEPT_IN_TRASH

    @property
    def spec(self) -> dict[str, Any]:
        return dict(self.plan["spec"])

    @property
    def present_spec(self) -> dict[str, Any]:
        """With what has been changed since its launch."""
        labels: dict[str, Any] = {"project": self.project.name, "tags": [tag.name for tag in self.tags.all()]}
        if not self.external:
            labels |= {"name": self.experiment.name, "steps": self.steps, "priority": self.priority}
        return self.spec | labels

    @property
    def has_wrapped_returns(self) -> bool:
        """Whether its returns are those of its outermost wrapper, which may not be the environment's."""
        spec = self.spec
        may_be_wrapped = spec.get("wrappers") or is_reference(spec.get("env"))
        return self.kind == Kind.TRAIN and spec.get("returns") != "own" and bool(may_be_wrapped)

    @property
    def active(self) -> bool:
        return self.state in ACTIVE

    @property
    def stopped_early(self) -> bool:
        """Whether the spec's `stopping` ended it. `reason` says why."""
        return self.state == State.SUCCEEDED and self.kind == Kind.TRAIN and self.step < (self.steps or 0)

    @property
    def percent(self) -> int | None:
        return min(100 * self.step // self.steps, 100) if self.steps else None

    @property
    def seconds_left(self) -> float | None:
        if self.state != State.RUNNING or not (self.steps_per_second and self.steps):
            return None
        return max(self.steps - self.step, 0) / self.steps_per_second


class ConfigValue(models.Model):
    """One value of a run's flattened config, to filter and sort by. Runs with equal configs share rows."""

    config_hash = models.CharField(db_column="setup", max_length=32)
    key = models.CharField(max_length=200, db_index=True)
    number = models.FloatField(null=True)
    text = models.TextField()

    class Meta:
        db_table = "runs_setting"
        constraints = [models.UniqueConstraint(fields=["config_hash", "key"], name="one_value_per_key")]

    def __str__(self) -> str:
        return f"{self.key}={self.text}"


class Tag(models.Model):
    run = models.ForeignKey(Run, models.CASCADE, related_name="tags", db_index=False)
    name = models.CharField(max_length=200)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["run", "name"], name="one_tag_per_name")]

    def __str__(self) -> str:
        return self.name


class Attempt(models.Model):
    """One stretch of a run on one worker, under one lease."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="attempts")
    number = models.PositiveIntegerField()
    worker_name = models.CharField(max_length=200)
    claim = models.CharField(
        max_length=ids.LENGTH, blank=True, help_text="Holder of the lease, once one has claimed it."
    )
    writes = models.PositiveIntegerField(default=0, help_text="Sequence number of the next write.")
    cut = models.JSONField(null=True, help_text="Length of each series when it began.")
    first_step = models.BigIntegerField(default=0)
    opened = models.DateTimeField(auto_now_add=True)
    closed = models.DateTimeField(null=True)
    outcome = models.CharField(max_length=16, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "number"], name="one_attempt_per_number")]

    def __str__(self) -> str:
        return f"attempt {self.number}"


class Event(models.Model):
    run = models.ForeignKey(Run, models.CASCADE, related_name="events")
    kind = models.CharField(max_length=16, help_text="State that the run entered, or `note`.")
    message = models.TextField()
    step = models.BigIntegerField()
    attempt = models.PositiveIntegerField()
    time = models.DateTimeField(auto_now_add=True)
    needs_notification = models.BooleanField(
        db_column="untold",
        db_default=False,
        default=False,
        help_text="End of a run for which no notification is queued yet.",
    )

    class Meta:
        ordering = ["id"]
        indexes = [
            models.Index(fields=["run"], condition=models.Q(needs_notification=True), name="untold_events")
        ]

    def __str__(self) -> str:
        return self.message


class LogChunk(models.Model):
    run = models.ForeignKey(Run, models.CASCADE, related_name="log")
    text = models.TextField()

    class Meta:
        db_table = "runs_logpiece"
        ordering = ["id"]

    def __str__(self) -> str:
        return self.text


class RunFile(models.Model):
    """A file that a script wrote or sent, or the reason why one was not kept."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="files", db_index=False)
    path = models.CharField(max_length=MAX_PATH_BYTES, help_text="Relative to the script's working folder.")
    size = models.BigIntegerField()
    sha256 = models.CharField(max_length=64, blank=True)
    key = models.CharField(max_length=200, blank=True, db_index=True)
    left_out = models.TextField(blank=True, help_text="Reason why it was not kept.")
    stored = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["path"]
        constraints = [models.UniqueConstraint(fields=["run", "path"], name="one_file_per_path")]

    def __str__(self) -> str:
        return self.path


class LogFingerprint(models.Model):
    """By these, a log is recognised when it is imported again."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="fingerprints")
    kind = models.CharField(max_length=16)
    digest = models.CharField(max_length=64, db_index=True)

    def __str__(self) -> str:
        return f"{self.kind} {self.digest}"


class ReturnMetric(models.Model):
    """A metric of unknown name that a user has picked as the return of a project's runs."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="return_metrics", db_index=False)
    name = models.CharField(max_length=200)
    kind = models.CharField(max_length=16)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_kind_per_return_metric")]

    def __str__(self) -> str:
        return self.name


class BulkAction(models.Model):
    """One action on many runs, and how far it has come. It is stored only if the scheduler is to do it."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="bulk_actions")
    action = models.CharField(max_length=16)
    arguments = models.JSONField(default=dict)
    runs = models.JSONField(
        help_text="Each run's id and its position in the selection, in the order of work."
    )
    total = models.PositiveIntegerField()
    tried = models.PositiveIntegerField(default=0)
    done = models.PositiveIntegerField(default=0)
    reasons = models.JSONField(default=dict, help_text="Number of runs that were left, by the reason.")
    created = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"{self.action} {self.total:,} runs"

    @property
    def has_ended(self) -> bool:
        return self.tried == self.total


class SnapshotQuerySet(models.QuerySet["Snapshot"]):
    def visible(self) -> "SnapshotQuerySet":
        return self.filter(run__deleted=None)


class Snapshot(models.Model):
    id = models.CharField(primary_key=True, max_length=ids.LENGTH, default=ids.new_id)
    run = models.ForeignKey(
        Run,
        models.PROTECT,
        null=True,
        related_name="snapshots",
        help_text="Run that saved it. Null for an upload, and for one that only its forks still need.",
    )
    project = models.ForeignKey(Project, models.PROTECT, related_name="+")
    uploader = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")
    number = models.PositiveIntegerField(default=0, help_text="Position among its run's snapshots, from 1.")
    step = models.BigIntegerField()
    key = models.CharField(max_length=200, unique=True)
    size = models.BigIntegerField()
    sha256 = models.CharField(max_length=64, db_index=True)
    weights_sha256 = models.CharField(max_length=64)
    format_version = models.PositiveIntegerField()
    plan = models.JSONField()
    runtime = models.JSONField()
    counts = models.JSONField(default=dict, help_text="Length of each series when it was saved.")
    eval_return = models.FloatField(null=True)
    score = models.FloatField(
        null=True, help_text="Value of the spec's `evaluation.score`, which picks the best."
    )
    pinned = models.BooleanField(default=False)
    thinned = models.BooleanField(
        default=False, db_default=False, help_text="Whether its replay buffer has been dropped."
    )
    thin_key = models.CharField(
        max_length=200,
        default="",
        db_default="",
        help_text="A copy without the replay buffer, to take its place later.",
    )
    thin_size = models.BigIntegerField(default=0, db_default=0)
    thin_sha256 = models.CharField(max_length=64, default="", db_default="")
    created = models.DateTimeField(auto_now_add=True)

    objects = SnapshotQuerySet.as_manager()

    class Meta:
        ordering = ["step", "created"]

    def __str__(self) -> str:
        return f"{self.plan['spec']['name']}, seed {self.plan['spec']['seeds'][0]}, step {self.step:,}"

    def get_absolute_url(self) -> str:
        return reverse("snapshot", args=[self.id])

    @property
    def imported_from(self) -> str:
        """The library that trained it, if another did. It then has only networks, and cannot be resumed."""
        return str(self.runtime.get(IMPORTED_FROM, ""))

    @property
    def notes(self) -> list[str]:
        if not self.imported_from:
            return []
        spec = self.plan["spec"]
        notes = [
            f"{self.imported_from} trained it. It has only networks, so it starts a run but resumes none."
        ]
        if self.runtime.get("vecnormalize"):
            notes.append(
                "Its file cannot show whether it was trained under VecNormalize. If so, it acts wrongly. "
                + ADD_STATISTICS
            )
        if spec.get("frame_stack"):
            notes.append(
                "An episode's first stack repeats its first frame here, where VecFrameStack has zeros."
            )
        if spec.get("atari_preprocessing"):
            notes.append("A game's return is of all its lives, and nothing presses FIRE for the policy.")
        return notes

    @property
    def of_script(self) -> bool:
        """Whether it is a zip of a script's own files, and holds no policy."""
        return "command" in self.plan["spec"]


class Playback(ShortJob):
    """A job that plays a snapshot's policy: an evaluation, a video, or episodes for an offline dataset."""

    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="playbacks")
    snapshot = models.ForeignKey(Snapshot, models.SET_NULL, null=True, related_name="playbacks")
    step = models.BigIntegerField()
    episodes = models.PositiveIntegerField()
    seed = models.BigIntegerField()
    records_video = models.BooleanField(db_column="filmed")
    periodic = models.BooleanField(default=False, help_text="Periodic video, which the spec asked for.")
    dataset = models.CharField(max_length=100, blank=True, help_text="Dataset to record into, if any.")
    noise = models.FloatField(default=0)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")
    env_args = models.JSONField(default=dict, help_text="Arguments that are laid over the evaluation's.")
    returns = models.JSONField(default=list)
    metrics = models.JSONField(default=dict, help_text="Means beside the return, such as the success rate.")
    video_key = models.CharField(max_length=200, blank=True, db_index=True)

    class Meta:
        ordering = ["step", "created"]

    def __str__(self) -> str:
        kind = "video" if self.records_video else "dataset recording" if self.dataset else "evaluation"
        return f"{kind} at step {self.step:,}"

    @property
    def project(self) -> Project:
        source = self.run or self.snapshot
        assert source, "It goes with the last of the two."
        return source.project
