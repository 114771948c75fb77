"""The platforms that the README names, against the package index's wheels."""

import os
import subprocess

import pytest

from scripts.check_python import NEWEST, OLDEST, OLDEST_GLIBC, OLDEST_MACOS
from tests.rig.processes import ROOT

pytestmark = pytest.mark.deploy
LINUX = "manylinux_{}_{}".format(*OLDEST_GLIBC)
PYTHONS = [f"3.{minor}" for minor in range(OLDEST[1], NEWEST[1] + 1)]


def resolves(python, platform, macos=OLDEST_MACOS):
    command = ["uv", "pip", "compile", "--quiet", "--only-binary=:all:", "--constraint=constraints.txt"]
    command += [f"--python-version={python}", f"--python-platform={platform}", "pyproject.toml"]
    variables = os.environ | {"MACOSX_DEPLOYMENT_TARGET": f"{macos}.0"}
    result = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
    assert not result.returncode or "No solution found" in result.stderr, result.stderr
    return not result.returncode


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("platform", [f"x86_64-{LINUX}", f"aarch64-{LINUX}", "aarch64-apple-darwin"])
def test_the_pins_have_wheels_wherever_make_goes_ahead(python, platform):
    assert resolves(python, platform)


def test_they_have_none_where_it_refuses():
    assert not resolves(f"3.{NEWEST[1] + 1}", f"x86_64-{LINUX}")
    assert not resolves("3.12", "x86_64-manylinux_2_17")
    assert not resolves("3.12", "x86_64-apple-darwin")
    assert not resolves("3.12", "aarch64-apple-darwin", OLDEST_MACOS - 1)


def test_the_readme_names_them():
    readme = (ROOT / "README.md").read_text()
    for words in (
        f"Python {PYTHONS[0]} to {PYTHONS[-1]}",
        f"macOS {OLDEST_MACOS}",
        "glibc {}.{}".format(*OLDEST_GLIBC),
    ):
        assert words in readme
