"""A real Slurm of one node, in a private folder and on free ports."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.rig.processes import ROOT, Process, base_environment, free_port, wait_for

PREFIX = ROOT / ".tools/slurm"
NODE = "node"

# The node claims more than the machine has, and confines no job.
CONFIGURATION = """
ClusterName=rig
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={controller_port}
SlurmdPort={node_port}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket,cred_expire=10
PluginDir={prefix}/lib/slurm
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=1024
GresTypes=gpu
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
MinJobAge=36000
NodeName={node} NodeHostname={host} NodeAddr=127.0.0.1 Sockets=1 CoresPerSocket=8 RealMemory=16384 Gres=gpu:2
PartitionName=open Nodes={node} Default=YES MaxTime=INFINITE State=UP
"""


class Slurm:
    def __init__(self) -> None:
        assert (PREFIX / "installed").exists(), "Run `scripts/install private-slurm` first."
        # Short, as a socket's path must be.
        self.folder = folder = Path(tempfile.mkdtemp(prefix="rldeck-slurm-", dir="/tmp"))
        self.variables = {
            "SLURM_CONF": str(folder / "slurm.conf"),
            "PATH": os.pathsep.join([str(PREFIX / "bin"), base_environment()["PATH"]]),
        }
        self._daemons: list[Process] = []
        self._configure()
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self._destroy)
            on_failure.callback(lambda: print(self.logs()))
            self._start_daemons()
            on_failure.pop_all()

    def _configure(self) -> None:
        folder = self.folder
        (folder / "slurm.conf").write_text(
            CONFIGURATION.format(
                host=socket.gethostname().partition(".")[0],
                controller_port=free_port(),
                node_port=free_port(),
                user=getpass.getuser(),
                folder=folder,
                prefix=PREFIX,
                node=NODE,
            )
        )
        # Slurm wants a device file for each GPU, and never opens it.
        (folder / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)
        for name in ("state", "spool"):
            (folder / name).mkdir()

    def _start_daemons(self) -> None:
        files = [f"--{kind}-file={self.folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        self._start("munged", "--foreground", "--force", f"--socket={self.folder}/munge.socket", *files)
        wait_for((self.folder / "munge.socket").exists, "munged")
        # With -R it keeps the partition's state through a restart.
        self.controller = self._start("slurmctld", "-D", "-R")
        self._start("slurmd", "-D", "-N", NODE, "-d", PREFIX / "bin/slurmstepd")

        def idle() -> bool:
            assert all(daemon.running for daemon in self._daemons)
            return self.run("sinfo", "--noheader", "--format=%T", check=False) == "idle"

        wait_for(idle, "the node")

    def _start(self, program: str, *arguments: object) -> Process:
        command = [PREFIX / "bin" / program, *arguments]
        self._daemons.append(Process(command, self.environment(), self.folder / f"{program}.log"))
        return self._daemons[-1]

    def environment(self) -> dict[str, str]:
        """With nothing that could point a command at a real cluster."""
        own = ("SLURM_", "SBATCH_", "SQUEUE_", "SCANCEL_", "SINFO_")
        kept = {name: value for name, value in base_environment().items() if not name.startswith(own)}
        return kept | self.variables

    def run(self, program: str, *arguments: object, check: bool = True) -> str:
        command = [PREFIX / "bin" / program, *map(str, arguments)]
        result = subprocess.run(
            command, env=self.environment(), cwd=self.folder, capture_output=True, text=True
        )
        assert not (check and result.returncode), result.stderr
        return result.stdout.strip()

    def jobs(self, name: str, states: str = "all") -> dict[str, str]:
        """Each job's state by its id, oldest first. Slurm is set to remember them for hours."""
        options = ["--noheader", "--format=%A %T", f"--name={name}", f"--states={states}"]
        rows = [line.split() for line in self.run("squeue", *options).splitlines()]
        return dict(sorted(rows, key=lambda row: int(row[0])))

    def set_partition(self, state: str) -> None:
        """DOWN keeps jobs pending, as a busy cluster would. DRAIN refuses them."""
        self.run("scontrol", "update", "PartitionName=open", f"State={state}")

    def clear(self) -> None:
        if not self.controller.running:
            self.controller.start()
        wait_for(lambda: "UP" in self.run("scontrol", "ping", check=False), "slurmctld")

        def empty() -> bool:
            self.run("scancel", f"--user={getpass.getuser()}", check=False)
            return not self.run("squeue", "--noheader")

        wait_for(empty, "the jobs to end")
        self.set_partition("UP")

    def logs(self) -> str:
        logs = sorted(self.folder.glob("*.log"))
        return "\n".join(f"--- {log.name}\n{log.read_text(errors='replace')[-2000:]}" for log in logs)

    def close(self) -> None:
        try:
            # A job's slurmstepd is no descendant of slurmd, and would outlive it.
            self.clear()
        finally:
            self._destroy()

    def _destroy(self) -> None:
        for daemon in reversed(self._daemons):
            daemon.destroy()
        shutil.rmtree(self.folder, ignore_errors=True)
