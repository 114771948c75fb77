"""The hardware that a worker reports, and its load. Sizes are in bytes."""

from pydantic import BaseModel


class Gpu(BaseModel):
    uuid: str
    name: str
    memory: int


class Inventory(BaseModel):
    cpus: int
    memory: int
    gpus: list[Gpu] = []
    gpu_problems: list[str] = []
    """Why other GPUs are not offered, and how to mend that."""
    runtime: dict[str, str] = {}
    """The instruction set and library versions, as snapshots record them."""
    compiler: bool = False
    algorithms: list[str] = []
    envs: list[str] = []
    time_limit: float | None = None
    """The seconds that it had when it started, if it has a time limit."""


class GpuUsage(BaseModel):
    busy_percent: float = 0
    memory: int = 0
    foreign_memory: int = 0
    """The part of `memory` that programs other than this worker's trainers hold."""


class Usage(BaseModel):
    cpu_percent: float = 0
    memory: int = 0
    redis_reachable: bool = True
    free_disk: int | None = None
    """In its scratch folder, where snapshots are written first."""
    seconds_left: float | None = None
    """Until its time limit. Zero once it takes no more runs."""
    gpus: dict[str, GpuUsage] = {}
    """By UUID."""
