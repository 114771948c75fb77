"""What the client and the commands raise. A command ends with the message, and no traceback."""

from typing import Any


class CommandError(Exception):
    pass


class ClientError(CommandError):
    """Whatever the client raises on purpose."""


class Unreachable(ClientError):
    """The server did not answer, or could not. It may later."""


class Pending(Unreachable):
    """The server waits for a worker to check a user's code, or has had too many requests."""


class Refused(ClientError):
    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__("\n".join(filter(None, [problem.get("traceback"), problem["detail"]])))
        self.problem = problem
        """The server's problem details: `status`, `detail`, and `errors` by field."""
