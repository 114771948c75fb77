"""The connection to the database: its outages, and its time limit."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeVar

from django.db import InterfaceError, InternalError, OperationalError, connection, transaction

from rlcore.core import disk
from webapp.core.errors import Unavailable
from webapp.core.retry import first_line, retry

DATABASE_DOWN = (OperationalError, InterfaceError, InternalError)
DISK_FULL = "The server's disk is full. Delete snapshots or other files on it, and try again."
Result = TypeVar("Result")


def is_disk_full_error(error: Exception) -> bool:
    codes = {getattr(error.__cause__, name, None) for name in ("sqlite_errorname", "sqlstate")}
    return disk.is_full(error) or bool(codes & {"SQLITE_FULL", "SQLITE_IOERR_SHMSIZE", "53100"})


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
    connection.allows_long_transactions = True  # type: ignore[attr-defined]
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            # The server's own limit would hold until a transaction's first statement.
            cursor.execute("SET idle_in_transaction_session_timeout = 0")


def streamed_reads() -> AbstractContextManager[None]:
    """Lets `iterator` fetch rows as they are needed. On SQLite, a transaction would take the write lock."""
    return transaction.atomic() if connection.vendor == "postgresql" else nullcontext()


def retry_database(action: Callable[[], Result]) -> Result:
    """Repeats `action` until the database answers. It may have taken effect before it failed."""
    return retry(outage_as_unavailable()(action))
