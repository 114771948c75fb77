"""Follows one trainer from its order to its end, and judges how it ended."""

import signal
import time
from typing import NamedTuple

from django.conf import settings

from rlcore.core.fields import MAX_SERIES
from webapp.metrics.live import Slice
from webapp.metrics.points import Points
from webapp.runs.lifecycle import Outcome
from webapp.runs.models import Run
from worker import devices
from worker.archiver import Archiver
from worker.host import Host
from worker.publisher import Publisher
from worker.recorder import Recorder
from worker.trainer.channel import Message, signal_name
from worker.trainer_handle import TrainerHandle
from worker.vitals import Vitals

TICK_SECONDS = 0.1
STACK_DUMP_SECONDS = 0.5


class Ending(NamedTuple):
    outcome: Outcome
    message: str = ""


class Outlets(NamedTuple):
    recorder: Recorder
    publisher: Publisher
    archiver: Archiver


class Watch:
    def __init__(self, host: Host, run: Run, counts: dict[str, int], outlets: Outlets, resumed: bool) -> None:
        self._host, self._run, self._counts, self._resumed = host, run, counts, resumed
        self._recorder, self._publisher, self._archiver = outlets
        self._vitals = Vitals()
        self._step = run.step
        self._script_pid: int | None = None
        self._seconds = 0.0
        """Counted in ticks, so that time in which this worker was frozen is not held against the run."""
        self._heard_at = 0.0
        self._stop: tuple[float, Ending] | None = None
        self._ending: Ending | None = None
        self._kill_at = float("inf")

    def follow(self, trainer: TrainerHandle) -> Ending:
        ticked = time.monotonic()
        while not trainer.ended:
            for item in trainer.receive(TICK_SECONDS):
                if isinstance(item, str):
                    self._recorder.output(item)
                elif not self._ending:
                    self._hear(item)
            now = time.monotonic()
            self._seconds, ticked = self._seconds + min(now - ticked, 1), now
            if self._seconds >= self._kill_at:
                trainer.signal(signal.SIGKILL)
            elif not self._ending:
                self._check(trainer)
        self._host.gpu_memory.pop(self._run.id, None)
        return self._ending or self._unannounced_end(trainer.exit_code)

    def _hear(self, message: Message) -> None:
        self._heard_at = self._seconds
        self._script_pid = message.get("script_pid", self._script_pid)
        if self._run.gpu and not self._run.script:
            self._host.gpu_memory[self._run.id] = self._run.gpu, message["gpu_memory"]
        if not self._run.script and len(self._counts.keys() | message["points"]) > MAX_SERIES:
            self._end(Ending(Outcome.FAILED, f"A run may have {MAX_SERIES:,} metrics at most."))
            return
        self._record({name: Points.of(*zip(*rows, strict=True)) for name, rows in message["points"].items()})
        if (step := message["step"]) is not None:
            self._step = step
            self._recorder.progress(step=step, pace=self._vitals.pace(step), clocked=self._clocked)
        if started := message.get("started"):
            self._note_start(started)
        if saved := message.get("saved"):
            self._archiver.add(saved, self._step, dict(self._counts))
        if ended := message.get("ended"):
            asked = self._stop[1] if ended == Outcome.STOPPED and self._stop else None
            why = message.get("error") or message.get("stopped_early", "")
            self._end(asked or Ending(Outcome(ended), why), grace=5)

    def _record(self, additions: dict[str, Points]) -> None:
        slices = []
        for name, points in additions.items():
            start = self._counts.get(name, 0)
            self._counts[name] = start + len(points)
            self._recorder.points(name, points)
            slices.append(Slice.of(name, self._run.attempt, start, points))
        if slices:
            self._publisher.publish(slices)

    def _note_start(self, started: Message) -> None:
        reasons = started["approximate"]
        for reason in reasons:
            if reason not in self._run.approximate:
                self._recorder.note(f"The resume is approximate. {reason}")
        # Once approximate, always: a fall back to an older snapshot does not take it away.
        reasons = list(dict.fromkeys([*self._run.approximate, *reasons]))
        resume = "approximate" if reasons else "exact" if self._resumed else ""
        self._recorder.progress(runtime=started["runtime"], approximate=reasons, resume=resume)

    @property
    def _clocked(self) -> float:
        return self._run.clocked + self._seconds

    def _check(self, trainer: TrainerHandle) -> None:
        if pid := self._script_pid if self._run.script else trainer.pid:
            values = self._vitals.sample(pid)
            if values and (held := self._host.gpu_memory.get(self._run.id)):
                gpu, size = held
                values["system/gpu_memory_mb"] = round(size / 2**20)
                if (busy := devices.gpu_busy_percent(gpu)) is not None:
                    values["system/gpu_percent"] = busy
            self._record(
                {name: Points.of([self._step], [value], [time.time()]) for name, value in values.items()}
            )
        if self._recorder.error or self._archiver.error:
            self._end(Ending(Outcome.FAILED, self._archiver.error or ""))
        elif self._seconds - self._heard_at > settings.HANG_SECONDS:
            # It prints where each of its threads stands, for the log.
            trainer.signal(signal.SIGUSR1)
            message = f"The trainer hung: it made no progress for {settings.HANG_SECONDS:g} s."
            self._end(Ending(Outcome.FAULT, message), grace=STACK_DUMP_SECONDS)
        elif self._stop:
            if self._seconds - self._stop[0] > settings.STOP_SECONDS:
                self._recorder.note(
                    f"The trainer did not save within {settings.STOP_SECONDS:g} s, and was ended."
                )
                self._end(self._stop[1])
        elif ending := self._reason_to_stop():
            self._stop = self._seconds, ending
            trainer.tell(stop=True)
            begun = self._script_pid or self._step != self._run.step
            if not begun and ending.outcome == Outcome.STOPPED:
                # It has nothing to save yet, and may be installing or compiling for minutes.
                self._end(ending)

    def _reason_to_stop(self) -> Ending | None:
        if self._recorder.wish or self._host.stopping.is_set():
            return Ending(Outcome.STOPPED, f"Worker {self._host.name} is shutting down.")
        hours = self._run.spec["resources"]["hours"]
        if 0 < hours * 3600 <= self._clocked:
            message = f"The run reached its time limit of {hours:g} h. Resume it to give it as long again."
            return Ending(Outcome.FAILED, message)
        return None

    def _end(self, ending: Ending, grace: float = 0) -> None:
        self._ending, self._kill_at = ending, self._seconds + grace

    def _unannounced_end(self, code: int | None) -> Ending:
        """Success is only ever taken from the trainer's last message, never from its exit code."""
        if code is None:
            return Ending(Outcome.FAULT, "The trainer ended, and so did the process that started it.")
        if code == -signal.SIGKILL:
            if self._vitals.ran_out_of_memory():
                return Ending(
                    Outcome.FAULT, "The machine ran out of memory, and the system killed the trainer."
                )
            return Ending(Outcome.FAULT, "The trainer was killed (SIGKILL).")
        if code == -signal.SIGTERM and self._host.stopping.wait(1):
            # A service manager or SLURM signals all of a worker's processes at once.
            return Ending(Outcome.STOPPED, f"Worker {self._host.name} is shutting down.")
        if code < 0:
            return Ending(Outcome.FAILED, f"The trainer crashed with {signal_name(-code)}.")
        return Ending(Outcome.FAILED, f"The trainer exited with code {code} before it had finished.")
