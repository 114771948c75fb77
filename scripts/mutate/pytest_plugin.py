"""A pytest plugin that keeps the cost of each mutant's test session low."""

import gc
import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest
from django.core.management import call_command
from django.db import connection
from django.urls import get_resolver
from pytest_django import DjangoDbBlocker


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Function]) -> None:
    """Runs the tests without a database first, since the first failure ends the session."""
    items.sort(key=lambda item: "db" in item.fixturenames)


def pytest_collection_finish() -> None:
    """Warms the fork server, which collects the tests once before it forks the mutants."""
    # Imports the views, which each mutant's first request would otherwise do.
    assert get_resolver().url_patterns
    # pytest collects garbage at the end of a session, which would visit every object of torch and Django.
    gc.freeze()


@pytest.fixture(scope="session")
def django_db_setup(
    django_test_environment: None,
    django_db_blocker: DjangoDbBlocker,
    tmp_path_factory: pytest.TempPathFactory,
    pytestconfig: pytest.Config,
) -> Iterator[None]:
    """Replaces pytest-django's fixture: the first session migrates a database, and later ones copy it."""
    template = Path(pytestconfig.rootpath, "migrated.sqlite3")
    database = tmp_path_factory.mktemp("database") / "test.sqlite3"
    connection.settings_dict["NAME"] = str(database)
    if template.exists():
        shutil.copy(template, database)
    else:
        with django_db_blocker.unblock():
            call_command("migrate", verbosity=0)
            connection.close()
        shutil.copy(database, template)
    yield
    shutil.rmtree(database.parent)
