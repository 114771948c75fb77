"""Decides what starts where, what is pre-empted, and why the rest waits. It touches no database."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from rlcore.planning.needs import Needs
from webapp.scheduler.fairness import fair_share_order
from webapp.scheduler.machines import NO_GPU, Load, Machine, PlacedJob, RunRequest

NO_WORKER = "No worker is online. Start one with `rldeck worker`."
# Shares such as ten times 0.1 do not add up to exactly 1.
ROUNDING = 1e-6


@dataclass
class Decisions:
    starts: dict[str, tuple[str, str]] = field(default_factory=dict)
    """For each run: a worker's id and a GPU's."""
    preempted: list[str] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)


class _Candidates(NamedTuple):
    """Where one kind of job may run."""

    machines: list[Machine]
    on_gpu: bool = False
    gpu_model: str | None = None
    remark: str = ""

    @property
    def present(self) -> list[Machine]:
        return [machine for machine in self.machines if not machine.awaited]


def decide(
    oldest_first: list[RunRequest], machines: list[Machine], free_storage: int | None = None
) -> Decisions:
    planner = _Planner(machines, free_storage)
    running = Counter(
        placed.job.owner for machine in machines for placed in machine.placed_jobs if not placed.stopping
    )
    for job in fair_share_order(oldest_first, running):
        running[job.owner] += planner.consider(job)
    return planner.decisions


def copies_needed(jobs: list[RunRequest], machines: list[Machine], awaited: Machine, at_most: int) -> int:
    """How many machines like `awaited`, which is one of `machines`, the jobs that may go there would fill."""
    options_by_kind: dict[object, _Candidates] = {}
    copies: list[Machine] = []
    blocked = set()
    for job in jobs:
        if job.kind not in options_by_kind:
            options_by_kind[job.kind] = _candidates_for(job, machines)
        if job.kind in blocked or awaited not in (options := options_by_kind[job.kind]).machines:
            continue
        for machine in [*copies, replace(awaited, placed_jobs=[])][:at_most]:
            if (gpu := _fit(job.needs, options, machine, machine.load)) is not None:
                copies += [] if machine.placed_jobs else [machine]
                machine.place(job, gpu)
                break
        else:
            blocked.add(job.kind)
    return len(copies)


class _Planner:
    def __init__(self, machines: list[Machine], free_storage: int | None) -> None:
        self.decisions = Decisions()
        self._machines, self._free_storage = machines, free_storage
        self._options: dict[object, _Candidates] = {}
        # Room only shrinks during a pass and priorities only fall, so a kind that is blocked stays blocked.
        self._blocked: dict[object, str] = {}

    def consider(self, job: RunRequest) -> bool:
        """Whether the job starts now, or has been promised room."""
        kind = job.kind
        if self._free_storage is not None and self._free_storage < job.disk:
            self._blocked[kind] = f"The disk for snapshots is full. {_needs_disk(job)}"
        if kind not in self._blocked:
            if kind not in self._options:
                self._options[kind] = _candidates_for(job, self._machines)
            options = self._options[kind]
            if self._start(job, options) or self._preempt_for(job, options):
                return True
            self._blocked[kind] = _wait(job, options)
        self.decisions.reasons[job.id] = self._blocked[kind]
        return False

    def _start(self, job: RunRequest, options: _Candidates) -> bool:
        # GPU machines' slots go to GPU runs first, and the emptiest machine is the fastest.
        spare = [machine for machine in options.present if machine.load.slots < machine.slots]
        spare.sort(key=lambda machine: (bool(machine.inventory.gpus), machine.load.slots / machine.slots))
        for machine in spare:
            if (gpu := _fit(job.needs, options, machine, machine.load)) is not None:
                machine.place(job, gpu)
                self.decisions.starts[job.id] = machine.id, gpu
                return True
        return False

    def _preempt_for(self, job: RunRequest, options: _Candidates) -> bool:
        offers = [offer for machine in options.present if (offer := _preemption(job, options, machine))]
        if not offers:
            return False
        machine, gpu, victims = min(offers, key=_Preemption.cost)
        for victim in victims:
            victim.stopping = True
            self.decisions.preempted.append(victim.job.id)
        machine.place(job, gpu)
        self.decisions.reasons[job.id] = f"Starts on {machine.name} once a run there has saved and stopped."
        return True


def _candidates_for(job: RunRequest, machines: list[Machine]) -> _Candidates:
    needs, runtime = job.needs, dict(job.runtime)
    if machines and not (machines := [machine for machine in machines if machine.serves(job.project)]):
        return _Candidates([], remark="Every online worker's token is limited to other projects.")
    able = [machine for machine in machines if not machine.missing_requirement(needs)]
    if not able:
        lacks = sorted({str(machine.missing_requirement(needs)) for machine in machines})
        together = " together with " if len(lacks) == 2 else ", "
        nobody = "No online worker" + " or Slurm job" * any(machine.awaited for machine in machines)
        return _Candidates([], remark=f"{nobody} has {together.join(lacks)}." if lacks else NO_WORKER)
    willing = [machine for machine in able if not machine.draining and machine.usage.redis_reachable]
    if not willing:
        cause = (
            "is draining"
            if all(machine.draining for machine in able)
            else "is draining or cannot reach Redis"
        )
        return _Candidates([], remark=f"Every worker that could run it {cause}.")
    if not (willing := [machine for machine in willing if machine.has_time_for(job)]):
        return _Candidates([], remark="Every worker that could run it is too near its time limit.")
    if not (willing := [machine for machine in willing if machine.has_disk_for(job)]):
        return _Candidates(
            [], remark=f"The disk is full on every worker that could run it. {_needs_disk(job)}"
        )

    alike = [machine for machine in willing if machine.matches_runtime(runtime)] if runtime else []
    remark = " Only a worker like its last can resume it exactly." if 0 < len(alike) < len(willing) else ""
    chosen = alike or willing
    wants_gpu = needs.gpu == "required" or (
        runtime.get("device") == "cuda" if runtime else needs.gpu == "preferred"
    )
    with_gpus = [machine for machine in chosen if machine.inventory.gpus] if wants_gpu else []
    return _Candidates(with_gpus or chosen, bool(with_gpus), runtime.get("gpu"), remark)


def _needs_disk(job: RunRequest) -> str:
    return f"It starts once {job.disk // 2**20:,} MB are free."


def _fit(needs: Needs, options: _Candidates, machine: Machine, load: Load) -> str | None:
    """The GPU that the job would take under this load, `NO_GPU`, or None if it does not fit."""
    if machine.shortage(needs, load):
        return None
    if not options.on_gpu:
        return NO_GPU
    room = machine.gpu_room(load, needs.gpu_share, options.gpu_model)
    # The fullest that fits, which keeps whole GPUs free for runs that need one.
    return min((gpu for gpu in room if room[gpu] >= -ROUNDING), key=room.__getitem__, default=None)


class _Preemption(NamedTuple):
    machine: Machine
    gpu: str
    victims: list[PlacedJob]

    def cost(self) -> tuple[float, int]:
        return max((victim.job.priority for victim in self.victims), default=float("-inf")), len(self.victims)


def _preemption(job: RunRequest, options: _Candidates, machine: Machine) -> _Preemption | None:
    """The fewest runs of lower priority that must stop for the job to fit, if that is enough."""
    if not any(placed.stopping or placed.job.priority < job.priority for placed in machine.placed_jobs):
        return None
    present = [placed for placed in machine.placed_jobs if not placed.stopping]
    staying = [placed for placed in present if placed.job.priority >= job.priority]
    if _fit(job.needs, options, machine, Load(staying)) is None:
        return None
    victims: list[PlacedJob] = []
    lower = (placed for placed in present if placed.job.priority < job.priority)
    for placed in sorted(lower, key=lambda placed: -placed.job.priority):
        spared = _fit(job.needs, options, machine, Load([*staying, placed])) is not None
        (staying if spared else victims).append(placed)
    return _Preemption(machine, str(_fit(job.needs, options, machine, Load(staying))), victims)


def _wait(job: RunRequest, options: _Candidates) -> str:
    """Says why the job waits, and reserves room for it so that smaller ones cannot starve it."""
    if not options.machines:
        return options.remark
    needs, awaited = job.needs, next(filter(None, (machine.awaited for machine in options.machines)), "")
    if not options.present:
        return awaited + options.remark
    machine = max(options.present, key=lambda machine: machine.slots - machine.load.slots)
    shortage = machine.shortage(needs, machine.load) or f"{needs.gpu_share:.0%} of a GPU"
    if _fit(needs, options, machine, Load()) is None:
        return f"Waiting for {shortage}: other programs hold GPU memory on {machine.name}."
    room = (
        machine.gpu_room(machine.load, needs.gpu_share, options.gpu_model)
        if options.on_gpu
        else {NO_GPU: 0.0}
    )
    machine.place(job, max(room, key=room.__getitem__))
    return (awaited or f"Waiting for {shortage}.") + options.remark
