import contextlib
import itertools
import os

import pytest

from tests.rig.processes import Process, wait_for
from tests.rig.proxy import FaultyProxy
from tests.rig.slurm import Slurm

_names = (f"jobs{number}" for number in itertools.count())


@pytest.fixture(scope="session")
def shared_slurm():
    with contextlib.closing(Slurm()) as slurm:
        yield slurm


@pytest.fixture
def slurm(shared_slurm, stack):
    """An empty cluster. It asks for `stack` so that its jobs end first."""
    yield shared_slurm
    print(shared_slurm.logs())
    shared_slurm.clear()


class LoginNode:
    """Runs `rldeck slurm` through a proxy that counts its polls. The jobs reach the server directly."""

    def __init__(self, slurm, stack, folder):
        self.slurm, self.name, self.polls, self.offline = slurm, next(_names), 0, False
        self._url, self._folder, self._copies = stack.url, folder, []
        # Neither the shell nor Slurm's file name patterns may take anything here for their own.
        self.data = folder / "my $data's %j"
        made = stack.api.post("/workers/tokens", {"name": self.name})
        self.token_id, self.token = made["id"], made["token"]
        self.proxy = FaultyProxy(stack.url)
        self.proxy.choose_fault = self._count

    def _count(self, call, size):
        self.polls += 1
        return "cut" if self.offline else None

    def start(self, *arguments, **variables):
        command = ["rldeck", "slurm", f"--url={self.proxy.url}", f"--worker-url={self._url}"]
        command += [f"--name={self.name}", f"--data={self.data}", "--poll-seconds=0.5", *arguments]
        environment = self.slurm.environment() | {"RLDECK_TOKEN": self.token} | variables
        self._copies.append(Process(command, environment, self._folder / f"copy-{len(self._copies)}.log"))
        return self._copies[-1]

    def jobs(self, states="all"):
        return self.slurm.jobs(self.name, states)

    def wait_for_jobs(self, *states):
        """Waits until all the jobs that it ever had are in these states, and gives their ids."""
        wait_for(lambda: tuple(self.jobs().values()) == states, f"jobs that are {states}")
        return list(self.jobs())

    def wait_for_polls(self, count=4):
        goal = self.polls + count
        wait_for(lambda: self.polls >= goal, "more polls")

    def output(self, job_id):
        return (self.data / "slurm" / self.name / f"{job_id}.out").read_text()

    def close(self):
        for copy in self._copies:
            copy.destroy()
        self.proxy.close()
        for log in [*self._folder.glob("copy-*.log"), *self._folder.rglob("*.out")]:
            print(f"--- {log.name}\n{log.read_text()[-3000:]}")


@pytest.fixture
def login(slurm, stack, tmp_path):
    """With the rig's own worker drained, so that runs wait for Slurm."""
    stack.drain("main")
    with contextlib.closing(LoginNode(slurm, stack, tmp_path)) as login:
        yield login
    # Or later runs would go on waiting for its jobs.
    stack.api.http.delete(f"/workers/tokens/{login.token_id}")


@pytest.fixture(scope="session", autouse=True)
def default_cpu_kernels():
    """A job that inherits no variables must compute as its twin does, so none may pick the twin's kernels."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("ATEN_", "OPENBLAS_", "MKL_", "ONEDNN_", "DNNL_", "NPY_")):
                patch.delenv(name)
        yield
