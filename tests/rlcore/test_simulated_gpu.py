import pytest
import torch

from rlcore.core import references
from rlcore.optim import cuda
from tests.gpu_cases import CASES, check_case
from tests.probes import slow_unless_thorough
from tests.simulated_gpu import DeviceError, simulated_gpu


@pytest.fixture(autouse=True)
def gpu():
    with simulated_gpu(), references.trusted():
        yield


@pytest.mark.parametrize("case", [slow_unless_thorough(case) for case in CASES])
def test_it_keeps_cudas_rules(case, tmp_path):
    check_case(case, tmp_path)


def test_a_planted_mask_on_the_host_is_caught(tmp_path, monkeypatch):
    arange = torch.arange
    monkeypatch.setattr(torch, "arange", lambda *limits, device=None, **options: arange(*limits, **options))
    with pytest.raises(DeviceError, match="both the host and the device"):
        check_case("dqn", tmp_path)


def test_a_planted_graph_that_keeps_its_warm_up_is_caught(tmp_path, monkeypatch):
    as_graph = cuda.as_graph
    monkeypatch.setattr(cuda, "as_graph", lambda work, mutated: as_graph(work, mutated[:1]))
    with pytest.raises(AssertionError):
        check_case("ppo", tmp_path)


@pytest.mark.parametrize(
    "work", [lambda on: on.sum().item(), lambda on: on.cpu(), lambda on: torch.tensor([1], device=on.device)]
)
def test_a_graph_may_not_involve_the_host(work):
    on_gpu = torch.ones(2, device="cuda")
    work(on_gpu)
    with pytest.raises(DeviceError, match="while a graph is being captured"):
        cuda.as_graph(lambda: work(on_gpu), [])
