"""Podman behind Docker's API, with storage of its own and stand-ins for the public base images."""

import os
import shutil
import ssl
import subprocess
import tempfile
from pathlib import Path

from tests.rig.processes import Process, base_environment, wait_for

PYTHON_IMAGE = "localhost/python-stand-in"
TORCH_INDEX = os.environ.get("TORCH_INDEX", "https://download.pytorch.org/whl/cpu")
# Each does what we rely on of the official image, with Debian's packages.
STAND_INS = {
    PYTHON_IMAGE: """
FROM localhost/debian
COPY ca.pem /etc/pip-ca.pem
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv python3-dev \\
    && python3 -m venv /usr/local && pip config set --global global.cert /etc/pip-ca.pem
""",
    # For release 0.2.0, which would otherwise download CUDA.
    "docker.io/library/python:3.12-slim": f"""
FROM {PYTHON_IMAGE}
RUN pip config set --global global.extra-index-url {TORCH_INDEX}
""",
    "docker.io/library/redis:7": """
FROM localhost/debian
RUN apt-get update && apt-get install -y --no-install-recommends redis-server
USER redis
""",
    "docker.io/library/postgres:17": """
FROM localhost/debian
RUN apt-get update && apt-get install -y --no-install-recommends postgresql \\
    && ln -sf /usr/lib/postgresql/*/bin/* /usr/local/bin \\
    && install -d -m 700 -o postgres /var/lib/postgresql/data
COPY start-postgres /
USER postgres
ENV PGDATA=/var/lib/postgresql/data
STOPSIGNAL SIGINT
CMD ["sh", "/start-postgres"]
""",
}
START_POSTGRES = """set -e
if [ ! -e "$PGDATA/PG_VERSION" ]; then
    initdb -E UTF8 -U "$POSTGRES_USER" -A scram-sha-256 --pwfile="$POSTGRES_PASSWORD_FILE"
    echo "CREATE DATABASE $POSTGRES_USER" | postgres --single postgres
    echo "host all all all scram-sha-256" >> "$PGDATA/pg_hba.conf"
fi
exec postgres -h '*' -k /tmp
"""


class Engine:
    def __init__(self, storage: Path) -> None:
        """Images stay in `storage` for the next time."""
        self.folder = Path(tempfile.mkdtemp(prefix="rldeck-podman-", dir="/tmp"))
        self._write_configuration(storage)
        self.environment = base_environment() | {
            "PATH": f"{self.folder}{os.pathsep}{os.environ['PATH']}",
            "CONTAINERS_CONF": str(self.folder / "containers.conf"),
            "CONTAINERS_STORAGE_CONF": str(self.folder / "storage.conf"),
            "CONTAINERS_REGISTRIES_CONF": str(self.folder / "registries.conf"),
            "DOCKER_HOST": f"unix://{self.folder}/podman.sock",
            # Podman has only the older builder.
            "DOCKER_BUILDKIT": "0",
            "RLDECK_BASE_IMAGE": PYTHON_IMAGE,
            "RLDECK_TORCH_INDEX": TORCH_INDEX,
        }
        del self.environment["RLDECK_PLUGINS"]
        self._make_stand_ins()
        serve = ["podman", "system", "service", "--time=0", self.environment["DOCKER_HOST"]]
        self._service = Process(serve, self.environment, self.folder / "podman.log")
        wait_for((self.folder / "podman.sock").exists, "Podman")
        # Podman leaves them to systemd, which may not be running.
        checks = "while sleep 3; do podman ps -q -f health=starting | xargs -rn1 podman healthcheck run; done"
        self._health = Process(["sh", "-c", checks], self.environment, self.folder / "health.log")

    def _write_configuration(self, storage: Path) -> None:
        texts = {
            "containers.conf": f"""
[containers]
# Podman's own are above what the shell may have.
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
log_driver = "k8s-file"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
[network]
network_backend = "netavark"
network_config_dir = "{storage}/networks"
""",
            "storage.conf": f"""
[storage]
driver = "overlay"
graphroot = "{storage}/images"
runroot = "{storage}/run"
""",
            "registries.conf": '[[registry]]\nlocation = "docker.io"\nblocked = true\n',
            "start-postgres": START_POSTGRES,
            "docker": '#!/bin/sh\nshift\nexec docker-compose "$@"\n',
        }
        for name, text in texts.items():
            (self.folder / name).write_text(text)
        (self.folder / "docker").chmod(0o755)

    def _make_stand_ins(self) -> None:
        if not self.podman("images", "--quiet", "localhost/debian"):
            root = self.folder / "debian.tar"
            subprocess.run(["mmdebstrap", "--quiet", "--variant=minbase", "bookworm", root], check=True)
            self.podman("import", root, "localhost/debian")
            root.unlink()
        # So that pip trusts in the image what it trusts here.
        shutil.copy(ssl.get_default_verify_paths().cafile or "", self.folder / "ca.pem")
        for image, recipe in STAND_INS.items():
            (self.folder / "Containerfile").write_text(recipe)
            self.podman("build", "--layers", "--format=docker", "--network=host", "--tag", image, self.folder)

    def podman(self, *arguments: object) -> str:
        command = ["podman", *map(str, arguments)]
        return subprocess.check_output(command, env=self.environment, text=True).strip()

    def close(self) -> None:
        self._health.destroy()
        self._service.destroy()
        shutil.rmtree(self.folder)
