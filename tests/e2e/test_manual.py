"""The examples in the README and the docs."""

import re
import shlex
import shutil
import textwrap
from types import SimpleNamespace

import gymnasium
import pytest
import typer
from django.utils.text import slugify
from stable_baselines3 import PPO

import rlcore
import rldeck
from rlcore.spec import text
from rldeck.cli import app
from tests.recordings import recorded
from tests.rig.processes import ROOT
from tests.training import tiny_spec, train
from tests.webapp.test_code import zipped

pytestmark = pytest.mark.local

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def blocks(language):
    fenced = re.compile(rf"^ *```{language}\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
    return [
        (page.stem, textwrap.dedent(block)) for page in PAGES for block in fenced.findall(page.read_text())
    ]


def test_every_link_leads_to_a_file_and_a_heading():
    for page in PAGES:
        for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            file = page.parent / target if target else page
            assert file.exists(), (page.name, target)
            if heading:
                assert heading in map(slugify, re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)), (
                    page.name
                )


def test_every_command_has_the_options_and_the_files_that_it_is_shown_with(monkeypatch):
    monkeypatch.chdir(ROOT)
    lines = re.findall(
        r"(?:^|[ /])rldeck ([a-z].*)", "".join(block for _, block in blocks("sh")), re.MULTILINE
    )
    commands = [words for line in lines if (words := shlex.split(line, comments=True))[0] != "installed:"]
    assert len(commands) > 15
    for words in commands:
        assert all((ROOT / word).exists() for word in words if word.startswith("examples/"))
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        # A path in the reader's home stands for any that exists.
        command.make_context("rldeck", ["." if word.startswith("~/") else word for word in words])


def test_every_setting_is_in_the_manual():
    names = re.findall(r'env\.\w+\("(\w+)"', (ROOT / "webapp/settings.py").read_text())
    manual = (ROOT / "docs/configuration.md").read_text()
    assert [name for name in names if f"`RLDECK_{name}`" not in manual] == []


def test_every_spec_is_accepted(api, deck, tmp_path):
    deck.datasets.upload("pendulum", recorded("Pendulum-v1"))
    snapshot = deck.upload(train(tiny_spec("sac", "Pendulum-v1", 8), tmp_path).snapshots.popitem()[1])
    files = {path.name: path.read_text() for path in (ROOT / "examples/own_code").glob("*.py")}
    code = api.http.post("/code", files={"file": zipped(files)}).json()["sha256"]
    specs = [text.parse(block.encode(), "yaml") for _, block in blocks("yaml")]
    specs += map(text.read_file, ROOT.glob("examples/*.*ml"))
    for spec in (spec for spec in specs if spec.keys() & {"algorithm", "command"}):
        spec |= {"start_from": snapshot.id} if "start_from" in spec else {}
        spec |= {"code": code} if ":" in spec.get("env", "") else {}
        deck._session.change("POST", "/sweeps/check" if "sweep" in spec else "/experiments/check", spec)


def test_every_piece_of_python_runs(stack, api, tmp_path, monkeypatch):
    """On budgets of 64 steps, and with the files and names that their pages speak of."""
    monkeypatch.chdir(tmp_path)
    for name, value in {"URL": stack.url, "TOKEN": api.token, "DATA": str(tmp_path / "data")}.items():
        monkeypatch.setenv(f"RLDECK_{name}", value)
    examples = [(page, block) for page, block in blocks("python") if page != "CONTRIBUTING"]
    for number, (page, block) in enumerate(examples):
        (folder := tmp_path / str(number)).mkdir()
        monkeypatch.chdir(folder)
        (folder / "experiment.yaml").write_text(text.to_yaml(tiny_spec()))
        for name in set(re.findall(r'"([\w-]*step-\d+\.zip)"', block)):
            env = "Pendulum-v1" if "Pendulum-v1" in block else "CartPole-v1"
            shutil.copy(train(tiny_spec(env=env, steps=16), tmp_path / "trained").snapshots[16], name)
        names = {"rldeck": rldeck, "rlcore": rlcore, "gymnasium": gymnasium, "build": Counter}
        names["model"] = PPO("MlpPolicy", "CartPole-v1", n_steps=64, n_epochs=1, device="cpu")
        small = re.sub(r"\b\d+_000\b", "64", block).replace("rldeck.track()", "rldeck.track(steps=3)")
        exec(compile(small, f"{page}.md", "exec"), names)


class Counter(SimpleNamespace):
    """Stands for the model in a user's script."""

    def __init__(self, seed):
        super().__init__(step=0)

    def train_a_little(self):
        self.step += 1
        return self.step
