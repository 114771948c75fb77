import os
import platform
import shutil
import subprocess
import sys

import pytest

from scripts import check_python
from tests.rig.processes import ROOT


@pytest.mark.parametrize(
    ("system", "machine", "version", "words"),
    [
        ("Linux", "aarch64", "2.28", ""),
        ("Darwin", "arm64", "14.1", ""),
        ("Linux", "x86_64", "2.17", "glibc 2.28"),
        ("Linux", "ppc64le", "2.36", "Linux on ppc64le"),
        ("Darwin", "x86_64", "15.0", "Intel Macs"),
        ("Darwin", "arm64", "13.6", "macOS 14"),
    ],
)
def test_a_platform_without_wheels_is_named(system, machine, version, words, monkeypatch):
    answers = {"system": system, "machine": machine, "libc_ver": ("glibc", version), "mac_ver": (version,)}
    for name, answer in answers.items():
        monkeypatch.setattr(platform, name, lambda answer=answer: answer)
    assert words in (problem := check_python.problem())
    assert bool(problem) == bool(words)


def test_a_python_without_wheels_is_passed_over_and_a_broken_venv_replaced(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    (programs := tmp_path / "bin").mkdir()
    too_new = (
        "import runpy, sys; sys.version_info = (3, 15); runpy.run_path(sys.argv[1], run_name='__main__')"
    )
    (programs / "python3").write_text(f'#!/bin/sh\nexec {sys.executable} -c "{too_new}" "$@"\n')
    (programs / "python3").chmod(0o755)
    (programs / "dirname").symlink_to(shutil.which("dirname"))

    def install():
        variables = os.environ | {"PATH": str(programs), "PYTHON": ""}
        return subprocess.run(
            [tmp_path / "scripts/install", "venv"], env=variables, capture_output=True, text=True
        )

    refused = install()
    assert (refused.returncode, "Install Python 3.11 to 3.14" in refused.stderr) == (1, True)
    assert not (tmp_path / ".venv").exists()

    (programs / "python3.12").symlink_to(os.path.realpath(sys.executable))
    (tmp_path / ".venv/bin").mkdir(parents=True)
    (tmp_path / ".venv/bin/python").symlink_to(tmp_path / "removed")
    assert install().stdout.startswith("Making .venv")
    assert (again := install()).stdout == ""
    assert again.returncode == 0
