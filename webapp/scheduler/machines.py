"""A worker as the scheduler sees it: what it can run, and what room is left on it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from rlcore.core.gpu_shares import TOLERATED_FOREIGN_SHARE, share_taken
from rlcore.envs import catalog
from rlcore.planning.needs import Needs
from webapp.workers import time_limits
from webapp.workers.inventory import Inventory, Usage

NO_GPU = ""
MIN_FREE_DISK = 64 * 2**20


class RunRequest(NamedTuple):
    """A run as placement sees it: whose it is, and what it needs."""

    id: str
    owner: int
    priority: int
    needs: Needs
    runtime: tuple[tuple[str, str], ...] = ()
    """The hardware and libraries that it last ran on, if any."""
    project: str = ""
    seconds_to_resume: int = 0
    disk: int = MIN_FREE_DISK
    """The free bytes that it needs in order to save, as far as is known."""

    @property
    def kind(self) -> object:
        """Equal for all runs that can go to the same places."""
        return self.needs, self.runtime, self.project, self.seconds_to_resume, self.disk


@dataclass
class PlacedJob:
    """A run that takes up room on a machine."""

    job: RunRequest
    gpu: str = NO_GPU
    stopping: bool = False
    """It is saving, and its room will soon be free."""


class Load:
    def __init__(self, placed_jobs: Iterable[PlacedJob] = ()) -> None:
        self.slots = self.cpus = self.memory = 0
        self.gpu_shares: dict[str, list[float]] = defaultdict(list)
        for placed in placed_jobs:
            self.add(placed)

    def add(self, placed: PlacedJob) -> None:
        needs = placed.job.needs
        self.slots += 1
        self.cpus += needs.cpus
        self.memory += needs.memory
        self.gpu_shares[placed.gpu].append(needs.gpu_share)


@dataclass(eq=False)
class Machine:
    id: str
    name: str
    slots: int
    inventory: Inventory
    usage: Usage = field(default_factory=Usage)
    draining: bool = False
    placed_jobs: list[PlacedJob] = field(default_factory=list)
    """Oldest first."""
    projects: list[str] | None = None
    """Those whose runs it may have. None for all."""
    awaited: str = ""
    """If it stands for Slurm jobs that have yet to start: what to tell the runs that wait for them."""

    @cached_property
    def load(self) -> Load:
        return Load(self.placed_jobs)

    def place(self, job: RunRequest, gpu: str) -> None:
        placed = PlacedJob(job, gpu)
        self.load.add(placed)
        self.placed_jobs.append(placed)

    def missing_requirement(self, needs: Needs) -> str | None:
        """What keeps the machine from ever running this, in words that follow "has"."""
        inventory = self.inventory
        # What is installed on a cluster is known only once a job has started.
        if inventory.algorithms or not self.awaited:
            if needs.algorithm and needs.algorithm not in inventory.algorithms:
                return f"the algorithm {needs.algorithm}"
            for env in filter(None, (needs.env, needs.evaluation_env)):
                if not catalog.is_among(env, inventory.envs):
                    return f"the environment {env}"
        if needs.gpu == "required" and not inventory.gpus:
            return "a GPU"
        if needs.compiler and not inventory.compiler:
            return "a C++ compiler"
        if needs.cpus > inventory.cpus:
            return f"{needs.cpus} CPUs"
        if needs.memory > inventory.memory:
            return f"{needs.memory / 2**30:.1f} GB of memory"
        return None

    def serves(self, project: str) -> bool:
        return self.projects is None or project in self.projects

    def has_time_for(self, job: RunRequest) -> bool:
        left, limit = self.usage.seconds_left, self.inventory.time_limit
        return left is None or limit is None or time_limits.has_time(left, limit, job.seconds_to_resume)

    def has_disk_for(self, job: RunRequest) -> bool:
        return self.usage.free_disk is None or self.usage.free_disk >= job.disk

    def matches_runtime(self, runtime: dict[str, str]) -> bool:
        """Whether a run that began in `runtime` would resume exactly here."""
        inventory = self.inventory
        return (
            all(runtime.get(name, value) == value for name, value in inventory.runtime.items())
            and (runtime.get("execution") != "compiled" or "gpu" in runtime or inventory.compiler)
            and ("gpu" not in runtime or any(gpu.name == runtime["gpu"] for gpu in inventory.gpus))
        )

    def shortage(self, needs: Needs, load: Load) -> str | None:
        """What is too scarce under this load, GPUs aside."""
        if load.slots >= self.slots:
            return "a free slot"
        # More slots than CPUs is the operator's permission to share them.
        if load.cpus + needs.cpus > max(self.inventory.cpus, self.slots):
            return f"{needs.cpus} free CPUs" if needs.cpus > 1 else "a free CPU"
        if load.memory + needs.memory > self.inventory.memory:
            return f"{needs.memory / 2**30:.1f} GB of free memory"
        return None

    def gpu_room(self, load: Load, share: float, model: str | None) -> dict[str, float]:
        """What one more share would leave of each GPU. Only those of the given model count, if it has any."""
        gpus = [gpu for gpu in self.inventory.gpus if gpu.name == model] or self.inventory.gpus
        room = {}
        for gpu in gpus:
            usage = self.usage.gpus.get(gpu.uuid)
            foreign = usage.foreign_memory / gpu.memory if usage else 0
            taken = sum(share_taken(one, gpu.memory) for one in (share, *load.gpu_shares[gpu.uuid]))
            room[gpu.uuid] = 1 - taken - max(foreign - TOLERATED_FOREIGN_SHARE, 0)
        return room
