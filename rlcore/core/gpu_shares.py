"""How much of a GPU's memory a run's share stands for. Placement and the trainer's cap both go by it."""

# What CUDA's context takes in each process, beyond what torch counts. It is an estimate.
CONTEXT_BYTES = 700 * 2**20
# The least that torch is allowed, for cuBLAS's workspaces and a small network.
LEAST_TORCH_BYTES = 256 * 2**20
# The driver and a desktop hold about this much of a GPU, which no run is promised.
TOLERATED_FOREIGN_SHARE = 0.05


def share_taken(share: float, gpu_bytes: int) -> float:
    """A share too small to hold CUDA's context is raised to one that can."""
    least = (CONTEXT_BYTES + LEAST_TORCH_BYTES) / (1 - TOLERATED_FOREIGN_SHARE) / gpu_bytes
    return min(max(share, least), 1)


def torch_bytes(share: float, gpu_bytes: int) -> int:
    """What torch may allocate: the share, less CUDA's context."""
    return int(share_taken(share, gpu_bytes) * (1 - TOLERATED_FOREIGN_SHARE) * gpu_bytes) - CONTEXT_BYTES
