"""The exceptions of the client and the commands."""

from typing import Any


class CommandError(Exception):
    """An error that ends a command with its message, and without a traceback."""


class ClientError(CommandError):
    """The base class of every error that the client raises on purpose."""


class Unreachable(ClientError):
    """The server did not answer, or answered with a server error. A retry may succeed."""


class RetryLater(Unreachable):
    """The server is waiting for a worker to validate the user's code, or is rate limiting this user."""


class Refused(ClientError):
    """The server rejected the request with a 4xx status."""

    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__("\n".join(filter(None, [problem.get("traceback"), problem["detail"]])))
        self.problem = problem
        """The server's problem details: `status`, `detail`, and `errors` by field."""
