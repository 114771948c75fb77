"""Compiles a function of tensors with Inductor, through a disk cache that survives being killed."""

import copy
import hashlib
import logging
import os
import shutil
import sys
import sysconfig
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import torch
from filelock import FileLock

from rlcore.core import heartbeat
from rlcore.core.cache import cache_folder
from rlcore.optim import matmul_kernels
from rlcore.optim.fast_tanh import fast_tanh

log = logging.getLogger(__name__)

TESTED_TORCH = ("2.11.", "2.13.")
Result = TypeVar("Result")


def missing_tool() -> str | None:
    """What this machine lacks for compiling, if anything."""
    compiler = os.environ.get("CXX", "clang++" if sys.platform == "darwin" else "g++")
    if not shutil.which(compiler):
        return f"a C++ compiler ({compiler})"
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        return "Python's C headers (python3-dev)"
    return None


@cache
def incompatibility() -> str | None:
    """Why this torch cannot compile our steps, if so. We call functions of Inductor that are private."""
    if torch.__version__.startswith(TESTED_TORCH):
        return None

    def step(weight: torch.Tensor, rows: torch.Tensor) -> list[torch.Tensor]:
        weight -= torch.func.grad(lambda weight: (rows @ weight).tanh().sum())(weight)
        return []

    compiled, eager, rows = torch.zeros(256, 256), torch.zeros(256, 256), torch.ones(256, 256)
    try:
        compile_function(step, [compiled, rows])(compiled, rows)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".partition("\n")[0][:150]
    else:
        step(eager, rows)
        cause = "" if torch.allclose(compiled, eager) else "its result is wrong"
    return f"torch {torch.__version__} cannot compile it ({cause})" if cause else None


def cache_root() -> Path:
    return cache_folder("compiled")


def _trace(
    function: Callable[..., list[torch.Tensor]], arguments: list[torch.Tensor]
) -> torch.fx.GraphModule:
    # Imported here because it takes over a second, which eager runs should not pay.
    from torch.fx.experimental.proxy_tensor import make_fx

    decompositions = matmul_kernels.decompositions() | {torch.ops.aten.tanh.default: fast_tanh}
    # Twice, since gradients have to be plain operations before they can be rewritten.
    plain = make_fx(function, tracing_mode="fake")(*arguments)
    return make_fx(plain, decompositions, tracing_mode="fake")(*arguments)


def describe_trace(function: Callable[..., list[torch.Tensor]], arguments: list[torch.Tensor]) -> str:
    """The operations and constants that would be compiled. Raises where their shapes depend on values."""
    graph = _trace(function, arguments)
    for node in graph.graph.nodes:
        if isinstance(node.meta.get("val"), torch.SymInt | torch.SymFloat | torch.SymBool):
            raise RuntimeError("It reads a tensor's value in Python, or has a shape that depends on one.")
    constants = [node.target for node in graph.graph.find_nodes(op="get_attr")]
    return graph.code + repr([getattr(graph, name).tolist() for name in constants])


def compile_function(function: Callable[..., list[torch.Tensor]], arguments: list[torch.Tensor]) -> Any:
    """`function` for arguments shaped like these. It may change them in place."""
    # Imported here because they take over a second, which eager runs should not pay.
    from torch._inductor import compile as compile_graph
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    def build(first_try: bool) -> Any:
        options = {
            "cpp_wrapper": True,
            "compile_threads": 1,
            # It would join a matmul and its bias again, which is cheaper added with the activation.
            "pattern_matcher": False,
            # Fused multiply-adds. They repeat from run to run, as all else here does on one kind of CPU.
            "cpp.enable_floating_point_contract_flag": "fast",
            # Torch keeps precompiled headers outside our folders, and hashes them with openssl.
            "cpp_cache_precompile_headers": first_try and shutil.which("openssl") is not None,
        }
        return compile_graph(copy.deepcopy(graph), list(arguments), options)

    log.info("Compiling the gradient step. This takes up to a minute the first time, then seconds.")
    started = time.monotonic()
    graph = _trace(function, arguments)
    # Torch tests the CPU's vector instructions by compiling, once per process and cache folder.
    _in_cache_folder("instructions", lambda _: pick_vec_isa())
    layout = [(tensor.shape, tensor.dtype, tensor.device.type) for tensor in arguments]
    compiled = _in_cache_folder(f"{graph.code}{layout}{torch.get_num_threads()}", build)
    log.info("Compiled in %.1f s.", time.monotonic() - started)
    return compiled


def _in_cache_folder(key: str, build: Callable[[bool], Result]) -> Result:
    """A kill can leave half a library behind, so a folder is trusted only once it is marked as complete."""
    from torch._inductor.utils import clear_caches

    identity = f"{torch.__version__}{sys.version}{torch.backends.cpu.get_cpu_capability()}{key}"
    folder = cache_root() / hashlib.sha256(identity.encode()).hexdigest()[:24]
    folder.parent.mkdir(parents=True, exist_ok=True)
    marker = folder / "whole"
    with heartbeat.long_operation(), FileLock(folder.with_suffix(".lock")):
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder)
        if marker.exists():
            marker.unlink()
        else:
            _empty(folder)
        try:
            result = build(True)
        except Exception as error:
            # Never fall back to eager: its results differ in the last bits.
            log.warning("Compiling again in an empty cache folder, after: %s", str(error).partition("\n")[0])
            _empty(folder)
            clear_caches()
            result = build(False)
        marker.touch()
    return result


def _empty(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(exist_ok=True)
