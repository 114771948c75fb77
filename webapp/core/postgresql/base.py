"""Django's PostgreSQL backend with our session settings, in a form that PgBouncer's transaction mode keeps.

PgBouncer refuses startup options, and gives each transaction to whichever connection is free.
"""

from typing import Any

from django.conf import settings
from django.db.backends.postgresql import base
from psycopg.pq import TransactionStatus


class DatabaseWrapper(base.DatabaseWrapper):
    allows_long_transactions = False

    def init_connection_state(self) -> None:
        super().init_connection_state()
        with self.cursor() as cursor:
            # Compiling a list's query takes longer than running it.
            cursor.execute("SET jit = off")

    def create_cursor(self, name: str | None = None) -> Any:
        if not self.autocommit and self.connection.info.transaction_status == TransactionStatus.IDLE:
            # A worker that freezes inside a transaction must not hold its run's row for good.
            seconds = 0 if self.allows_long_transactions else max(settings.LOST_SECONDS, 5)
            self.connection.execute(f"SET LOCAL idle_in_transaction_session_timeout = {seconds * 1000:.0f}")
        return super().create_cursor(name)

    def chunked_cursor(self) -> Any:
        """A server-side cursor only within a transaction, since the next may be on another connection."""
        return self.cursor() if self.autocommit else super().chunked_cursor()
