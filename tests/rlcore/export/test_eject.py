"""An ejected algorithm is the built-in one, on public names."""

import ast
import subprocess
import sys

import pytest

import rlcore
from rlcore import blocks
from rlcore.export.eject import eject
from rlcore.planning.resolve import resolve
from tests.probes import ALGORITHMS, EPISODIC, drifting
from tests.training import train


@pytest.fixture
def ejected(tmp_path, monkeypatch, trusted):
    monkeypatch.syspath_prepend(tmp_path)

    def ejected(name):
        source, experiment = eject(name, "my_copy")
        (tmp_path / "my_copy.py").write_text(source)
        return source, experiment

    yield ejected
    sys.modules.pop("my_copy", None)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_unchanged_it_trains_to_the_same_weights(name, ejected, tmp_path):
    _, experiment = ejected(name)
    spec = drifting(name, steps=400 if name in EPISODIC else 128, evaluation={"episodes": 4, "every": 0})
    built_in = train(spec, tmp_path / "built-in")
    copy = train(spec | {"algorithm": experiment["algorithm"]}, tmp_path / "copy")
    assert (copy.weights, copy.points) == (built_in.weights, built_in.points)
    assert any(metric.startswith("train/") for metric, _, _ in copy.points)
    # So its presets came along.
    assert resolve(experiment).params == resolve(experiment | {"algorithm": name}).params


@pytest.mark.parametrize("name", ALGORITHMS)
def test_it_imports_only_public_names_and_defines_each_name_once(name):
    tree = ast.parse(eject(name, "my_copy").source)
    public = {"rlcore": rlcore.__all__, "rlcore.blocks": blocks.__all__}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("rlcore"):
            assert {alias.name for alias in node.names} <= set(public[node.module])
        if isinstance(node, ast.Import):
            assert not any(alias.name.startswith("rlcore") for alias in node.names)
        if isinstance(node, ast.Attribute) and node.attr.startswith("_") and not node.attr.endswith("__"):
            assert ast.unparse(node.value) in ("self", "torch") or node.attr in ("_asdict", "_replace")
    defined = [node.name for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    defined += [ast.unparse(node.targets[0]) for node in tree.body if isinstance(node, ast.Assign)]
    assert len(defined) == len(set(defined))


def test_no_copy_has_an_undefined_or_unused_name(tmp_path):
    for index, name in enumerate(ALGORITHMS):
        (tmp_path / f"copy_{index}.py").write_text(eject(name, "my_copy").source)
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select", "F", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout
