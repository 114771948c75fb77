"""The command line's options, and which tests each of them selects."""

import gc
import os
from importlib.util import find_spec

import pytest

import tests.envs  # noqa: F401
from rlcore.envs.benchmarks import BENCHMARKS
from tests.scheduling import OverlapScheduling

pytest_plugins = ["tests.fixtures"]

# Markers of tests that need programs of their own, each selected by the option of its name.
OWN_SUITES = {"slurm", "deploy", "containers"}
EXTRAS = {"atari": ["ale_py", "cv2"], "box2d": ["Box2D"], "mujoco": ["mujoco"], "vmas": ["vmas"]}
EXTRAS |= {benchmark.extra: benchmark.modules for benchmark in BENCHMARKS}


def pytest_addoption(parser):
    parser.addoption("--client-python", metavar="PROGRAM", help="A Python that has only rldeck-client.")
    parser.addoption("--installed", metavar="PROGRAM", help="The rldeck command that the tests of `up` run.")
    parser.addoption("--full", action="store_true", help="Also run the tests that take too long for CI.")
    parser.addoption("--slow", action="store_true", help="Run the slow tests that --cluster does not.")
    parser.addoption("--slurm", action="store_true", help="Run the tests that start a real Slurm.")
    parser.addoption("--deploy", action="store_true", help="Run the tests behind nginx and PgBouncer.")
    parser.addoption("--containers", action="store_true", help="Run docker-compose.yml on Podman.")
    parser.addoption(
        "--cluster", action="store_true", help="Run the servers on PostgreSQL, Redis and SeaweedFS."
    )


def pytest_configure(config):
    os.environ.setdefault("RLDECK_CACHE", str(config.rootpath / ".tools" / "test-cache"))
    # Idle threads of torch and numpy otherwise spin, on cores that other test processes need.
    os.environ.update(OMP_WAIT_POLICY="PASSIVE", OPENBLAS_THREAD_TIMEOUT="4")
    config.addinivalue_line(
        "markers", f"extra(name): needs one of {', '.join(EXTRAS)}. Skipped without it, unless REQUIRE_EXTRAS"
    )


def pytest_xdist_make_scheduler(config, log):
    return OverlapScheduling(config, log) if config.getvalue("dist") == "load" else None


def pytest_collection_modifyitems(config, items):
    cluster, slow, full = map(config.getoption, ("--cluster", "--slow", "--full"))
    own_suites = set(filter(config.getoption, OWN_SUITES))

    def selected(item):
        marks = {marker.name for marker in item.iter_markers()}
        if ("full" in marks and not full) or ("envs" in marks and "envs" not in config.getoption("markexpr")):
            return False
        if own_suites or marks & OWN_SUITES:
            return bool(marks & own_suites)
        on_cluster = "cluster" in marks or ("stack" in item.fixturenames and "local" not in marks)
        if cluster:
            return on_cluster
        if slow:
            return "slow" in marks and not on_cluster
        return "cluster" not in marks and (full or "slow" not in marks)

    config.hook.pytest_deselected(items=[item for item in items if not selected(item)])
    # A test that needs a time limit of its own is a long one, and would hold up the end.
    items[:] = sorted(filter(selected, items), key=lambda item: not item.get_closest_marker("timeout"))


def pytest_collection_finish():
    # Or each full collection would walk all that has been imported.
    gc.freeze()


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs an NVIDIA GPU")
    for extra in (name for marker in item.iter_markers("extra") for name in marker.args):
        if not all(map(find_spec, EXTRAS[extra])):
            give_up = pytest.fail if os.environ.get("REQUIRE_EXTRAS") else pytest.skip
            give_up(f'needs an extra that is not installed: pip install --editable ".[{extra}]"')
