"""A watchdog that stops `rldeck up`'s services when its standard input closes, even if `up` was killed.

Each line of input lists their process ids, in the order in which they should stop.
"""

import contextlib
import shutil
import sys
import time

import psutil

GRACE_SECONDS = 10


def _alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def stop(process: psutil.Process, timeout: float) -> None:
    with contextlib.suppress(psutil.Error):
        process_tree = [process, *process.children(recursive=True)]
        process.terminate()
        deadline = time.monotonic() + timeout
        while _alive(process) and time.monotonic() < deadline:
            time.sleep(0.02)
        for member in filter(_alive, process_tree):
            with contextlib.suppress(psutil.Error):
                member.kill()


def main(timeout: float, socket_folder: str) -> None:
    processes: list[psutil.Process] = []
    for line in sys.stdin:
        processes = []
        for pid in line.split():
            # Looked up now, so that an id that is later reused is never signalled.
            with contextlib.suppress(psutil.Error):
                processes.append(psutil.Process(int(pid)))
    for process in processes:
        stop(process, timeout + GRACE_SECONDS)
    shutil.rmtree(socket_folder, ignore_errors=True)


if __name__ == "__main__":
    main(float(sys.argv[1]), sys.argv[2])
