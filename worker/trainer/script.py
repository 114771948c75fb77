"""Runs a user's script as its proxy, turning its messages and its exit code into a trainer's.

`rldeck/tracking/supervised.py` is the script's end.
"""

import contextlib
import json
import logging
import math
import os
import selectors
import shlex
import signal
import socket
import subprocess
import sys
import threading
import time
from itertools import chain
from pathlib import Path

import psutil

from rlcore.core import heartbeat
from rlcore.core.errors import RLCoreError
from rlcore.core.fields import MAX_SERIES
from rlcore.spec.script import ScriptSpec
from rlcore.training.loop import Point
from worker.trainer import messages, requirements, script_messages
from worker.trainer.reporter import Reporter, check_metric_name
from worker.trainer.script_checkpoints import Checkpoint, CheckpointSchedule
from worker.trainer.script_logs import ScriptLogs
from worker.trainer.script_messages import RunInfo, SaveReply, ScriptMessage, ScriptProgress
from worker.trainer.signals import signal_name

log = logging.getLogger(__name__)

TICK_SECONDS = 0.1
EXIT_SECONDS = 5
# Of one core. The tracker's own thread takes far less.
BUSY_SHARE = 0.03
# As a multiple of the step at which a sweep pauses the run.
FIRST_CHECKPOINT_BY = 2
OWN_STATE = "A script restores its own state, so rldeck cannot vouch for it."


