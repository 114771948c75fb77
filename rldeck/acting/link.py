"""An actor's dealings with the server. They run beside the playing, which never waits for them."""

import logging
import re
from pathlib import Path

import httpx

from rldeck.acting.home import Held, Home
from rldeck.errors import ClientError, Refused, Unreachable
from rldeck.recordings import policy_path
from rldeck.session import Session

log = logging.getLogger("rldeck")

# The file itself is at fault, so sending it again is no use.
BAD_FILE = (413, 422)


class Link:
    def __init__(self, session: Session, name: str, home: Home) -> None:
        self._session, self._path, self._home = session, policy_path(name), home
        self.newest = home.checked_copy()
        self.refusals = 0
        self.trouble = ""
        """Why the last exchange failed, if it may go better later."""

    def exchange(self) -> None:
        """It raises `Refused` once the token or the name is gone."""
        try:
            try:
                self._fetch()
            finally:
                for file in self._home.waiting():
                    self._send(file)
        except Refused as refusal:
            if refusal.problem["status"] in (401, 403, 404):
                raise
            self._note(str(refusal))
        except ClientError as error:
            self._note(str(error))
        else:
            self._note("")

    def _note(self, trouble: str) -> None:
        if bool(trouble) != bool(self.trouble):
            log.warning("%s", f"{trouble} Episodes wait on disk." if trouble else "The server answers again.")
        self.trouble = trouble

    def _fetch(self) -> None:
        headers = {"If-None-Match": f'"{self.newest.sha256}"'} if self.newest else {}
        with self._session.connection.stream("GET", f"{self._path}/settings", headers=headers) as reply:
            if reply.status_code == httpx.codes.NOT_MODIFIED:
                return
            reply.read()
            settings = self._session.connection.json(reply)
        if not re.fullmatch(r"[0-9a-f]{64}", str(settings.get("sha256"))):
            raise Unreachable("The server's answer names no policy.")
        held = Held(settings["version"], settings["sha256"])
        self._session.download(
            f"{self._path}/file", self._home.file_of(held), held.sha256, version=held.version
        )
        self.newest = held

    def _send(self, file: Path) -> None:
        try:
            with file.open("rb") as opened:
                self._session.upload(f"{self._path}/episodes", "file", [(file.name, opened)])
        except Refused as refusal:
            if refusal.problem["status"] not in BAD_FILE:
                raise
            self._home.refused.mkdir(exist_ok=True)
            kept = file.replace(self._home.refused / file.name)
            self.refusals += 1
            log.error("The server refused some episodes. %s They are kept in %s.", refusal, kept)
        else:
            # Were it killed just before this, the server would know the file when it came again.
            file.unlink()
