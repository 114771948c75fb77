import copy
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from rlcore import compiler
from rlcore.errors import RLCoreError
from rlcore.gradient import GradientStep
from rlcore.networks import mlp
from rlcore.training import Training
from tests.training import plan_for, tiny_spec


@pytest.mark.parametrize("compiled", [False, True])
def test_it_equals_torchs_adam_with_clipping(compiled):
    torch.manual_seed(0)
    ours = mlp(3, [5], 1, "tanh")
    theirs = copy.deepcopy(ours)
    step = GradientStep(
        ours, ours, lambda rows, scale: (scale * ours(rows).square().mean(), {}), compiled, 1e-8
    )
    adam = torch.optim.Adam(theirs.parameters())
    for index, rows in enumerate(np.random.default_rng(0).normal(size=(20, 4, 3)).astype(np.float32), 1):
        step(0.1 / index, 0.5, rows=rows, scale=index)
        adam.param_groups[0]["lr"] = 0.1 / index
        adam.zero_grad()
        (index * theirs(torch.tensor(rows)).square().mean()).backward()
        norm = torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        adam.step()
        assert step.means() == {"grad_norm": pytest.approx(norm.item(), rel=1e-3)}
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-4, rtol=1e-3)


def execution_of(spec):
    with Training(plan_for(spec)) as training:
        return training.runtime["execution"]


def test_auto_compiles_only_when_the_budget_repays_it():
    assert [execution_of(tiny_spec(steps=steps, execution="auto")) for steps in (1000, 10**6)] == [
        "eager",
        "compiled",
    ]


def test_without_a_compiler_auto_is_eager_and_compiled_is_refused(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert execution_of(tiny_spec(steps=10**6, execution="auto")) == "eager"
    with pytest.raises(RLCoreError, match=r"lacks a C\+\+ compiler"):
        execution_of(tiny_spec(execution="compiled"))


def test_a_broken_library_in_the_cache_is_compiled_again():
    program = (
        "import os, torch; from rlcore.compiler import compile_function\n"
        "print(compile_function(lambda x: [x * 7 + 1], [torch.ones(11)])(torch.ones(11))[0].sum().item())\n"
        "print(os.environ['TORCHINDUCTOR_CACHE_DIR'])"
    )

    def run():
        return subprocess.check_output([sys.executable, "-c", program], text=True).split()

    total, folder = run()
    libraries = list((compiler.cache_root() / folder).rglob("*.so"))
    assert libraries
    for library in libraries:
        os.truncate(library, 10)
    assert run()[0] == total == "88.0"
