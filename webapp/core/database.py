"""The connection to the database: its outages, and its time limit."""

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


def allow_long_transactions() -> None:
    """Lifts PostgreSQL's limit on idling in a transaction, which is meant for workers that freeze."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SET idle_in_transaction_session_timeout = 0")


def retry_database(action: Callable[[], Result]) -> Result:
    """Repeats `action` until the database answers. It may have taken effect before it failed."""
    return retry(outage_as_unavailable()(action))
