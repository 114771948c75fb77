"""Follows one trainer until it ends: passes its messages on, stops it when asked, and decides the result."""

import signal
import time
from typing import NamedTuple

from rlcore.core.fields import MAX_SERIES
from webapp.worker_interface.payloads import (
    AttemptResult,
    LivePoints,
    Outcome,
    PointColumns,
    RunAssignment,
    RunProgress,
    RunStartup,
    ScriptLabels,
)
from worker import nvml
from worker.batch_writer import BatchWriter
from worker.context import GpuMemory, WorkerContext
from worker.live_publisher import LivePublisher
from worker.snapshot_uploader import SaveMoment, SnapshotUploader
from worker.trainer import messages
from worker.trainer.signals import signal_name
from worker.trainer_handle import TrainerHandle
from worker.usage_sampler import UsageSampler

TICK_SECONDS = 0.1
STACK_DUMP_SECONDS = 0.5
EXIT_SECONDS = 5


class ResumePoint(NamedTuple):
    """Where an attempt begins."""

    step: int
    counts: dict[str, int]
    """The length of each series."""
    resumed: bool


class Sinks(NamedTuple):
    """Where a trainer's output goes. Each has a thread, so none can hold training up."""

    writer: BatchWriter
    publisher: LivePublisher
    uploader: SnapshotUploader


