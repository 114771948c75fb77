"""Non-blocking uploads to a GPU, and CUDA graphs."""

from collections.abc import Callable

import torch
from torch import Tensor

from rlcore.core.protocols import Array

WARM_UP_RUNS = 3


def upload(values: Array, device: torch.device) -> Tensor:
    """A copy on `device`. `values` may change as soon as this returns."""
    if device.type != "cuda":
        return torch.tensor(values, device=device)
    # Torch reuses a pinned block only once the copy out of it is over.
    pinned = torch.empty(values.shape, dtype=getattr(torch, values.dtype.name), pin_memory=True)
    pinned.numpy()[...] = values
    return pinned.to(device, non_blocking=True)


def as_graph(work: Callable[[], None], mutated: list[Tensor]) -> Callable[[], None]:
    """`work` as a single launch. It must use the same tensors each time, and write only to `mutated`."""
    saved = [tensor.clone() for tensor in mutated]
    # Libraries set themselves up on first use, which a graph cannot hold.
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(WARM_UP_RUNS):
            work()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        work()
    for tensor, before in zip(mutated, saved, strict=True):
        tensor.copy_(before)
    return graph.replay
