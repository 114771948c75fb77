"""Where and how a run computes. A resume is exact only if all of this is the same."""

import logging
import os
import platform
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

from rlcore.algorithms import registry
from rlcore.algorithms.common.config import AlgorithmConfig
from rlcore.core import gpu_shares
from rlcore.core.errors import RLCoreError
from rlcore.core.references import is_reference
from rlcore.envs import catalog
from rlcore.optim import compiler, matmul_kernels
from rlcore.planning.needs import has_large_network, needs
from rlcore.planning.trial_run import needs_trial, trial_run
from rlcore.spec.experiment import ExperimentSpec
from rlcore.spec.plan import Plan
from rlcore.training.allocator import keep_freed_memory
from rlcore.training.provenance import OWN_CODE, installed_version, provenance

log = logging.getLogger(__name__)

# Compiling saves about a millisecond a step and costs up to half a minute on an empty cache.
MIN_GRADIENT_STEPS_TO_COMPILE = 30_000
# Raise it with any change that alters a bit of what training computes. The golden runs fail until then.
# Unlike the package's version, it lets a run resume exactly across an upgrade that alters none.
REVISION = "4"

_CORE_PACKAGES = ("torch", "numpy", "gymnasium")
# A worker reports these too, so that a run can wait for one with its own versions.
_SIMULATORS = (
    *("mujoco", "box2d", "ale-py", "minigrid", "minatar"),
    *("dm-control", "shimmy", "gymnasium-robotics", "metaworld", "envpool"),
)

WHY_EAGER = "why_eager"

Runtime = dict[str, str]


def choose(plan: Plan, config: AlgorithmConfig, saved: Runtime | None) -> Runtime:
    """A resumed run keeps its device and mode wherever this machine allows."""
    spec, device = plan.spec, _device(plan.spec, saved)
    execution, why_eager = _execution(spec, config, device, saved), (saved or {}).get(WHY_EAGER)
    if execution == "compiled" and device == "cpu" and (cause := compiler.incompatibility()):
        if spec.execution == "compiled" and not saved:
            raise RLCoreError(f"execution is compiled, but {cause}. Use auto, or the pinned torch.")
        why_eager = cause
    elif execution == "compiled" and not saved and needs_trial(plan):
        why_eager = trial_run(plan, device, trace=True)
    if why_eager:
        log.warning("The gradient step runs eagerly, as %s.", why_eager)
    return {
        "device": device,
        **({"execution": "eager", WHY_EAGER: why_eager} if why_eager else {"execution": execution}),
        "threads": str(_threads(spec, config)),
        **({"gpu": torch.cuda.get_device_name()} if device == "cuda" else {}),
        **machine(_CORE_PACKAGES),
    }


def code_and_packages(spec: ExperimentSpec) -> Runtime:
    """Call it once the environments have been reset, so that what they import late is loaded."""
    envs = map(catalog.inspect, (spec.training_env, spec.evaluation_env))
    return provenance(
        {
            *(module for env in envs for module in env.modules),
            *(cls.__module__ for cls in registry.find_algorithm(spec.algorithm).__mro__),
            *(name.partition(":")[0] for name in spec.names if is_reference(name)),
        }
    )


@cache
def machine(packages: tuple[str, ...] = (*_CORE_PACKAGES, *_SIMULATORS)) -> Runtime:
    """The part of a runtime that the machine fixes."""
    versions = {name: installed_version(name) for name in packages}
    return {
        "instructions": f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}",
        "matrix kernels": " ".join([matmul_kernels.cpu_vendor(), *_numpy_kernels()]).strip(),
        "rlcore revision": REVISION,
        **{name: version for name, version in versions.items() if version},
    }


def cap_gpu_memory(share: float) -> None:
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction(gpu_shares.torch_bytes(share, total) / total)


def enter(runtime: Runtime) -> None:
    torch.set_num_threads(int(runtime["threads"]))
    keep_freed_memory()
    # NumPy's matmuls are too small to share, and they would round by the number of cores.
    _numpy_blas().limit(limits=1)
    if runtime["device"] == "cuda":
        # cuBLAS repeats its results only with a fixed workspace.
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)


def differences(saved: Runtime, now: Runtime) -> list[str]:
    # A package may be loaded in one process and not yet in another.
    current = {name: now.get(name) or installed_version(name) or "none" for name in saved if name != OWN_CODE}
    current[OWN_CODE] = now.get(OWN_CODE, "none")
    return [
        f"{name} changed from {was} to {current[name]}" for name, was in saved.items() if current[name] != was
    ]


def _threads(spec: ExperimentSpec, config: AlgorithmConfig) -> int:
    """Threads may round differently, and gain a small network nothing. So there the cores go to processes."""
    return 1 if config.subprocess_envs and not has_large_network(spec) else spec.resources.cpus


def _device(spec: ExperimentSpec, saved: Runtime | None) -> str:
    wanted = spec.resources.device
    if wanted == "auto":
        prefers_gpu = saved.get("device") == "cuda" if saved else needs(spec).gpu == "preferred"
        return "cuda" if prefers_gpu and torch.cuda.is_available() else "cpu"
    if wanted == "cuda" and not torch.cuda.is_available():
        raise RLCoreError("resources.device is cuda, but torch finds no GPU here. Use auto or cpu.")
    return wanted


def _execution(spec: ExperimentSpec, config: AlgorithmConfig, device: str, saved: Runtime | None) -> str:
    if config.eager_only:
        return "eager"
    # On a GPU the step becomes a CUDA graph, which takes no compiler and no time to speak of.
    missing = compiler.missing_tool() if device == "cpu" else None
    if saved:
        wanted = saved.get("execution") == "compiled"
    elif spec.execution == "auto":
        wanted = device == "cuda" or config.gradient_steps_in(spec.steps) >= MIN_GRADIENT_STEPS_TO_COMPILE
    else:
        wanted = spec.execution == "compiled"
        if wanted and missing:
            raise RLCoreError(
                f"execution is compiled, but this machine lacks {missing}. Install it, or use auto."
            )
    return "compiled" if wanted and not missing else "eager"


@cache
def _numpy_blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _numpy_kernels() -> set[str]:
    """NumPy's own OpenBLAS picks them by the CPU's family."""
    return {
        library.get("architecture", "") for library in _numpy_blas().info() if "numpy" in library["filepath"]
    }
