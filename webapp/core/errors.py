"""Errors that several packages raise, about the state of things and not about what was typed."""

from rlcore.core.errors import Problem, SpecError


class Forbidden(SpecError):
    """The user lacks a permission that this field needs."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(Problem(field, message))


class Pending(Exception):
    """A worker has yet to answer. The same request, made again, goes on waiting."""


class Conflict(Exception):
    """The present state forbids this. The message is for users."""


class LeaseLost(Exception):
    """The attempt is no longer the job's present one, so its worker may change nothing."""


class Unavailable(Exception):
    """A service cannot be reached. The call may have taken effect, and should be made again."""

    def __init__(self, service: str, cause: str) -> None:
        super().__init__(f"Cannot reach {service}: {cause}")
        self.service, self.cause = service, cause