class ScriptProxy:
    def __init__(self, command: messages.ScriptCommand, reporter: Reporter, stop: threading.Event) -> None:
        self._command, self._reporter, self._stop = command, reporter, stop
        self._spec = ScriptSpec.model_validate(command.spec)
        self._socket_folder = Path(command.socket_folder)
        declared = self._spec.checkpoint_files
        self._checkpoint = Checkpoint(
            command.working_folder if declared else Path(command.folder, "files"), declared
        )
        self._logs: ScriptLogs | None = None
        """None once the script has called `rldeck.track`, and so reports for itself."""
        self._step: int = command.step
        self._pause_at: float = command.pause_at or math.inf
        self._partial_lines: dict[socket.socket, bytes] = {}
        self._names: set[str] = set()
        self._last_evaluation: Point | None = None
        self._saves = self._stop_granted = self._terminated = False
        self._schedule = CheckpointSchedule(self._spec.snapshots, command.step, self._pause_at)
        self._error = ""
        self._last_cpu_sample = time.monotonic(), 0.0

    def run(self) -> messages.Message:
        if self._step >= self._pause_at:
            return messages.Stopped()
        with heartbeat.long_operation():
            self._checkpoint.restore(self._command.snapshot)
            self._logs = ScriptLogs(self._command.working_folder, self._step, self._reporter)
        with socket.create_server(str(self._socket_folder / "socket"), family=socket.AF_UNIX) as listener:
            process = self._start()
            self._serve(listener, process)
        if self._stop_granted:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(EXIT_SECONDS)
            return messages.Stopped()
        return self._result_of_exit(process.wait())

    def _start(self) -> "subprocess.Popen[bytes]":
        command, spec = self._command, self._spec
        code = Path(command.code) if command.code else None
        environment = requirements.environment_for(code) if code else None
        info = RunInfo(
            id=command.run_id,
            seed=spec.seeds[0],
            steps=spec.steps,
            params=spec.params,
            snapshots=spec.snapshots.model_dump(mode="json"),
            folder=str(self._checkpoint.folder),
            working_folder=str(command.working_folder),
            resumed=bool(command.snapshot),
            step=command.step,
            pause_at=command.pause_at,
        )
        (self._socket_folder / "run.json").write_text(json.dumps(info))
        programs = [*([environment.python] if environment else []), Path(sys.executable)]
        variables = os.environ | {
            "PYTHONUNBUFFERED": "1",
            **dict.fromkeys(
                ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), spec.resources.cpus
            ),
            "RLDECK_RUN": self._socket_folder,
            "RLDECK_SEED": spec.seeds[0],
            "RLDECK_FILES": self._checkpoint.folder,
            **spec.variables(),
            **command.secrets,
        }
        searched = {
            "PATH": [program.parent for program in programs],
            "PYTHONPATH": [code, code / "src"] if code else [],
        }
        for name, folders in searched.items():
            variables[name] = os.pathsep.join(map(str, filter(None, [*folders, variables.get(name)])))
        words = spec.words(resumed=bool(command.snapshot))
        log.info("Running from step %s: %s", f"{self._step:,}", shlex.join(words))
        try:
            process = subprocess.Popen(
                words,
                cwd=command.working_folder,
                env={name: str(value) for name, value in variables.items()},
            )
        except OSError as error:
            raise RLCoreError(f"The command cannot be started: {words[0]}: {error.strerror}.") from None
        runtime = {"device": "cuda" if command.gpu else "cpu", "execution": "script"}
        approximate = [OWN_STATE] if command.resumed else []
        self._reporter.send(
            messages.Started(runtime=runtime, approximate=approximate, script_pid=process.pid)
        )
        return process

    def _serve(self, listener: socket.socket, process: "subprocess.Popen[bytes]") -> None:
        """Handles messages until the script has ended and all are read, or until it has saved for a stop."""
        with selectors.DefaultSelector() as selector:
            selector.register(listener, selectors.EVENT_READ, listener)
            while not self._stop_granted:
                ended = process.poll() is not None
                ready = [key.data for key, _ in selector.select(0 if ended else TICK_SECONDS)]
                if ended and not ready:
                    return
                for source in ready:
                    if source is listener:
                        source, self._logs = listener.accept()[0], None
                        selector.register(source, selectors.EVENT_READ, source)
                    elif not self._read(source):
                        selector.unregister(source)
                self._heartbeat_if_busy()
                self._follow_logs(only_if_due=True)
                if self._spec.checkpoint_files and not (self._saves or self._terminated or ended):
                    self._watch_checkpoint()
                if self._stopping:
                    self._ask_to_stop()

    @property
    def _stopping(self) -> bool:
        return self._stop.is_set() or self._step >= self._pause_at

    def _read(self, source: socket.socket) -> bool:
        try:
            data = source.recv(2**20)
        except ConnectionError:
            return False
        *lines, self._partial_lines[source] = (self._partial_lines.get(source, b"") + data).split(b"\n")
        for message in chain.from_iterable(map(script_messages.decode, lines)):
            if not self._stop_granted:
                self._handle(message, source)
        return bool(data)

    def _handle(self, message: ScriptMessage, source: socket.socket) -> None:
        match message["type"]:
            case "progress":
                self._handle_progress(message)
            case "saved":
                self._mark_checkpoint()
                self._send_snapshot()
                self._stop_granted = self._stopping
                reply = SaveReply(type="save_reply", stop=self._stop_granted)
                with contextlib.suppress(ConnectionError):
                    source.sendall(json.dumps(reply).encode() + b"\n")
            case "finished":
                self._error = message["error"] or self._error

    def _handle_progress(self, progress: ScriptProgress) -> None:
        self._saves |= progress["saves"]
        for name, step, value, at in progress["points"]:
            self._add_point(Point(name, step, float(value)), at)
        self._step = self._reporter.step = max(self._step, progress["step"])

    def _add_point(self, point: Point, at: float) -> None:
        if point.name not in self._names:
            check_metric_name(point.name)
            if len(self._names) == MAX_SERIES:
                raise RLCoreError(f"A run may have {MAX_SERIES:,} metrics at most.")
            self._names.add(point.name)
        if point.name == "eval/return":
            self._last_evaluation = point
        self._reporter.add_points([point], at)

    def _follow_logs(self, only_if_due: bool = False, ended: bool = False) -> None:
        if self._logs and (self._logs.is_due or not only_if_due):
            self._logs.report(ended)
            self._step = self._reporter.step = max(self._step, self._logs.step)
            self._last_evaluation = self._logs.last_evaluation

    def _watch_checkpoint(self) -> None:
        """Notes the moment of each checkpoint that the script writes, and copies it if one is due."""
        if self._checkpoint.is_new_and_whole():
            self._follow_logs()
            self._mark_checkpoint()
            if self._schedule.is_due(self._step) or self._stopping:
                self._send_snapshot()

    def _mark_checkpoint(self) -> None:
        self._checkpoint.mark(self._step)
        self._reporter.send(messages.SnapshotBegun())

    @property
    def _awaits_checkpoint(self) -> bool:
        """For a sweep there is no hurry, so a script that writes checkpoints gets to its next one."""
        if self._stop.is_set() or self._schedule.has_passed_pause or not self._spec.checkpoint_files:
            return False
        # One that has written none yet may save only on SIGTERM.
        return self._checkpoint.has_been_marked or self._step < FIRST_CHECKPOINT_BY * self._pause_at

    def _ask_to_stop(self) -> None:
        (self._socket_folder / "save").touch()
        if self._saves or self._terminated or self._stop_granted:
            return
        if self._awaits_checkpoint:
            return
        self._send_snapshot()
        # A script that never looks at `should_save` gets what a batch system would send it.
        self._terminated = True
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                process.terminate()

    def _heartbeat_if_busy(self) -> None:
        """Counts use of the CPU as a heartbeat. Only a script that neither reports nor computes has hung."""
        then, before = self._last_cpu_sample
        if (now := time.monotonic()) - then >= 1:
            used = 0.0
            for process in psutil.Process().children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    used += sum(process.cpu_times()[:4])
            if used - before > BUSY_SHARE * (now - then):
                heartbeat.beat()
            self._last_cpu_sample = now, used

    def _result_of_exit(self, code: int) -> messages.Message:
        self._follow_logs(ended=True)
        has_succeeded = code == 0 and not self._error
        is_whole = has_succeeded
        if self._terminated and self._spec.checkpoint_files:
            # It may have saved on the signal, and then exited with any code.
            is_whole = code >= 0 and self._checkpoint.is_new_and_whole()
        # Otherwise its files may be half written, so the last checkpoint that was marked stands.
        if is_whole:
            self._mark_checkpoint()
        self._send_snapshot()
        if code == -signal.SIGKILL:
            # The supervisor tells a kill from a lack of memory, and tries again.
            self._reporter.send()
            os.kill(os.getpid(), signal.SIGKILL)
        if self._terminated:
            return messages.Stopped()
        if has_succeeded:
            return messages.Succeeded()
        how = f"crashed with {signal_name(-code)}" if code < 0 else f"exited with code {code}"
        raise RLCoreError(self._error or f"The script {how}.")

    def _send_snapshot(self) -> None:
        """Of the checkpoint that was marked last, unless that has been sent or has changed since."""
        with heartbeat.long_operation():
            if not (packed := self._checkpoint.pack(Path(self._command.folder))):
                return
        self._schedule.record(packed.step)
        evaluation = self._last_evaluation
        score = evaluation.value if evaluation and evaluation.step == packed.step else None
        self._reporter.send(
            messages.SnapshotSaved(path=str(packed.path), eval_return=score, files_sha256=packed.sha256)
        )
