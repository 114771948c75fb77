"""Starts the fork server, and asks it for trainer processes."""

import contextlib
import fnmatch
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence

from worker.trainer import messages
from worker.trainer_handle import TrainerHandle

# Not the whole environment less the secrets: what a child deletes stays readable in /proc.
ALLOWED_VARIABLES = [
    *("PATH", "HOME", "USER", "LOGNAME", "TMPDIR", "TZ", "LANG", "LC_*", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR"),
    *("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "CONDA_PREFIX", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"),
    *("CC", "CXX", "SDKROOT", "CUDA_*", "CUBLAS_*", "NVIDIA_*", "PYTORCH_*"),
    # They pick CPU kernels, so a run would differ from the same run under `rldeck train` without them.
    *("ATEN_CPU_CAPABILITY", "OPENBLAS_*", "MKL_*", "ONEDNN_*", "DNNL_*", "NPY_*"),
    *("DISPLAY", "MUJOCO_*", "SDL_*", "PYOPENGL_PLATFORM", "EGL_*"),
    # For installing a user's requirements.
    *("PIP_*", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
    *("SSL_CERT_*", "REQUESTS_CA_BUNDLE"),
    *("RLDECK_PLUGINS", "RLDECK_CACHE"),
]
FIXED_VARIABLES = {
    # A process with a thread pool cannot be forked. Each trainer sets torch's own count afterwards.
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES",
    # Or a plugin that calls torch.cuda.is_available() on import would leave no trainer able to use CUDA.
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
    "PYTHONIOENCODING": "utf-8",
    # Or the order of a set of strings in a user's environment would differ after a resume.
    "PYTHONHASHSEED": "0",
}
ACKNOWLEDGE_SECONDS = 120


class ForkServerError(OSError):
    """The fork server could not start."""


def trainer_environment(environment: Mapping[str, str], also_allowed: Sequence[str]) -> dict[str, str]:
    patterns = [*ALLOWED_VARIABLES, *also_allowed]
    allowed = {name for pattern in patterns for name in fnmatch.filter(environment, pattern)}
    return {name: environment[name] for name in allowed} | FIXED_VARIABLES


class ForkClient:
    def __init__(self, also_allowed: Sequence[str]) -> None:
        """`also_allowed` has patterns for further environment variables that trainers get."""
        self._also_allowed = also_allowed
        self._lock = threading.Lock()
        self.capabilities = self._launch()

    def _launch(self) -> messages.Capabilities:
        self._control, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "worker.trainer", str(theirs.fileno())],
                env=trainer_environment(os.environ, self._also_allowed),
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                # Out of reach of Ctrl-C, which must leave trainers time to save.
                start_new_session=True,
            )
        with self._control.makefile("rb") as lines:
            if not (line := lines.readline()):
                raise ForkServerError(
                    f"The process that starts trainers ended with code {self._process.wait()}."
                )
        capabilities = messages.decode(line)
        assert isinstance(capabilities, messages.Capabilities)
        return capabilities

    def start_trainer(self) -> TrainerHandle:
        ours, theirs = zip(*(socket.socketpair() for _ in range(3)), strict=True)
        with self._lock:
            if self._process.poll() is not None:
                self._control.close()
                self._launch()
            socket.send_fds(self._control, [b"+"], [end.fileno() for end in theirs])
            # On macOS, a descriptor must stay open until the other side has it.
            self._control.settimeout(ACKNOWLEDGE_SECONDS)
            with contextlib.suppress(ConnectionError):
                self._control.recv(1)
        for end in theirs:
            end.close()
        return TrainerHandle(*ours)

    def close(self) -> None:
        self._control.close()
        try:
            self._process.wait(5)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
