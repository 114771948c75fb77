import subprocess
import sys

import typer

from rldeck.cli import app
from tests.rig.processes import base_environment


def test_help_imports_nothing_heavy():
    result = subprocess.run(
        ["rldeck", "--help"],
        env=base_environment() | {"PYTHONPROFILEIMPORTTIME": "1"},
        capture_output=True,
        text=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "django", "numpy", "pydantic", "httpx", "rich.console"}


def test_submit_imports_neither_torch_nor_django():
    program = "import sys, rldeck.cli, rldeck.commands.submit; print({'torch', 'django'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_every_command_argument_and_option_has_a_help_text():
    def without_help(command):
        yield from (item.name for item in (command, *command.params) if not (item.help or item.hidden))
        for subcommand in getattr(command, "commands", {}).values():
            yield from without_help(subcommand)

    assert list(without_help(typer.main.get_command(app))) == []
