"""The manual's examples, run against a real server."""

import os
import re
import shlex
import shutil
from itertools import takewhile
from unittest import mock

import pytest
import torch
import typer

from rlcore.spec import text
from rldeck.cli import app
from tests.docs.manual import PAGES, examples, name_of
from tests.docs.reader import Reader, shrunk
from tests.rig.processes import ROOT

pytestmark = pytest.mark.local

# CONTRIBUTING.md shows pieces of the source, which test_pages.py compares with it.
FOR_USERS = [page for page in PAGES if page.stem != "CONTRIBUTING"]
FINISHED_RUN = {"algorithm": "ppo", "env": "CartPole-v1", "steps": 1000}


def cases():
    """Each page with a program, and again under --full if it has slow ones."""
    for page in FOR_USERS:
        notes = {example.note for example in examples(page.read_text()) if example.is_program}
        if None in notes:
            yield pytest.param(page, [None], id=name_of(page))
        if "Slow" in notes:
            yield pytest.param(page, [None, "Slow"], id=f"{name_of(page)}-slow", marks=pytest.mark.full)


@pytest.fixture
def clone(tmp_path):
    """A folder that has the clone's examples, with their budgets shrunk."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("__pycache__"))
    for spec in tmp_path.glob("examples/**/*.*ml"):
        spec.write_text(shrunk(spec.read_text()))
    return tmp_path


@pytest.mark.parametrize(("page", "notes"), list(cases()))
def test_a_pages_examples_run_and_their_runs_succeed(page, notes, stack, api, deck, clone):
    chosen = [example for example in examples(page.read_text()) if example.file or example.note in notes]
    variables = {"RLDECK_URL": stack.url, "RLDECK_TOKEN": api.token, "no_proxy": "127.0.0.1"}
    if any(re.search(r"\$(RUN|EXPERIMENT)\b", example.text) for example in chosen):
        (run,) = deck.wait(deck.submit(FINISHED_RUN))
        variables |= {"RUN": run.id, "EXPERIMENT": run.experiment}
    environment = stack.environment("web") | variables
    earlier = {run.id for run in deck.runs(limit=1)}

    # On a busy machine, more threads spend seconds waiting for one another.
    torch.set_num_threads(1)
    reader = Reader(clone, environment)
    with mock.patch.dict(os.environ, environment):
        for example in chosen:
            reader.follow(example._replace(text=shrunk(example.text)))

    for run in deck.runs(limit=100):
        if run.id in earlier:
            break
        api.wait(run.id, "succeeded")


def test_only_budgets_are_shrunk():
    assert shrunk("50000 1_000_000 20_000 port 8000, 1e-4, 12345") == "500 10000 200 port 8000, 1e-4, 12345"


@pytest.mark.parametrize("guide", sorted(ROOT.glob("docs/guides/*.md")), ids=name_of)
def test_a_guide_opens_with_an_example_that_is_run(guide):
    opening = examples(guide.read_text().partition("\n## ")[0])
    assert any(example.is_program for example in opening)
    assert all(
        (example.is_program or example.file) and example.note in (None, "Slurm") for example in opening
    )


def test_every_spec_that_no_example_submits_is_accepted(deck):
    specs = [
        text.parse(example.text.encode(), "yaml")
        for page in FOR_USERS
        for example in examples(page.read_text())
        if example.language == "yaml" and not example.file
    ]
    specs = [spec for spec in specs if spec.keys() & {"algorithm", "command", "benchmark"}]
    assert len(specs) > 5
    for spec in [*specs, *map(text.read_file, ROOT.glob("examples/*.*ml"))]:
        if "start_from" in spec:
            (run,) = deck.wait(deck.submit(FINISHED_RUN))
            spec["start_from"] = deck.snapshots(run)[-1].id
        checks = {"sweep": deck.sweep_size, "benchmark": deck.benchmarks.check}
        next((check for key, check in checks.items() if key in spec), deck.check)(spec)


def test_every_command_that_is_mentioned_exists_with_its_options():
    """This covers the commands in the prose, and those in examples that cannot run here."""
    mentioned = re.compile(r"(?:`|^ *|(?:web|migrate) )rldeck ([a-z][^`\n]*)(?:`|$)", re.MULTILINE)
    lines = [
        line
        for page in PAGES
        for source in [
            *re.findall(r"`[^`\n]+`", page.read_text()),
            *(example.text for example in examples(page.read_text()) if example.language == "sh"),
        ]
        for line in mentioned.findall(source)
    ]
    assert len(lines) > 80
    top = typer.main.get_command(app)
    for line in lines:
        words, command = shlex.split(line, comments=True), top
        while hasattr(command, "commands") and words:
            assert words[0] in command.commands, line
            command = command.commands[words.pop(0)]
        options = {option for parameter in command.params for option in parameter.opts}
        # The rest is for another program.
        words = list(takewhile("--".__ne__, words))
        if command.name != "manage":
            assert {word for word in words if re.match(r"--|-\w$", word)} <= options, line
