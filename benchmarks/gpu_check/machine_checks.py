"""What a worker does with a GPU, by its own fork server and trainers."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from rlcore.core.gpu_shares import CONTEXT_BYTES
from rlcore.snapshots.reader import SnapshotFile
from tests.training import plan_for, tiny_spec
from webapp.workers.inventory import Gpu
from worker import gpus, nvml
from worker.fork_client import ForkClient
from worker.trainer import messages

MIB = 2**20


def _working_gpus(fork_client: ForkClient) -> list[Gpu]:
    working, problems = gpus.working_gpus(fork_client)
    assert not problems, " ".join(problems)
    assert working, "NVML finds no GPU."
    return working


def discovery() -> str:
    with closing(ForkClient([])) as fork_client:
        working = _working_gpus(fork_client)
    assert len(working) == torch.cuda.device_count(), "Torch and NVML count the GPUs differently."
    described = ", ".join(f"{gpu.name} with {gpu.memory // MIB:,} MiB" for gpu in working)
    return f"{described}; {nvml.driver()}; CUDA {torch.version.cuda}."


def context_size() -> str:
    """Other programs must leave the GPU's memory alone meanwhile."""
    with closing(ForkClient([])) as fork_client:
        gpu = _working_gpus(fork_client)[0]
    before = nvml.usage(gpu, []).memory
    layers = torch.nn.Sequential(torch.nn.Conv2d(4, 8, 3), torch.nn.Flatten(), torch.nn.Linear(288, 8)).cuda()
    layers(torch.ones(8, 4, 8, 8, device="cuda")).sum().backward()
    torch.cuda.synchronize()
    size = nvml.usage(gpu, []).memory - before - torch.cuda.memory_reserved()
    found = f"{size // MIB} MiB with cuBLAS and cuDNN. A share allows for {CONTEXT_BYTES // MIB}."
    assert 0 < size <= CONTEXT_BYTES, found
    return found


def train_as_a_worker(fork_client: ForkClient, gpu: str, spec: dict[str, Any]) -> str:
    """Gives the hash of the final weights, or the trainer's error."""
    with tempfile.TemporaryDirectory() as folder, fork_client.start_trainer() as trainer:
        trainer.send(
            messages.TrainCommand(
                code=None,
                trusted=False,
                gpu=gpu,
                run_id="check",
                folder=folder,
                snapshot=None,
                pause_at=None,
                plan=plan_for(spec).model_dump(mode="json"),
                dataset=[],
                start_from=None,
            )
        )
        while not trainer.ended:
            for message in trainer.receive(1):
                if isinstance(message, messages.Failed):
                    return message.error
        return SnapshotFile(Path(folder, f"step-{spec['steps']}.zip")).manifest.weights_sha256


def memory_cap() -> str:
    with closing(ForkClient([])) as fork_client:
        gpu = _working_gpus(fork_client)[0].uuid
        # About 1 GB of weights and of Adam's moments, where the least share allows 256 MiB.
        large = tiny_spec(params={"net_arch": [4096] * 3}, steps=16)
        results = [
            train_as_a_worker(fork_client, gpu, large | {"resources": {"device": "cuda", "gpu_share": share}})
            for share in (0.001, 1)
        ]
    assert "outgrew its share" in results[0], results[0]
    assert len(results[1]) == 64, results[1]
    return "A run that outgrows its share is told, and trains with a larger one."


def four_runs() -> str:
    spec = tiny_spec("sac", "Pendulum-v1", 2000, execution="compiled", resources={"device": "cuda"})
    with closing(ForkClient([])) as fork_client, ThreadPoolExecutor(4) as threads:
        gpu = _working_gpus(fork_client)[0].uuid
        alone = train_as_a_worker(fork_client, gpu, spec)
        together = set(threads.map(lambda _: train_as_a_worker(fork_client, gpu, spec), range(4)))
    assert len(alone) == 64, alone
    assert together == {alone}, together
    return "Each ends with the weights of a run that had the GPU to itself."
