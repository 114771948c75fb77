"""What a trainer process does: follow one order to train, play, probe or run a script, and report on it."""

import errno
import faulthandler
import json
import logging
import math
import os
import random
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch

import rlcore
from rlcore.core import references
from rlcore.core.errors import CodeError, RLCoreError
from rlcore.core.plugins import load_plugins
from rlcore.planning.inputs import Inputs
from rlcore.planning.validation import ValidationRequest, validate_experiment
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec.plan import Plan
from rlcore.training.evaluation import evaluate
from rlcore.training.loop import Training
from worker.trainer import requirements
from worker.trainer.channel import Message
from worker.trainer.reporter import Reporter
from worker.trainer.script import Script

log = logging.getLogger(__name__)

# The rest of a run's share of a GPU is for CUDA's own context, which torch does not count.
CAPPED_PART_OF_SHARE = 0.9


def run_trainer(channel: socket.socket, order: Message | None = None) -> None:
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    for package in ("rlcore", "worker"):
        logging.getLogger(package).setLevel(logging.INFO)
    channel.set_inheritable(False)
    lines, stop = channel.makefile("rb"), threading.Event()
    order = order or dict(json.loads(lines.readline()))
    # Before anything touches CUDA. Empty, it hides every GPU.
    os.environ["CUDA_VISIBLE_DEVICES"] = order["gpu"]
    threading.Thread(target=_listen, args=(lines, stop), daemon=True).start()
    reporter = Reporter(channel)
    try:
        if "script" in order:
            reporter.say(ended=Script(order, reporter, stop).run())
            return
        if order["code"]:
            _enter_code(order, reporter)
        with references.trusted() if order["trusted"] else nullcontext():
            reporter.say(**_follow(order, reporter, stop))
    except BaseException as error:
        if isinstance(error, CodeError):
            print(error.traceback, file=sys.stderr)
        elif not isinstance(error, RLCoreError):
            traceback.print_exc()
        reporter.say(ended="failed", error=_explain(error))


def _enter_code(order: Message, reporter: Reporter) -> None:
    """With packages of its own, the order goes on in a fresh interpreter: this one has others loaded."""
    code = Path(order["code"])
    if "packages" not in order and (environment := requirements.environment_for(code)):
        file = code.with_name("order.json")
        file.write_text(json.dumps(order | {"packages": environment.packages}))
        reporter.hand_over([str(environment.python), "-P", "-u", "-m", "worker.trainer", str(file)])
    # They may be in the worker's own folder.
    load_plugins()
    os.chdir(code)
    # Or they would hide a user's worker.py. All that this process needs of them is loaded.
    for name in [name for name in sys.modules if name.partition(".")[0] == "worker"]:
        del sys.modules[name]


def _follow(order: Message, reporter: Reporter, stop: threading.Event) -> Message:
    if "probe" in order:
        findings = [
            validate_experiment(ValidationRequest.model_validate(question), dry_run=not index).model_dump(
                mode="json"
            )
            for index, question in enumerate(order["probe"])
        ]
        return {"findings": findings, "ended": "succeeded"}
    if "play" in order:
        returns = _play(Path(order["snapshot"]), order["trusted"], **order["play"])
        return {"returns": returns, "ended": "succeeded"}
    return _train(order, reporter, stop)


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


def _play(
    snapshot: Path,
    trusted: bool,
    episodes: int,
    seed: int,
    video: str | None,
    recording: str = "",
    noise: float = 0,
) -> list[float]:
    _seed_globals(seed)
    if recording:
        return rlcore.record(
            snapshot, recording, episodes=episodes, seed=seed, noise=noise, trust_code=trusted
        )
    if not video:
        return evaluate(snapshot, episodes=episodes, seed=seed, trust_code=trusted)
    # Only now, so that trainers do not carry the video library.
    from rlcore.export.video import record_video

    return record_video(SnapshotFile(snapshot), Path(video), episodes, seed)


def _train(order: Message, reporter: Reporter, stop: threading.Event) -> Message:
    plan = Plan.model_validate(order["plan"])
    _seed_globals(plan.seed)
    if order["gpu"] and torch.cuda.is_available():
        torch.cuda.set_per_process_memory_fraction(plan.spec.resources.gpu_share * CAPPED_PART_OF_SHARE)

    snapshot = SnapshotFile(Path(order["snapshot"])) if order["snapshot"] else None
    inputs = Inputs(list(map(Path, order["dataset"])), order["start"] and Path(order["start"]))
    with Training(plan, snapshot, order.get("packages", ""), inputs) as training:
        device, mode = training.runtime["device"], training.runtime["execution"]
        log.info("Training from step %s on %s, %s.", f"{training.step:,}", device, mode)
        reporter.say(started={"runtime": training.runtime, "approximate": training.approximate})
        pause_at = order["pause_at"] or math.inf
        if training.step >= pause_at and not training.finished:
            return {"ended": "stopped"}
        for report in training.run(reporter.add_points):
            reporter.add(report)
            if evaluated := [point.value for point in report.points if point.name == "eval/return"]:
                log.info("Step %s: evaluation return %.5g", f"{report.step:,}", evaluated[0])
            stopping = (stop.is_set() or report.step >= pause_at) and not training.finished
            if report.snapshot_due or stopping:
                path = Path(order["folder"], f"step-{report.step}.zip")
                training.save(path)
                reporter.say(saved={"path": str(path), "eval_return": next(iter(evaluated), None)})
            if stopping:
                return {"ended": "stopped"}
        return {"ended": "succeeded", "stopped_early": training.stopped_early}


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
