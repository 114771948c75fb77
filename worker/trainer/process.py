"""What a trainer process does: follow one order to train or to play, and report on it."""

import errno
import faulthandler
import json
import logging
import os
import random
import signal
import socket
import threading
import time
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rlcore import pulse
from rlcore.agent import evaluate
from rlcore.errors import RLCoreError
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec.plan import Plan
from rlcore.training import Point, Report, Training
from worker.trainer.channel import Message, send

log = logging.getLogger(__name__)

REPORT_SECONDS = 0.1
# The rest of a run's share of a GPU is for CUDA's own context, which torch does not count.
CAPPED_PART_OF_SHARE = 0.9


class _Reporter:
    """Sends points in batches from a thread, so that a quick iteration pays for no message."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._lock = threading.Lock()
        self._points: dict[str, list[list[float]]] = {}
        self._step: int | None = None
        self._pulse = 0
        threading.Thread(target=self._keep_sending, daemon=True).start()

    def add(self, report: Report) -> None:
        if report.points:
            self.add_points(report.points)
        self._step = report.step

    def add_points(self, points: list[Point]) -> None:
        now = time.time()
        with self._lock:
            for name, step, value in points:
                self._points.setdefault(name, []).append([step, value, now])

    def say(self, **message: Any) -> None:
        """After every point so far."""
        with self._lock:
            points, self._points = self._points, {}
            gpu_memory = torch.cuda.memory_reserved() if torch.cuda.is_initialized() else 0
            send(self._channel, step=self._step, points=points, gpu_memory=gpu_memory, **message)

    def _keep_sending(self) -> None:
        while True:
            time.sleep(REPORT_SECONDS)
            # Silence is how the supervisor learns of a hang.
            if (now := pulse.read()) != self._pulse or self._points:
                self._pulse = now
                self.say()


def run_trainer(channel: socket.socket) -> None:
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    for package in ("rlcore", "worker"):
        logging.getLogger(package).setLevel(logging.INFO)
    lines = channel.makefile("rb")
    order, stop = json.loads(lines.readline()), threading.Event()
    # Before anything touches CUDA. Empty, it hides every GPU.
    os.environ["CUDA_VISIBLE_DEVICES"] = order["gpu"]
    threading.Thread(target=_listen, args=(lines, stop), daemon=True).start()
    reporter = _Reporter(channel)
    try:
        if "play" in order:
            reporter.say(returns=_play(Path(order["snapshot"]), **order["play"]), ended="succeeded")
        else:
            reporter.say(ended=_train(order, reporter, stop))
    except BaseException as error:
        if not isinstance(error, RLCoreError):
            traceback.print_exc()
        reporter.say(ended="failed", error=_explain(error))


def _listen(lines: Iterable[bytes], stop: threading.Event) -> None:
    try:
        for _ in lines:
            stop.set()
    finally:
        # The supervisor is gone, and another worker may already have this run.
        os.killpg(0, signal.SIGKILL)


def _seed_globals(seed: int) -> None:
    """rlcore draws from none of these, but a user's environment may, and all trainers inherit one state."""
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def _play(snapshot: Path, episodes: int, seed: int, video: str | None) -> list[float]:
    _seed_globals(seed)
    if not video:
        return evaluate(snapshot, episodes=episodes, seed=seed)
    # Only now, so that trainers do not carry the video library.
    from rlcore.film import film

    return film(SnapshotFile(snapshot), Path(video), episodes, seed)


def _train(order: Message, reporter: _Reporter, stop: threading.Event) -> str:
    plan = Plan.model_validate(order["plan"])
    _seed_globals(plan.seed)
    if order["gpu"] and torch.cuda.is_available():
        torch.cuda.set_per_process_memory_fraction(plan.spec.resources.gpu_share * CAPPED_PART_OF_SHARE)

    snapshot = SnapshotFile(Path(order["snapshot"])) if order["snapshot"] else None
    with Training(plan, snapshot) as training:
        device, mode = training.runtime["device"], training.runtime["execution"]
        log.info("Training from step %s on %s, %s.", f"{training.step:,}", device, mode)
        reporter.say(started={"runtime": training.runtime, "approximate": training.approximate})
        for report in training.run(reporter.add_points):
            reporter.add(report)
            if evaluated := [point.value for point in report.points if point.name == "eval/return"]:
                log.info("Step %s: evaluation return %.5g", f"{report.step:,}", evaluated[0])
            stopping = stop.is_set() and not training.finished
            if report.snapshot_due or stopping:
                path = Path(order["folder"], f"step-{report.step}.zip")
                training.save(path)
                reporter.say(saved={"path": str(path), "eval_return": next(iter(evaluated), None)})
            if stopping:
                return "stopped"
    return "succeeded"


def _explain(error: BaseException) -> str:
    detail = str(error).strip().partition("\n")[0][:1000]
    match error:
        case RLCoreError():
            return str(error)
        case torch.OutOfMemoryError():
            return "The run outgrew its share of the GPU's memory. Fork it with a larger resources.gpu_share."
        case MemoryError():
            return f"The trainer asked for more memory than the machine has. {detail}".strip()
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return "The worker's disk is full. Earlier snapshots are whole: free some space, then resume."
        case SystemExit(code=code):
            return f"The trainer exited with code {code or 0} before it had finished."
    return f"{type(error).__name__}: {detail}"
