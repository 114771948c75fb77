"""The fork server: imports torch once, leaves CUDA untouched, and forks a trainer for each request.

A request is three descriptors: the trainer's channel, its output, and a status socket that gets
its process id and later its exit code. When the worker goes, so does every trainer.
"""

import contextlib
import gc
import importlib
import os
import select
import signal
import socket
import sys
from typing import NoReturn

import torch

from rlcore.algorithms import registry
from rlcore.core.errors import RLCoreError
from rlcore.envs import catalog
from rlcore.optim import compiler
from rlcore.training import runtime
from worker.trainer.messages import Capabilities, Exited, Forked
from worker.trainer.process import run_trainer

DESCRIPTORS = 3


def serve(control: socket.socket) -> None:
    # Slurm sends it to all of a job's processes, and the trainers need time to save.
    signal.signal(signal.SIGTERM, lambda *_: None)
    importlib.import_module("torch._dynamo")
    _send_capabilities(control)
    # The collector would write to every object, and so copy the pages that trainers could share.
    gc.freeze()
    woken, waker = socket.socketpair()
    waker.setblocking(False)
    signal.set_wakeup_fd(waker.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    statuses: dict[int, socket.socket] = {}
    try:
        while True:
            readable, _, _ = select.select([control, woken], [], [])
            if woken in readable:
                woken.recv(4096)
                _reap(statuses)
            if control in readable:
                request, descriptors, _, _ = socket.recv_fds(control, 1, DESCRIPTORS)
                if not request:
                    return
                control.sendall(b"+")
                channel, output, status = (socket.socket(fileno=descriptor) for descriptor in descriptors)
                if not (pid := os.fork()):
                    _become_trainer(channel, output, status, [control, woken, waker, *statuses.values()])
                statuses[pid] = status
                channel.close()
                output.close()
    finally:
        signal.set_wakeup_fd(-1)
        for pid in statuses:
            _kill_group(pid)


def _send_capabilities(control: socket.socket) -> None:
    try:
        capabilities = Capabilities(
            runtime=runtime.machine(),
            compiler=compiler.missing_tool() is None,
            cuda=torch.version.cuda or "",
            algorithms=[algorithm.name for algorithm in registry.algorithms()],
            envs=catalog.installed_envs(),
        )
    except RLCoreError as error:
        sys.exit(str(error))
    control.sendall(capabilities.encode())


def _become_trainer(
    channel: socket.socket, output: socket.socket, status: socket.socket, inherited: list[socket.socket]
) -> NoReturn:
    try:
        # A group of its own, so that one signal ends it together with its environments.
        os.setsid()
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        status.sendall(Forked(pid=os.getpid()).encode())
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output.fileno(), stream.fileno())
        for other in (output, status, *inherited):
            other.close()
        run_trainer(channel)
    finally:
        # Never back into the server's loop.
        os._exit(0)


def _reap(statuses: dict[int, socket.socket]) -> None:
    for pid in list(statuses):
        ended, code = os.waitpid(pid, os.WNOHANG)
        if ended:
            _kill_group(pid)
            with statuses.pop(pid) as status, contextlib.suppress(ConnectionError):
                status.sendall(Exited(exit_code=os.waitstatus_to_exitcode(code)).encode())


def _kill_group(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
