"""A trainer process: it carries out one command to train, play, validate or run a script."""

import faulthandler
import logging
import math
import os
import signal
import socket
import sys
import threading
import traceback
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

import rlcore
from rlcore.algorithms.agent import load_agent
from rlcore.core import disk, references, tracked_points
from rlcore.core.errors import CodeError, RLCoreError
from rlcore.core.plugins import load_plugins
from rlcore.planning.inputs import Inputs
from rlcore.planning.validation import ValidationRequest, validate_experiment
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec import own_code
from rlcore.spec.plan import Plan
from rlcore.training import evaluation, runtime
from rlcore.training.loop import Point, Training
from worker.trainer import messages, requirements
from worker.trainer.reporter import Reporter, check_metric_name
from worker.trainer.script import ScriptProxy

log = logging.getLogger(__name__)

# A tracked metric may not mix with those that statistics read.
OWN_METRICS = ("episode/", "eval/", "train/", "time/", "system/")


def run_trainer(channel: socket.socket, first_line: bytes = b"") -> None:
    """Reads its command from `channel`, unless `first_line` holds that already."""
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    for package in ("rlcore", "worker"):
        logging.getLogger(package).setLevel(logging.INFO)
    channel.set_inheritable(False)
    lines, stop = channel.makefile("rb"), threading.Event()
    command = messages.decode(first_line or lines.readline())
    assert isinstance(command, messages.Command)
    # Before anything touches CUDA. Empty, it hides every GPU.
    os.environ["CUDA_VISIBLE_DEVICES"] = command.gpu
    threading.Thread(target=_listen, args=(lines, stop), daemon=True).start()
    reporter = Reporter(channel)
    try:
        reporter.send(_execute(command, reporter, stop))
    except BaseException as error:
        if isinstance(error, CodeError):
            print(error.traceback, file=sys.stderr)
        elif not isinstance(error, RLCoreError):
            traceback.print_exc()
        reporter.send(messages.Failed(error=_explain(error), is_fault=disk.is_full(error)))


def _execute(command: messages.Command, reporter: Reporter, stop: threading.Event) -> messages.Message:
    """Gives the trainer's last message."""
    if isinstance(command, messages.ScriptCommand):
        return ScriptProxy(command, reporter, stop).run()
    os.environ[tracked_points.VARIABLE] = command.run_id if isinstance(command, messages.RunCommand) else ""
    tracked_points.queue = deque() if isinstance(command, messages.RunCommand) else None
    if command.code:
        _enter_code(Path(command.code), command, reporter)
    with references.trusted() if command.trusted else nullcontext():
        match command:
            case messages.TrainCommand():
                with _saving_on_sigterm(stop):
                    return _train(command, reporter, stop)
            case messages.PlayCommand():
                return _play(command)
            case messages.ValidateCommand():
                return _validate(command)
            case messages.TryGpuCommand():
                return _try_gpu()
    raise TypeError(f"A trainer cannot execute a {type(command).__name__}.")


@contextmanager
def _saving_on_sigterm(stop: threading.Event) -> Iterator[None]:
    """Slurm sends SIGTERM to all of a job's processes at once, when it cancels or pre-empts the job."""
    received: list[int] = []

    def handle(number: int, _: object) -> None:
        if not received:
            received.append(number)
            stop.set()

    signal.signal(signal.SIGTERM, handle)
    # An environment must still be able to end the processes that it forks.
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    try:
        yield
    except Exception:
        if received:
            # The same signal may have ended a simulator, which is no fault of the run's.
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)
        raise


def _enter_code(code: Path, command: messages.Command, reporter: Reporter) -> None:
    """Moves into the user's folder. Code with packages of its own restarts in their interpreter."""
    if not command.packages and (environment := requirements.environment_for(code)):
        file = code.with_name("command.json")
        file.write_bytes(replace(command, packages=environment.packages).encode())
        reporter.exec([str(environment.python), "-P", "-u", "-m", "worker.trainer", str(file)])
    # Before the change of folder, as plugins may be in the worker's own.
    load_plugins()
    os.chdir(code)
    # Our modules would hide a user's worker.py. All that this process needs of them is loaded.
    for name in [name for name in sys.modules if name.partition(".")[0] == "worker"]:
        del sys.modules[name]


def _validate(command: messages.ValidateCommand) -> messages.Validated:
    results, tried = [], set()
    for request in map(ValidationRequest.model_validate, command.requests):
        # Of a sweep's many requests, one for each choice of code.
        code = own_code.agent_code(request.spec)
        results.append(validate_experiment(request, dry_run=code not in tried).model_dump(mode="json"))
        tried.add(code)
    return messages.Validated(results=results)


