"""Downloads an actor's new policy versions and uploads its episodes. Rollouts never wait for it."""

import logging
import re
from pathlib import Path

import httpx

from rldeck.actor.folder import ActorFolder, CachedPolicy
from rldeck.errors import ClientError, Refused, Unreachable
from rldeck.routes import policy_path
from rldeck.session import Session

log = logging.getLogger("rldeck")

# The file itself is at fault, so a retry cannot succeed.
BAD_FILE_STATUSES = (413, 422)


class ActorSync:
    def __init__(self, session: Session, policy_name: str, folder: ActorFolder) -> None:
        self._session, self._path, self._folder = session, policy_path(policy_name), folder
        self.latest_policy = folder.cached_policy()
        self.refused_files = 0
        self.busy = False
        self.last_error = ""
        """Why the last sync failed, if a later one may succeed."""

    def run_once(self) -> None:
        """Syncs in both directions. Raises `Refused` once the token is revoked or the policy deleted."""
        self.busy = True
        try:
            try:
                self._download_policy()
            finally:
                for file in self._folder.pending_files():
                    self._upload(file)
        except Refused as refusal:
            if refusal.problem["status"] in (401, 403, 404):
                raise
            self._set_error(str(refusal))
        except ClientError as error:
            self._set_error(str(error))
        else:
            self._set_error("")
        finally:
            self.busy = False

    def _set_error(self, error: str) -> None:
        if bool(error) != bool(self.last_error):
            log.warning("%s", f"{error} Episodes are kept on disk." if error else "The server is back.")
        self.last_error = error

    def _download_policy(self) -> None:
        headers = {"If-None-Match": f'"{self.latest_policy.sha256}"'} if self.latest_policy else {}
        with self._session.connection.stream("GET", f"{self._path}/settings", headers=headers) as reply:
            if reply.status_code == httpx.codes.NOT_MODIFIED:
                return
            reply.read()
            metadata = self._session.connection.json(reply)
        if not re.fullmatch(r"[0-9a-f]{64}", str(metadata.get("sha256"))):
            raise Unreachable("The server's reply names no policy.")
        policy = CachedPolicy(metadata["version"], metadata["sha256"])
        self._session.download(
            f"{self._path}/file", self._folder.policy_file(policy), policy.sha256, version=policy.version
        )
        self.latest_policy = policy

    def _upload(self, path: Path) -> None:
        try:
            with path.open("rb") as file:
                self._session.upload(f"{self._path}/episodes", "file", [(path.name, file)])
        except Refused as refusal:
            if refusal.problem["status"] not in BAD_FILE_STATUSES:
                raise
            self._folder.refused.mkdir(exist_ok=True)
            moved_to = path.replace(self._folder.refused / path.name)
            self.refused_files += 1
            log.error("The server refused some episodes. %s They are kept in %s.", refusal, moved_to)
        else:
            # A kill just before this line is safe: the server ignores a file that it already has.
            path.unlink()
