import os

import pytest

import tests.envs  # noqa: F401

pytest_plugins = ["tests.fixtures"]


def pytest_addoption(parser):
    parser.addoption("--installed", metavar="PROGRAM", help="The rldeck command that the tests of `up` run.")
    parser.addoption("--full", action="store_true", help="Also run the tests that take too long for CI.")
    parser.addoption(
        "--cluster", action="store_true", help="Run the servers on PostgreSQL, Redis and SeaweedFS."
    )


def pytest_configure(config):
    os.environ.setdefault("RLDECK_CACHE", str(config.rootpath / ".tools" / "test-cache"))


def pytest_collection_modifyitems(config, items):
    cluster = config.getoption("--cluster")
    left_out = {"local" if cluster else "cluster"}
    if not config.getoption("--full"):
        left_out |= {"full"} if cluster else {"full", "slow"}
    dropped = [
        item
        for item in items
        if any(map(item.get_closest_marker, left_out))
        or (cluster and "stack" not in item.fixturenames and not item.get_closest_marker("cluster"))
    ]
    config.hook.pytest_deselected(items=dropped)
    items[:] = [item for item in items if item not in dropped]


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs an NVIDIA GPU")
