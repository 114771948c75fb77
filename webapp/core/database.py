"""Recognises a database that is down, and waits for it to come back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from django.db import InterfaceError, InternalError, OperationalError, connection

from webapp.core.errors import Unavailable
from webapp.core.retry import first_line, retry

DATABASE_DOWN = (OperationalError, InterfaceError, InternalError)
Result = TypeVar("Result")


@contextmanager
def outage_as_unavailable() -> Iterator[None]:
    """Turns a database outage into `Unavailable`, and drops the connection so that a retry opens another."""
    try:
        yield
    except DATABASE_DOWN as error:
        connection.close()
        raise Unavailable("the database", first_line(error)) from error


def retry_database(action: Callable[[], Result]) -> Result:
    """Repeats `action` until the database answers. It may have taken effect before it failed."""
    return retry(outage_as_unavailable()(action))
