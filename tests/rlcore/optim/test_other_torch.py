"""A torch that we have not tested may have changed the private functions that compiling calls."""

import pytest

from rlcore.core.errors import RLCoreError
from rlcore.optim import compiler
from rlcore.snapshots.reader import SnapshotFile
from rlcore.training import runtime
from tests.training import tiny_spec, train


@pytest.fixture(autouse=True)
def untested_torch(monkeypatch):
    monkeypatch.setattr(compiler, "TESTED_TORCH", ())
    monkeypatch.setattr(runtime, "MIN_GRADIENT_STEPS_TO_COMPILE", 1)
    compiler.incompatibility.cache_clear()
    yield
    compiler.incompatibility.cache_clear()


@pytest.mark.slow
def test_one_that_has_not_changed_compiles():
    assert compiler.incompatibility() is None


def test_without_a_private_function_auto_goes_eager_and_says_why(monkeypatch, tmp_path):
    monkeypatch.delattr("torch._inductor.cpu_vec_isa.pick_vec_isa")
    result = train(tiny_spec(execution="auto"), tmp_path)
    chosen = SnapshotFile(result.snapshots[160]).manifest.runtime
    assert chosen["execution"] == "eager"
    assert "cannot compile it (ImportError: cannot import name 'pick_vec_isa'" in chosen["why_eager"]
    with pytest.raises(RLCoreError, match=r"execution is compiled, but torch .* cannot compile it"):
        train(tiny_spec(execution="compiled"), tmp_path)


def test_one_that_compiles_to_something_else_is_not_used(monkeypatch):
    monkeypatch.setattr(compiler, "compile_function", lambda *_: lambda *_: None)
    assert compiler.incompatibility().endswith("(its result is wrong)")
