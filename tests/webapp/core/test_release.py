import pytest
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from webapp.core import schema


def test_a_database_of_another_release_is_refused_with_the_way_out(db):
    schema.check_database()
    recorder = MigrationRecorder(connection)
    recorder.record_unapplied("people", "0001_initial")
    with pytest.raises(schema.VersionMismatch, match="Upgrade the server first"):
        schema.check_database()
    recorder.record_applied("runs", "9999_later")
    with pytest.raises(schema.VersionMismatch, match=r"newer rldeck.*runs\.9999_later"):
        schema.check_database(may_be_older=True)
