"""Runs each check in a process of its own, since a CUDA error spoils a process for good."""

import contextlib
import multiprocessing
import os
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Literal, NamedTuple

Check = Callable[[], str]
"""Gives what it found, or raises."""
LONGEST_CHECK_SECONDS = 150
OUTPUT_KEPT = 4000

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["torch._dynamo", "tests.gpu_cases"])


class Result(NamedTuple):
    name: str
    verdict: Literal["passed", "failed", "not run"]
    text: str
    seconds: float = 0

    @property
    def summary(self) -> str:
        return self.text.partition("\n")[0].replace("|", "/")[:300]


def run_isolated(name: str, check: Check, deadline: float) -> Result:
    began = time.monotonic()
    if (allowed := min(deadline - began, LONGEST_CHECK_SECONDS)) <= 0:
        return Result(name, "not run", "The time was up.")
    ours, theirs = _context.Pipe()
    process = _context.Process(target=_child, args=(check, theirs))
    process.start()
    assert process.pid
    theirs.close()
    try:
        passed, text = ours.recv() if ours.poll(allowed) else (False, f"It did not end in {allowed:.0f} s.")
    except EOFError:
        process.join()
        passed, text = False, f"Its process ended with code {process.exitcode}."
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.join()
    return Result(name, "passed" if passed else "failed", text, time.monotonic() - began)


def _child(check: Check, parent: Connection) -> None:
    # A group of its own, so that what it starts ends with it.
    os.setsid()
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        os.dup2(output.fileno(), sys.stderr.fileno())
        try:
            parent.send((True, check()))
        except Exception as error:
            output.seek(0)
            details = f"{traceback.format_exc()}\n{output.read()[-OUTPUT_KEPT:]}"
            parent.send((False, f"{type(error).__name__}: {error}\n\n{details}"))
