import copy
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from rlcore.core.errors import RLCoreError
from rlcore.nn.networks import mlp
from rlcore.optim import compiler, matmul_kernels
from rlcore.optim.fast_tanh import fast_tanh
from rlcore.optim.gradient_step import GradientStep
from rlcore.optim.optimizers import OptimizerSpec
from rlcore.training.loop import Training
from tests.gpu_cases import check_that_updates_never_wait
from tests.training import plan_for, tiny_spec


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_it_equals_torchs_adam_with_clipping(compiled, device):
    torch.manual_seed(0)
    ours = mlp(3, [5], 1, "tanh").to(device)
    theirs = copy.deepcopy(ours)
    step = GradientStep(ours, ours, lambda rows, scale: (scale * ours(rows).square().mean(), {}), compiled)
    adam = torch.optim.Adam(theirs.parameters())
    for index, rows in enumerate(np.random.default_rng(0).normal(size=(20, 4, 3)).astype(np.float32), 1):
        step(0.1 / index, 0.5, rows=rows, scale=index)
        adam.param_groups[0]["lr"] = 0.1 / index
        adam.zero_grad()
        (index * theirs(torch.tensor(rows, device=device)).square().mean()).backward()
        norm = torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        adam.step()
        assert step.pop_metrics() == {"grad_norm": pytest.approx(norm.item(), rel=1e-3)}
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("rmsprop", {"eps": 1e-5}),
        ("rmsprop", {"alpha": 0.9, "weight_decay": 0.1}),
        ("rmsprop", {"momentum": 0.9, "centered": True}),
        ("adam", {"betas": [0.5, 0.9], "eps": 1e-2, "weight_decay": 0.1}),
        ("adam", {"amsgrad": True}),
        ("adamw", {}),
        ("adamw", {"weight_decay": 0.5}),
        ("sgd", {"momentum": 0.9, "nesterov": True}),
        ("torch.optim:RAdam", {}),
        ("torch.optim:Adafactor", {}),
    ],
)
def test_each_optimizer_equals_torchs(name, args, trusted):
    torch.manual_seed(0)
    ours, spec = mlp(3, [5], 1, "tanh"), OptimizerSpec(name, args)
    theirs = copy.deepcopy(ours)
    step = GradientStep(ours, ours, lambda rows: (ours(rows).square().mean(), {}), optimizer=spec)
    optimizer = spec.torch_class()(theirs.parameters(), 0.01, **args)
    for rows in np.random.default_rng(0).normal(size=(20, 4, 3)).astype(np.float32):
        step(0.01, rows=rows)
        optimizer.zero_grad()
        theirs(torch.tensor(rows)).square().mean().backward()
        optimizer.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("name", ["adam", "torch.optim:RAdam"])
def test_a_reset_optimizer_steps_as_a_new_one(name, trusted):
    def step_for(network):
        return GradientStep(network, network, lambda x: (x * network(x[None]).sum(), {}), False, spec)

    spec, used = OptimizerSpec(name), mlp(1, [2], 1, "tanh")
    (step := step_for(used))(0.1, x=3.0)
    step.reset_optimizer()
    new = copy.deepcopy(used)
    for one in (step, step_for(new)):
        one(0.1, x=-0.5)
    torch.testing.assert_close(used.state_dict(), new.state_dict(), atol=0, rtol=0)


def test_logged_values_are_averaged_since_they_were_last_read():
    network = mlp(1, [1], 1, "tanh")
    step = GradientStep(network, network, lambda x: (network(x[None]).sum(), {"x": x}))
    means = []
    for values in ([1.0, 2.0, 6.0], [np.nan], [], [5.0]):
        for value in values:
            step(0.0, x=value)
        means.append(step.pop_metrics().get("x"))
    assert means == [3, pytest.approx(np.nan, nan_ok=True), None, 5]


def test_the_moments_of_a_dead_unit_never_turn_subnormal():
    network = mlp(1, [1], 1, "tanh")
    step = GradientStep(network, network, lambda x: (x * network(x[None]).sum(), {}))
    step(1e-3, x=1.0)
    for _ in range(1000):
        step(1e-3, x=0.0)
        mean = step.state_dict()["mean"].abs()
        assert not ((mean > 0) & (mean < torch.finfo().tiny)).any()


@pytest.mark.cuda
@pytest.mark.parametrize("algorithm", ["ppo", "dqn", "sac"])
def test_an_update_never_waits_for_the_gpu(algorithm):
    check_that_updates_never_wait(algorithm)


@pytest.mark.slow
def test_every_kernel_for_a_product_gives_the_product(monkeypatch):
    monkeypatch.setattr(matmul_kernels, "_suits_onednn", lambda left, right: right.shape[1] > 100)

    def several(rows, weight, bias, thin):
        hidden = torch.nn.functional.linear(rows, weight, bias)
        return [
            hidden,
            hidden @ weight,
            hidden.t() @ rows,
            rows @ thin,
            rows.t() @ (rows @ thin),
            rows.tanh(),
        ]

    torch.manual_seed(0)
    arguments = [torch.randn(shape) for shape in ((140, 130), (120, 130), (120,), (130, 3))]
    compiled = compiler.compile_function(several, arguments)
    torch.testing.assert_close(list(compiled(*arguments)), several(*arguments), atol=1e-3, rtol=1e-4)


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


@pytest.mark.full
def test_a_broken_library_in_the_cache_is_compiled_again():
    program = (
        "import os, torch; from rlcore.optim.compiler import compile_function\n"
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


def test_the_compiled_steps_tanh_is_within_its_stated_error():
    values = torch.cat([torch.linspace(-12, 12, 200_001), torch.tensor([1e-20, 1e30, -torch.inf])])
    assert (fast_tanh(values) - values.double().tanh()).abs().max() < 5e-7
    assert fast_tanh(values).abs().max() <= 1
    assert fast_tanh(torch.tensor(torch.nan)).isnan()
