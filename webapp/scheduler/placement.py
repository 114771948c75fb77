"""Decides what starts where, what makes way, and why the rest waits. It touches no database."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from rlcore.planning.needs import Needs
from webapp.scheduler.fairness import in_turn
from webapp.scheduler.machines import NO_GPU, Job, Load, Machine, Tenant

NO_WORKER = "No worker is online. Start one with `rldeck worker`."
# Shares such as ten times 0.1 do not add up to exactly 1.
ROUNDING = 1e-6


@dataclass
class Decisions:
    starts: dict[str, tuple[str, str]] = field(default_factory=dict)
    """For each run: a worker's id and a GPU's."""
    preempted: list[str] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)


class _Options(NamedTuple):
    """Where one kind of job may run."""

    machines: list[Machine]
    on_gpu: bool = False
    gpu_model: str | None = None
    remark: str = ""


def decide(oldest_first: list[Job], machines: list[Machine]) -> Decisions:
    planner = _Planner(machines)
    running = Counter(
        tenant.job.owner for machine in machines for tenant in machine.tenants if not tenant.leaving
    )
    for job in in_turn(oldest_first, running):
        running[job.owner] += planner.consider(job)
    return planner.decisions


class _Planner:
    def __init__(self, machines: list[Machine]) -> None:
        self.decisions = Decisions()
        self._machines = machines
        self._options: dict[object, _Options] = {}
        # Room only shrinks during a pass and priorities only fall, so a kind that is stuck stays stuck.
        self._stuck: dict[object, str] = {}

    def consider(self, job: Job) -> bool:
        """Whether the job starts now, or has been promised room."""
        kind = job.needs, job.runtime
        if kind not in self._stuck:
            if kind not in self._options:
                self._options[kind] = _options_for(job, self._machines)
            options = self._options[kind]
            if self._start(job, options) or self._make_way(job, options):
                return True
            self._stuck[kind] = _wait(job, options)
        self.decisions.reasons[job.id] = self._stuck[kind]
        return False

    def _start(self, job: Job, options: _Options) -> bool:
        # GPU machines' slots go to GPU runs first, and the emptiest machine is the fastest.
        spare = [machine for machine in options.machines if machine.load.slots < machine.slots]
        spare.sort(key=lambda machine: (bool(machine.inventory.gpus), machine.load.slots / machine.slots))
        for machine in spare:
            if (gpu := _fit(job.needs, options, machine, machine.load)) is not None:
                machine.admit(job, gpu)
                self.decisions.starts[job.id] = machine.id, gpu
                return True
        return False

    def _make_way(self, job: Job, options: _Options) -> bool:
        offers = [offer for machine in options.machines if (offer := _eviction(job, options, machine))]
        if not offers:
            return False
        machine, gpu, victims = min(offers, key=_Eviction.cost)
        for victim in victims:
            victim.leaving = True
            self.decisions.preempted.append(victim.job.id)
        machine.admit(job, gpu)
        self.decisions.reasons[job.id] = f"Starts on {machine.name} once a run there has saved and stopped."
        return True


def _options_for(job: Job, machines: list[Machine]) -> _Options:
    needs, runtime = job.needs, dict(job.runtime)
    able = [machine for machine in machines if not machine.lack(needs)]
    if not able:
        lacks = sorted({str(machine.lack(needs)) for machine in machines})
        together = " together with " if len(lacks) == 2 else ", "
        return _Options([], remark=f"No online worker has {together.join(lacks)}." if lacks else NO_WORKER)
    willing = [machine for machine in able if not machine.draining and machine.usage.hears_redis]
    if not willing:
        cause = (
            "is draining"
            if all(machine.draining for machine in able)
            else "is draining or cannot reach Redis"
        )
        return _Options([], remark=f"Every worker that could run it {cause}.")

    alike = [machine for machine in willing if machine.resembles(runtime)] if runtime else []
    remark = " Only a worker like its last can resume it exactly." if 0 < len(alike) < len(willing) else ""
    chosen = alike or willing
    wants_gpu = needs.gpu == "required" or (
        runtime.get("device") == "cuda" if runtime else needs.gpu == "preferred"
    )
    with_gpus = [machine for machine in chosen if machine.inventory.gpus] if wants_gpu else []
    return _Options(with_gpus or chosen, bool(with_gpus), runtime.get("gpu"), remark)


def _fit(needs: Needs, options: _Options, machine: Machine, load: Load) -> str | None:
    """The GPU that the job would take under this load, `NO_GPU`, or None if it does not fit."""
    if machine.shortage(needs, load):
        return None
    if not options.on_gpu:
        return NO_GPU
    room = machine.gpu_room(load, options.gpu_model)
    # The fullest that fits, which keeps whole GPUs free for runs that need one.
    return min(
        (gpu for gpu in room if room[gpu] + ROUNDING >= needs.gpu_share), key=room.__getitem__, default=None
    )


class _Eviction(NamedTuple):
    machine: Machine
    gpu: str
    victims: list[Tenant]

    def cost(self) -> tuple[float, int]:
        return max((victim.job.priority for victim in self.victims), default=float("-inf")), len(self.victims)


def _eviction(job: Job, options: _Options, machine: Machine) -> _Eviction | None:
    """The fewest runs of lower priority that must stop for the job to fit, if that is enough."""
    if not any(tenant.leaving or tenant.job.priority < job.priority for tenant in machine.tenants):
        return None
    present = [tenant for tenant in machine.tenants if not tenant.leaving]
    staying = [tenant for tenant in present if tenant.job.priority >= job.priority]
    if _fit(job.needs, options, machine, Load(staying)) is None:
        return None
    victims: list[Tenant] = []
    lower = (tenant for tenant in present if tenant.job.priority < job.priority)
    for tenant in sorted(lower, key=lambda tenant: -tenant.job.priority):
        spared = _fit(job.needs, options, machine, Load([*staying, tenant])) is not None
        (staying if spared else victims).append(tenant)
    return _Eviction(machine, str(_fit(job.needs, options, machine, Load(staying))), victims)


def _wait(job: Job, options: _Options) -> str:
    """Says why the job waits, and holds room for it so that smaller ones cannot overtake it for ever."""
    if not options.machines:
        return options.remark
    needs = job.needs
    machine = max(options.machines, key=lambda machine: machine.slots - machine.load.slots)
    shortage = machine.shortage(needs, machine.load) or f"{needs.gpu_share:.0%} of a GPU"
    if _fit(needs, options, machine, Load()) is None:
        return f"Waiting for {shortage}: other programs hold GPU memory on {machine.name}."
    room = machine.gpu_room(machine.load, options.gpu_model) if options.on_gpu else {NO_GPU: 0.0}
    machine.admit(job, max(room, key=room.__getitem__))
    return f"Waiting for {shortage}.{options.remark}"