def _try_gpu() -> messages.GpuWorks:
    # Torch's own kernels and cuBLAS's are built apart.
    ones = torch.ones(8, 8, device="cuda")
    if (total := (ones @ ones).sum().item()) != 8**3:
        raise RLCoreError(f"A sum that should be {8**3} came out as {total}.")
    gpu = torch.cuda.get_device_properties(0)
    return messages.GpuWorks(name=gpu.name, memory=gpu.total_memory)


def _listen(lines: Iterable[bytes], stop: threading.Event) -> None:
    try:
        for message in map(messages.decode, lines):
            if isinstance(message, messages.Stop):
                stop.set()
    finally:
        # The supervisor is gone, and another worker may already have this run.
        os.killpg(0, signal.SIGKILL)


def _play(command: messages.PlayCommand) -> messages.Played:
    path, episodes, seed = Path(command.snapshot), command.episodes, command.seed
    if command.dataset:
        returns = rlcore.record(
            path,
            command.dataset,
            episodes=episodes,
            seed=seed,
            noise=command.noise,
            trust_code=command.trusted,
        )
        return messages.Played(returns=returns, metrics={})
    snapshot = SnapshotFile(path)
    spec = evaluation.spec_to_evaluate(snapshot, command.env_args, episodes=episodes)
    if command.video:
        # Only now, so that trainers do not carry the video library.
        from rlcore.export.video import record_video

        results = record_video(snapshot, spec, Path(command.video), seed)
    else:
        results = evaluation.evaluate_agent(load_agent(snapshot), spec, seed, snapshot.manifest.step)
    means = evaluation.eval_metrics(results, spec, evaluation.logged_names(snapshot.manifest.points))
    metrics = {name: means[name] for name in ("success", "shaped_return", *spec.log_info) if name in means}
    return messages.Played(returns=evaluation.returns_of(results), metrics=metrics)


def _train(command: messages.TrainCommand, reporter: Reporter, stop: threading.Event) -> messages.Message:
    plan = Plan.model_validate(command.plan)
    # Training seeds the generator of the CPU.
    torch.cuda.manual_seed_all(plan.seed)
    if command.gpu and torch.cuda.is_available():
        runtime.cap_gpu_memory(plan.spec.resources.gpu_share)

    snapshot = SnapshotFile(Path(command.snapshot)) if command.snapshot else None
    inputs = Inputs(
        list(map(Path, command.dataset)), Path(command.start_from) if command.start_from else None
    )
    with Training(plan, snapshot, command.packages, inputs) as training:
        device, mode = training.runtime["device"], training.runtime["execution"]
        log.info("Training from step %s on %s, %s.", f"{training.step:,}", device, mode)
        reporter.send(messages.Started(runtime=training.runtime, approximate=training.approximate))
        if snapshot:
            # Restoring the environments has replayed steps whose points the run has already.
            _take_tracked_points()
        pause_at = command.pause_at or math.inf
        if training.step >= pause_at and not training.finished:
            return messages.Stopped()
        for report in training.run(reporter.add_points):
            if points := report.points + _take_tracked_points():
                reporter.add_points(points)
            reporter.step = report.step
            if evaluated := [point.value for point in report.points if point.name == "eval/return"]:
                log.info("Step %s: evaluation return %.5g", f"{report.step:,}", evaluated[0])
            stopping = (stop.is_set() or report.step >= pause_at) and not training.finished
            if report.snapshot_due or stopping:
                path = Path(command.folder, f"step-{report.step}.zip")
                saved = messages.SnapshotSaved(
                    path=str(path), eval_return=next(iter(evaluated), None), score=report.score
                )
                training.finish_saving()
                reporter.send(messages.SnapshotBegun())
                training.save_soon(path, partial(reporter.send, saved))
            if stopping:
                return messages.Stopped()
        return messages.Succeeded(early_stop=training.stopped_early)


def _take_tracked_points() -> list[Point]:
    points = []
    while tracked_points.queue:
        name, step, value, _ = tracked_points.queue.popleft()
        check_metric_name(name)
        points.append(Point(f"tracked/{name}" if name.startswith(OWN_METRICS) else name, step, float(value)))
    return points


def _explain(error: BaseException) -> str:
    detail = str(error).strip().partition("\n")[0][:1000]
    match error:
        case RLCoreError():
            return str(error)
        case torch.OutOfMemoryError():
            return "The run outgrew its share of the GPU's memory. Fork it with a larger resources.gpu_share."
        case MemoryError():
            return f"The trainer asked for more memory than the machine has. {detail}".strip()
        case OSError() if disk.is_full(error):
            return "The worker's disk is full."
        case SystemExit(code=code):
            return f"The trainer exited with code {code or 0} before it had finished."
    return f"{type(error).__name__}: {detail}"
