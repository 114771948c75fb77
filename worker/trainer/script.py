"""Runs a plain script, and speaks for it. `rldeck/tracking/supervised.py` is the other end."""

import contextlib
import hashlib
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
import zipfile
from pathlib import Path

import psutil

from rlcore.core import heartbeat
from rlcore.core.errors import RLCoreError
from rlcore.core.fields import MAX_SERIES
from rlcore.core.files import file_sha256
from rlcore.spec.script import ScriptSpec
from rlcore.training.loop import Point, Report
from worker.trainer import requirements
from worker.trainer.channel import Message, send, signal_name
from worker.trainer.reporter import Reporter

log = logging.getLogger(__name__)

TICK_SECONDS = 0.1
EXIT_SECONDS = 5
# Of one core. The tracker's own thread takes far less.
BUSY_SHARE = 0.03
OWN_STATE = "A script restores its own state, so rldeck cannot vouch for it."


class Script:
    def __init__(self, order: Message, reporter: Reporter, stop: threading.Event) -> None:
        self._order, self._reporter, self._stop = order, reporter, stop
        self._spec = ScriptSpec.model_validate(order["script"])
        self._files, self._post = Path(order["folder"], "files"), Path(order["post"])
        self._step: int = order["step"]
        self._pause_at: float = order["pause_at"] or math.inf
        self._unfinished: dict[socket.socket, bytes] = {}
        self._names: set[str] = set()
        self._evaluated: Point | None = None
        self._saves = self._released = self._terminated = False
        self._kept: list[tuple[int, str]] = []
        self._error = ""
        self._busy = time.monotonic(), 0.0

    def run(self) -> str:
        if self._step >= self._pause_at:
            return "stopped"
        self._files.mkdir()
        if self._order["snapshot"]:
            with heartbeat.long_operation(), zipfile.ZipFile(self._order["snapshot"]) as archive:
                archive.extractall(self._files)
        with socket.create_server(str(self._post / "socket"), family=socket.AF_UNIX) as listener:
            process = self._start()
            self._serve(listener, process)
        if self._released:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(EXIT_SECONDS)
            return "stopped"
        return self._judge(process.wait())

    def _start(self) -> "subprocess.Popen[bytes]":
        order, spec = self._order, self._spec
        code = Path(order["code"]) if order["code"] else None
        environment = requirements.environment_for(code) if code else None
        told = spec.model_dump(mode="json", include={"steps", "params", "snapshots"}) | {
            "seed": spec.seeds[0],
            "folder": str(self._files),
            "resumed": bool(order["snapshot"]),
            **{key: order[key] for key in ("id", "step", "pause_at")},
        }
        (self._post / "run.json").write_text(json.dumps(told))
        programs = [*([environment.python] if environment else []), Path(sys.executable)]
        variables = {
            "PATH": _before("PATH", [program.parent for program in programs]),
            "PYTHONPATH": _before("PYTHONPATH", [code, code / "src"] if code else []),
            "PYTHONUNBUFFERED": "1",
            **dict.fromkeys(
                ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), spec.resources.cpus
            ),
            "RLDECK_RUN": self._post,
            "RLDECK_SEED": spec.seeds[0],
            "RLDECK_FILES": self._files,
        }
        words = spec.words()
        log.info("Running from step %s: %s", f"{self._step:,}", shlex.join(words))
        try:
            process = subprocess.Popen(
                words,
                cwd=code or self._files,
                env=os.environ | {name: str(value) for name, value in variables.items()},
            )
        except OSError as error:
            raise RLCoreError(f"The command cannot be started: {words[0]}: {error.strerror}.") from None
        runtime = {"device": "cuda" if order["gpu"] else "cpu", "execution": "script"}
        started = {"runtime": runtime, "approximate": [OWN_STATE] if order["resumed"] else []}
        self._reporter.say(started=started, script_pid=process.pid)
        return process

    def _serve(self, listener: socket.socket, process: "subprocess.Popen[bytes]") -> None:
        """Until the script has ended and all that it sent is read, or has saved for a stop."""
        with selectors.DefaultSelector() as selector:
            selector.register(listener, selectors.EVENT_READ, listener)
            while not self._released:
                ended = process.poll() is not None
                ready = [key.data for key, _ in selector.select(0 if ended else TICK_SECONDS)]
                if ended and not ready:
                    return
                for source in ready:
                    if source is listener:
                        source = listener.accept()[0]
                        selector.register(source, selectors.EVENT_READ, source)
                    elif not self._read(source):
                        selector.unregister(source)
                self._beat_if_busy()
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
        *lines, self._unfinished[source] = (self._unfinished.get(source, b"") + data).split(b"\n")
        for message in map(json.loads, lines):
            if not self._released:
                self._hear(message, source)
        return bool(data)

    def _hear(self, message: Message, source: socket.socket) -> None:
        self._saves |= message["saves"]
        self._error = message.get("error") or self._error
        for name, step, value, at in message["points"]:
            self._note(Point(name, step, float(value)), at)
        self._step = max(self._step, message["step"])
        self._reporter.add(Report(self._step, [], snapshot_due=False))
        if message.get("saved"):
            self._keep_files()
            self._released = self._stopping
            with contextlib.suppress(ConnectionError):
                send(source, stop=self._released)

    def _note(self, point: Point, at: float) -> None:
        if point.name not in self._names:
            if not (0 < len(point.name) <= 200 and point.name.isprintable()):
                raise RLCoreError(
                    f"A metric's name is 1 to 200 printable characters, not {point.name[:60]!r}."
                )
            if len(self._names) == MAX_SERIES:
                raise RLCoreError(f"A run may have {MAX_SERIES:,} metrics at most.")
            self._names.add(point.name)
        if point.name == "eval/return":
            self._evaluated = point
        self._reporter.add_points([point], at)

    def _ask_to_stop(self) -> None:
        (self._post / "save").touch()
        # A script that never looks at `should_save` gets what a batch system would send it.
        if not (self._saves or self._terminated or self._released):
            self._terminated = True
            for process in psutil.Process().children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    process.terminate()

    def _beat_if_busy(self) -> None:
        """A script may compute for long without a word. One that neither reports nor computes has hung."""
        then, before = self._busy
        if (now := time.monotonic()) - then >= 1:
            used = 0.0
            for process in psutil.Process().children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    used += sum(process.cpu_times()[:4])
            if used - before > BUSY_SHARE * (now - then):
                heartbeat.beat()
            self._busy = now, used

    def _judge(self, code: int) -> str:
        if code == -signal.SIGKILL:
            # The supervisor tells a kill from a lack of memory, and tries again.
            self._reporter.say()
            os.kill(os.getpid(), signal.SIGKILL)
        if code == 0 and not self._error:
            self._keep_files()
            return "stopped" if self._terminated else "succeeded"
        if self._terminated:
            # Its files may be half written, so the last snapshot stands.
            return "stopped"
        how = f"crashed with {signal_name(-code)}" if code < 0 else f"exited with code {code}"
        raise RLCoreError(self._error or f"The script {how}.")

    def _keep_files(self) -> None:
        with heartbeat.long_operation():
            files = sorted(path for path in self._files.rglob("*") if path.is_file())
            hashes = {path.relative_to(self._files).as_posix(): file_sha256(path) for path in files}
            digest = hashlib.sha256(json.dumps(hashes).encode()).hexdigest()
            if not files or (self._step, digest) in self._kept[-1:]:
                return
            self._kept.append((self._step, digest))
            path = Path(self._order["folder"], f"step-{self._step}-{len(self._kept)}.zip")
            with zipfile.ZipFile(path, "w", strict_timestamps=False) as archive:
                for name in hashes:
                    archive.write(self._files / name, name)
        score = self._evaluated.value if self._evaluated and self._evaluated.step == self._step else None
        self._reporter.say(saved={"path": str(path), "eval_return": score, "files_sha256": digest})


def _before(variable: str, folders: list[Path]) -> str:
    return os.pathsep.join(filter(None, [*map(str, folders), os.environ.get(variable)]))
