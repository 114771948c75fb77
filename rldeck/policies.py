"""`Client.policies`: the published policies that remote actors run."""

from typing import Any

from rldeck.replies import Policy, RunSummary, Snapshot
from rldeck.routes import policy_path
from rldeck.session import Session


class PolicyClient:
    def __init__(self, session: Session) -> None:
        self._session = session

    def all(self) -> list[Policy]:
        return [Policy(**row) for row in self._session.paginate("/policies")]

    def get(self, name: str) -> Policy:
        return Policy(**self._session.get(policy_path(name)))

    def publish(
        self,
        name: str,
        snapshot: str | Snapshot | None = None,
        *,
        best_of: str | RunSummary | None = None,
        dataset: str | None = None,
    ) -> Policy:
        """Publishes a snapshot's policy. With `best_of`, the name follows that run's best snapshot."""
        ids = {"snapshot": getattr(snapshot, "id", snapshot), "run": getattr(best_of, "id", best_of)}
        return Policy(**self._session.request("POST", "/policies", {"name": name, "dataset": dataset} | ids))

    def versions(self, name: str) -> list[dict[str, Any]]:
        """The versions, oldest first, each with the returns of its `evaluation` and `exploring` episodes."""
        return list(self._session.paginate(f"{policy_path(name)}/versions"))

    def roll_back(self, name: str, version: int | None = None) -> Policy:
        return Policy(**self._session.request("POST", f"{policy_path(name)}/rollback", {"version": version}))

    def token(self, name: str, actor: str) -> str:
        """Creates a token that can only download this policy and upload its episodes."""
        return str(self._session.request("POST", f"{policy_path(name)}/tokens", {"name": actor})["token"])

    def delete(self, name: str) -> None:
        """Deletes a published policy with its versions and tokens. Its dataset stays."""
        self._session.request("DELETE", policy_path(name))

    # An older name, which keeps working.
    withdraw = delete
