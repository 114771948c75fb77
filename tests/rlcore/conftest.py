import pytest

from rlcore.core import references


@pytest.fixture
def trusted():
    with references.trusted():
        yield
