"""The rldeck-client package, which `make test-wheel` installs alone."""

import json
import subprocess
import tomllib

import pytest

from tests.rig.processes import ROOT

SCRIPT = """
import importlib.metadata, json, rldeck

with rldeck.track("light", params={"rate": 0.1}) as run:
    run.log({"episode/return": 5}, 1)
    run.log_file(rldeck.__file__)
client = rldeck.Client()
(trained,) = client.wait(client.submit({"algorithm": "ppo", "env": "CartPole-v1", "steps": 64}))
client.download(client.snapshots(trained)[-1])
packages = [package.name.lower() for package in importlib.metadata.distributions()]
print(json.dumps([run.id, client.files(run.id)[0].path, trained.state, packages]))
"""


def test_both_packages_have_one_version():
    whole, light = (
        tomllib.loads((ROOT / folder / "pyproject.toml").read_text()) for folder in (".", "client")
    )
    assert whole["project"]["version"] == light["project"]["version"]


@pytest.mark.local
def test_it_tracks_and_launches_with_few_packages(request, tmp_path):
    if not (python := request.config.getoption("--client-python")):
        pytest.skip("make test-wheel runs it")
    api, environment = map(request.getfixturevalue, ("api", "environment"))
    environment.pop("PYTHONPATH", None)
    printed = subprocess.check_output([python, "-c", SCRIPT], env=environment, cwd=tmp_path)
    run_id, file, state, packages = json.loads(printed)
    assert (api.curves(run_id), file, state) == ({"episode/return": ([1], [5])}, "__init__.py", "succeeded")
    assert len(packages) < 15
    assert {"rldeck-client", "torch", "django", "numpy"} & set(packages) == {"rldeck-client"}