class TrainerMonitor:
    def __init__(
        self, context: WorkerContext, run_id: str, run: RunAssignment, start: ResumePoint, sinks: Sinks
    ) -> None:
        self._context, self._run_id, self._run, self._start = context, run_id, run, start
        self._writer, self._publisher, self._uploader = sinks
        self._usage = UsageSampler()
        self._step, self._counts = start.step, dict(start.counts)
        self._being_saved: SaveMoment | None = None
        """That of the trainer's latest snapshot."""
        self._script_pid: int | None = None
        self._seconds = 0.0
        """Counted in ticks, so that time in which this worker was frozen is not held against the run."""
        self._last_message_at = self._stop_sent_at = 0.0
        self._result_of_stop: AttemptResult | None = None
        """Set once the trainer is asked to stop: the attempt's result when it has."""
        self._result: AttemptResult | None = None
        self._kill_at = float("inf")

    def follow(self, trainer: TrainerHandle) -> AttemptResult:
        if self._run.gpu and self._run.is_script:
            share = self._run.spec["resources"]["gpu_share"]
            self._context.gpu_memory[self._run_id] = GpuMemory(self._run.gpu, script_share=share)
        last_tick = time.monotonic()
        while not trainer.ended:
            for message in trainer.receive(TICK_SECONDS):
                if isinstance(message, messages.Output):
                    self._writer.add_output(message.text)
                elif not self._result:
                    self._handle(message)
            now = time.monotonic()
            self._seconds, last_tick = self._seconds + min(now - last_tick, 1), now
            if self._seconds >= self._kill_at:
                trainer.signal(signal.SIGKILL)
            elif not self._result:
                self._sample_usage(trainer)
                self._check_health(trainer)
        self._context.gpu_memory.pop(self._run_id, None)
        return self._result or self._result_of_exit(trainer.exit_code)

    def _handle(self, message: messages.Message) -> None:
        self._last_message_at = self._seconds
        match message:
            case messages.Progress():
                self._handle_progress(message)
            case messages.Started():
                self._handle_start(message)
            case messages.Note():
                self._writer.add_note(message.text)
            case messages.Labelled():
                self._writer.set_labels(ScriptLabels(**message.labels))
            case messages.SnapshotBegun():
                self._being_saved = self._now()
            case messages.SnapshotSaved():
                self._uploader.add(message, self._being_saved or self._now())
            case messages.Succeeded():
                self._end(AttemptResult(outcome=Outcome.SUCCEEDED, message=message.early_stop), EXIT_SECONDS)
            case messages.Stopped():
                unasked = "" if self._run.pause_at else "The trainer was sent SIGTERM, and saved."
                result = self._result_of_stop or AttemptResult(outcome=Outcome.STOPPED, message=unasked)
                self._end(result, EXIT_SECONDS)
            case messages.Failed():
                self._end((_fault if message.is_fault else _failed)(message.error), EXIT_SECONDS)

    def _now(self) -> SaveMoment:
        return SaveMoment(self._step, dict(self._counts), time.monotonic())

    def _handle_progress(self, progress: messages.Progress) -> None:
        if not self._run.is_script:
            if self._run.gpu:
                self._context.gpu_memory[self._run_id] = GpuMemory(self._run.gpu, progress.gpu_memory)
            if len(self._counts.keys() | progress.points) > MAX_SERIES:
                self._end(_failed(f"A run may have {MAX_SERIES:,} metrics at most."))
                return
        self._add_points(progress.points)
        if (step := progress.step) is not None:
            if step != self._step:
                self._uploader.estimate.record_step(self._seconds)
            self._step, speed = step, self._usage.steps_per_second(step)
            self._writer.set_progress(
                RunProgress(step=step, steps_per_second=speed, running_seconds=self._running_seconds)
            )

    def _add_points(self, by_name: dict[str, messages.Columns]) -> None:
        live = []
        for name, (steps, values, times) in by_name.items():
            points, start = PointColumns(steps=steps, values=values, times=times), self._counts.get(name, 0)
            self._counts[name] = start + len(steps)
            self._writer.add_points(name, points)
            live.append(LivePoints(name=name, start=start, points=points))
        if live:
            self._publisher.publish(live)

    def _handle_start(self, started: messages.Started) -> None:
        self._script_pid = started.script_pid
        for reason in started.approximate:
            if reason not in self._run.approximate:
                self._writer.add_note(f"The resume is approximate. {reason}")
        # Once approximate, always: a fall back to an older snapshot does not take it away.
        reasons = list(dict.fromkeys([*self._run.approximate, *started.approximate]))
        self._writer.set_startup(
            RunStartup(
                runtime=started.runtime,
                resume="approximate" if reasons else "exact" if self._start.resumed else "",
                approximate=reasons,
            )
        )

    @property
    def _running_seconds(self) -> float:
        return self._run.running_seconds + self._seconds

    def _sample_usage(self, trainer: TrainerHandle) -> None:
        if not (pid := self._script_pid if self._run.is_script else trainer.pid):
            return
        if values := self._usage.sample(pid):
            self._uploader.estimate.record_memory(int(values["system/memory_mb"]) * 2**20)
        if values and not self._run.is_script and (reserved := self._context.gpu_memory.get(self._run_id)):
            values["system/gpu_memory_mb"] = round(reserved.torch_bytes / 2**20)
            if (busy := nvml.busy_percent(reserved.gpu)) is not None:
                values["system/gpu_percent"] = busy
        self._add_points({name: ([self._step], [value], [time.time()]) for name, value in values.items()})

    def _check_health(self, trainer: TrainerHandle) -> None:
        _, hang_seconds, stop_seconds = self._context.timeouts
        if self._writer.error or self._uploader.failure:
            self._end(self._uploader.failure or _failed(""))
        elif self._seconds - self._last_message_at > hang_seconds:
            # The trainer prints each of its threads' stacks, for the log.
            trainer.signal(signal.SIGUSR1)
            self._end(
                _fault(f"The trainer hung: it made no progress for {hang_seconds:g} s."), STACK_DUMP_SECONDS
            )
        elif self._result_of_stop:
            if self._seconds - self._stop_sent_at > stop_seconds:
                self._writer.add_note(f"The trainer did not save within {stop_seconds:g} s, and was ended.")
                self._end(self._result_of_stop)
        elif result := self._reason_to_stop():
            self._result_of_stop, self._stop_sent_at = result, self._seconds
            trainer.send(messages.Stop())
            has_begun = self._script_pid or self._step != self._start.step
            if not has_begun and result.outcome == Outcome.STOPPED:
                # It has nothing to save yet, and may be installing or compiling for minutes.
                self._end(result)

    def _reason_to_stop(self) -> AttemptResult | None:
        if action := self._writer.requested_action:
            # For the worker's log. The server shows the request's own reason.
            return AttemptResult(outcome=Outcome.STOPPED, message=f"It was asked to {action}.")
        if (limit := self._context.time_limit).seconds_left <= self._uploader.estimate.seconds:
            limit.stopped_a_run = True
            return AttemptResult(
                outcome=Outcome.STOPPED, message=f"Worker {self._context.name} is near its time limit."
            )
        if self._context.stopping.is_set():
            return self._shutting_down()
        hours = self._run.spec["resources"]["hours"]
        if 0 < hours * 3600 <= self._running_seconds:
            return _failed(
                f"The run reached its time limit of {hours:g} h. Resume it to give it as long again."
            )
        return None

    def _end(self, result: AttemptResult, grace_seconds: float = 0) -> None:
        """Settles the result, and has the trainer killed if it is still there after `grace_seconds`."""
        self._result, self._kill_at = result, self._seconds + grace_seconds

    def _result_of_exit(self, code: int | None) -> AttemptResult:
        """The result of a trainer that sent no last message. An exit code alone never means success."""
        if code is None:
            return _fault("The trainer ended, and so did the process that started it.")
        if code == -signal.SIGKILL:
            if self._usage.ran_out_of_memory():
                return _fault("The machine ran out of memory, and the system killed the trainer.")
            return _fault("The trainer was killed (SIGKILL).")
        if code == -signal.SIGTERM and self._context.stopping.wait(1):
            # A service manager or Slurm signals all of a worker's processes at once.
            return self._shutting_down()
        if code < 0:
            return _failed(f"The trainer crashed with {signal_name(-code)}.")
        return _failed(f"The trainer exited with code {code} before it had finished.")

    def _shutting_down(self) -> AttemptResult:
        return AttemptResult(
            outcome=Outcome.STOPPED, message=f"Worker {self._context.name} is shutting down."
        )


def _failed(message: str) -> AttemptResult:
    return AttemptResult(outcome=Outcome.FAILED, message=message)


def _fault(message: str) -> AttemptResult:
    return AttemptResult(outcome=Outcome.FAULT, message=message)
