from tests.webapp.conftest import project, reported, submit, user  # noqa: F401
