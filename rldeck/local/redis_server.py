"""A private redis-server: no TCP port, nothing on disk, and a socket that only this user can reach."""

import os
import shutil
import stat
import sys
from pathlib import Path

from rldeck.errors import CommandError


def install_command() -> str:
    if sys.platform == "darwin":
        return "brew install redis"
    if shutil.which("apt-get"):
        return f"{'sudo ' if os.geteuid() else ''}apt-get install redis-server"
    return "conda install -c conda-forge redis-server"


def find_program() -> str:
    # Beside Python too, where a conda environment that is not activated has it.
    search_path = os.pathsep.join([os.environ.get("PATH", ""), str(Path(sys.executable).parent)])
    if program := shutil.which("redis-server", path=search_path) or shutil.which(
        "valkey-server", path=search_path
    ):
        return program
    raise CommandError(f"rldeck needs redis-server. Install it with: {install_command()}")


def command(program: str, socket: Path) -> list[str]:
    socket.parent.mkdir(mode=0o700, exist_ok=True)
    # The folder's name is predictable, so another user could have created it first.
    status = socket.parent.lstat()
    if status.st_uid != os.getuid() or status.st_mode != stat.S_IFDIR | 0o700:
        raise CommandError(f"{socket.parent} is not a private folder of yours. Remove it, and try again.")
    options = {"port": "0", "unixsocket": str(socket), "save": "", "dir": str(socket.parent)}
    return [program, *(argument for name, value in options.items() for argument in (f"--{name}", value))]
