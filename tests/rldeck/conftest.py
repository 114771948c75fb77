import json
import logging
import signal

import pytest
from typer.testing import CliRunner

from rlcore.spec import text
from rldeck.cli import app
from tests.rig.processes import base_environment


@pytest.fixture
def cli(monkeypatch, tmp_path):
    """Runs a command in this process and checks its exit code. Returns its JSON, or else all its output."""
    monkeypatch.setenv("RLDECK_DATA", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)
    # Commands install signal handlers and configure logging, which must not outlast the test.
    monkeypatch.setattr(signal, "signal", lambda number, handler: None)
    monkeypatch.setattr(logging, "basicConfig", lambda **options: None)
    levels = {logger: logger.level for logger in map(logging.getLogger, ("rlcore", "rldeck"))}

    def run(*arguments, code=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.output

    yield run
    for logger, level in levels.items():
        logger.setLevel(level)


@pytest.fixture
def environment(stack, tmp_path, monkeypatch):
    """Points this process at the test server, and returns the variables that do so for a child process."""
    variables = {
        "RLDECK_URL": stack.url,
        "RLDECK_TOKEN": stack.api.token,
        "RLDECK_DATA": str(tmp_path / "data"),
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return base_environment() | variables


@pytest.fixture
def spec_file(tmp_path):
    def write(spec):
        (tmp_path / "spec.yaml").write_text(text.to_yaml(spec))
        return tmp_path / "spec.yaml"

    return write
