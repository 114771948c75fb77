"""Keeps the files that a script makes or changes in its working folder: while it runs, and at its end."""

import logging
import shutil
import threading
import time
from contextvars import copy_context
from itertools import count
from pathlib import Path

from rlcore.core.files import file_sha256
from webapp.core.errors import LeaseLost, Unavailable
from webapp.core.retry import first_line
from webapp.worker_interface.payloads import (
    MAX_PATH_BYTES,
    MAX_RUN_FILES,
    FileChange,
    KeptFile,
    RunAssignment,
    is_file_path,
)
from worker.batch_writer import BatchWriter
from worker.job_client import JobClient
from worker.trainer import working_folder
from worker.trainer.messages import ScriptCommand
from worker.trainer.working_folder import Version

log = logging.getLogger(__name__)

SCAN_SECONDS = 2
SHARE_OF_TIME = 0.02
# A checkpoint or a log changes all the time, and its last version is sent anyway.
RESEND_SECONDS = 600
MAX_LEFT_OUT_ROWS = 1000


class FileUploader:
    def __init__(
        self, job: JobClient, run: RunAssignment, command: ScriptCommand, writer: BatchWriter
    ) -> None:
        self._job, self._writer, self._max_bytes = job, writer, run.max_file_bytes
        self._folder, self._scratch = command.working_folder, Path(command.folder)
        self._at_start = working_folder.scan(self._folder)
        self._kept: dict[str, KeptFile] = dict(run.files)
        self._sent: dict[str, tuple[Version, float]] = {}
        """What this attempt has sent of each file, and when."""
        self._seen: dict[str, tuple[Version, float]] = {}
        """Each file at the last scan, and when it was first seen."""
        self._unstored: dict[str, str] = {}
        self._numbers, self._ended = count(1), threading.Event()
        self._thread = threading.Thread(target=copy_context().run, args=[self._scan_loop], daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._ended.set()
        self._thread.join()
        if self._writer.error:
            return
        left_out = self._sync(ended=True)
        for number, (path, (size, reason)) in enumerate(sorted(left_out.items())):
            shown = "".join(sign if sign.isprintable() else "?" for sign in path)[: MAX_PATH_BYTES // 4]
            shown = path if is_file_path(path.removesuffix("/")) and len(path) < MAX_PATH_BYTES else shown
            shown = self._writer.redactor.whole(shown)[:MAX_PATH_BYTES]
            self._writer.add_output(f"Not kept: {shown}. {reason}\n")
            if number < MAX_LEFT_OUT_ROWS:
                self._writer.add_file(FileChange(path=shown, size=size, left_out=reason))
        if (more := len(left_out) - MAX_LEFT_OUT_ROWS) > 0:
            self._writer.add_note(f"{more:,} more files were not kept. The log names them.")

    def _scan_loop(self) -> None:
        pause: float = SCAN_SECONDS
        try:
            while not self._ended.wait(pause):
                began = time.thread_time()
                self._sync(ended=False)
                pause = max(SCAN_SECONDS, (time.thread_time() - began) / SHARE_OF_TIME)
        except (LeaseLost, Unavailable):
            # The last scan meets the same, unless it has passed.
            pass
        finally:
            self._job.server.disconnect()

    def _sync(self, ended: bool) -> dict[str, tuple[int, str]]:
        """Gives what is not kept, with its size and the reason."""
        listing, now = working_folder.scan(self._folder), time.monotonic()
        made = {
            path: version
            for path, version in listing.files.items()
            if version != self._at_start.files.get(path)
        }
        left_out = {
            path: (0, reason) for path, reason in listing.others.items() if path not in self._at_start.others
        }
        for path in self._sent.keys() - listing.files.keys():
            del self._sent[path]
            self._drop(path)
        left_out |= self._beyond_limits(made)
        for path, version in made.items():
            before, first_seen = self._seen.get(path, (None, now))
            sent, sent_at = self._sent.get(path, (None, first_seen))
            self._seen[path] = version, first_seen
            is_due = (not sent and before == version) or now - sent_at > RESEND_SECONDS
            needs_sending = sent != version or (ended and path in self._unstored)
            if path not in left_out and needs_sending and (ended or (is_due and not self._ended.is_set())):
                self._sent[path] = version, now
                self._send(path)
        unstored = {
            path: (made[path].size, reason) for path, reason in self._unstored.items() if path in made
        }
        return unstored | left_out

    def _beyond_limits(self, made: dict[str, Version]) -> dict[str, tuple[int, str]]:
        """The newest files come first, as the last model and the logs are among them."""
        sizes = {path: made[path].size for path in sorted(made, key=made.__getitem__, reverse=True)}
        sizes |= {path: file.size for path, file in self._kept.items() if path not in made}
        left_out, room, places = {}, self._max_bytes, MAX_RUN_FILES
        for path, size in sizes.items():
            if not is_file_path(path) or self._writer.redactor.whole(path) != path:
                left_out[path] = (
                    size,
                    "Its name is too long, or holds a secret or a sign that is not allowed.",
                )
            elif size > room or not places:
                limit = f"{self._max_bytes / 2**30:.3g} GB in {MAX_RUN_FILES:,} files"
                left_out[path] = size, f"A run keeps its newest files, up to {limit}."
                self._sent.pop(path, None)
                if self._kept.pop(path, None):
                    self._writer.add_file(FileChange(path=path, size=size, left_out=left_out[path][1]))
            else:
                room, places = room - size, places - 1
        return left_out

    def _drop(self, path: str) -> None:
        if self._kept.pop(path, None):
            self._writer.add_file(FileChange(path=path))

    def _send(self, path: str) -> None:
        # A copy, since the script may write on, and a store in a folder takes a file by a hard link.
        copy = self._scratch / f"file-{next(self._numbers)}"
        self._unstored.pop(path, None)
        try:
            shutil.copyfile(self._folder / path, copy)
            if secret := self._writer.redactor.found_in(copy):
                self._unstored[path] = f"It holds the secret {secret}."
            elif (file := KeptFile(size=copy.stat().st_size, sha256=file_sha256(copy))) != self._kept.get(
                path
            ):
                self._job.upload(copy)
                self._kept[path] = file
                self._writer.add_file(FileChange(path=path, file_name=copy.name, **dict(file)))
        except OSError as error:
            log.warning("Cannot store a script's file: %s", first_line(error))
            self._unstored[path] = f"It could not be stored: {error.strerror or first_line(error)}."
        finally:
            copy.unlink(missing_ok=True)
