"""The database, Redis and snapshot storage behind rldeck's services: a local set, or a cluster's."""

import contextlib
import json
import os
import secrets
import shutil
import signal
import sqlite3
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import redis
from ruamel.yaml import YAML

from tests.rig.processes import ROOT, Process, accepts, base_environment, free_port, wait_for

HOST = "127.0.0.1"


def compose_command(service: str) -> list[str]:
    return list(YAML(typ="safe").load(ROOT / "docker-compose.yml")["services"][service]["command"])


class Local:
    """SQLite, a folder of snapshots and Redis on a socket, all shared through one data folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.redis_url = f"unix://{folder / 'redis.sock'}?db=0"
        self.variables = {"RLDECK_REDIS_URL": self.redis_url}
        self.redis = self._start_redis(
            ["redis-server", "--port", 0, "--unixsocket", folder / "redis.sock", "--save", ""]
        )

    def _start_redis(self, command: list[object]) -> Process:
        process = Process(command, base_environment(), self._folder / "redis.log")
        self.wait_for_redis()
        return process

    def wait_for_redis(self) -> None:
        def answers() -> bool:
            with contextlib.suppress(redis.RedisError), redis.Redis.from_url(self.redis_url) as client:
                return bool(client.ping())
            return False

        wait_for(answers, "Redis")

    def data_folder(self, service: str) -> Path:
        return self._folder / "data"

    @contextlib.contextmanager
    def no_write_under_way(self) -> Iterator[None]:
        """A process that is frozen while it writes to SQLite stops every other writer."""
        with contextlib.closing(
            sqlite3.connect(self._folder / "data" / "rldeck.sqlite3", timeout=60)
        ) as database:
            database.execute("BEGIN IMMEDIATE")
            yield

    def stored(self, run_id: str) -> list[str]:
        root = self._folder / "data" / "snapshots"
        return sorted(str(path.relative_to(root)) for path in root.glob(f"runs/{run_id}/*/*"))

    def overwrite(self, key: str, content: bytes) -> None:
        (self._folder / "data" / "snapshots" / key).write_bytes(content)

    def close(self) -> None:
        self.redis.destroy()


class Cluster(Local):
    """PostgreSQL, Redis with a password, and SeaweedFS. No two services share a folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.ports = {name: free_port() for name in ("postgres", "redis", "s3")}
        self.secrets = folder / "secrets"
        self.secrets.mkdir()
        addresses = [f"--{name}={HOST}:{self.ports[name]}" for name in ("postgres", "redis")]
        subprocess.run(
            [*self._native("secrets"), *addresses],
            env=base_environment() | {"RLDECK_DATA": str(folder / "data-secrets")},
            check=True,
        )
        self.seaweed, storage_url = self._start_seaweed()
        self.redis_url = (self.secrets / "redis-url").read_text()
        self.redis = self._start_redis(
            [*self._native("redis"), "--bind", HOST, "--port", self.ports["redis"]]
        )
        self.postgres = self._start_postgres()
        wait_for(self._make_bucket, "SeaweedFS")
        self.variables = {
            f"RLDECK_{name.upper().replace('-', '_')}_FILE": str(self.secrets / name)
            for name in ("secret-key", "database-url", "redis-url")
        } | {"RLDECK_STORAGE_URL": storage_url}

    def _native(self, service: str) -> list[str]:
        return [word.replace("/secrets", str(self.secrets)) for word in compose_command(service)]

    def _start_postgres(self) -> Process:
        home = self._folder / "postgres"
        home.mkdir()
        # It refuses to run as root, and its user may not be able to reach a link in the checkout.
        programs = Path(shutil.which("postgres") or "postgres").resolve().parent
        options: dict[str, Any] = {"user": "nobody"} if os.geteuid() == 0 else {}
        if options:
            shutil.chown(home, "nobody")
            self._folder.chmod(0o711)
        password = f"--pwfile={self.secrets / 'postgres-password'}"
        initialise = [
            programs / "initdb",
            "--no-sync",
            "-E",
            "UTF8",
            "--locale=C",
            "-U",
            "rldeck",
            "-A",
            "scram-sha-256",
            password,
        ]
        subprocess.run([*initialise, home], check=True, stdout=subprocess.DEVNULL, cwd=home, **options)
        create = [str(programs / "postgres"), "--single", "-F", "-D", str(home), "postgres"]
        subprocess.run(
            create, input=b"CREATE DATABASE rldeck", check=True, capture_output=True, cwd=home, **options
        )
        command = [programs / "postgres", "-D", home, "-h", HOST, "-p", self.ports["postgres"], "-k", ""]
        process = Process(command, base_environment(), self._folder / "postgres.log", **options)
        self.wait_for_postgres()
        return process

    def wait_for_postgres(self) -> None:
        command = ["pg_isready", "-q", "-h", HOST, "-p", str(self.ports["postgres"]), "-U", "rldeck"]
        wait_for(lambda: subprocess.call(command) == 0, "PostgreSQL")

    def stop_postgres(self) -> None:
        """As in a crash: no checkpoint, and recovery at the next start."""
        self.postgres.end(signal.SIGQUIT)

    def start_postgres(self) -> None:
        self.postgres.start()
        self.wait_for_postgres()

    def _start_seaweed(self) -> tuple[Process, str]:
        import boto3
        from botocore.config import Config

        home, key, secret = self._folder / "seaweed", secrets.token_hex(8), secrets.token_hex(16)
        home.mkdir()
        user = {
            "name": "rldeck",
            "credentials": [{"accessKey": key, "secretKey": secret}],
            "actions": ["Admin"],
        }
        (home / "s3.json").write_text(json.dumps({"identities": [user]}))
        ports = {f"{part}.port": free_port() for part in ("master", "volume", "filer")} | {
            "s3.port": self.ports["s3"]
        }
        ports |= {f"{name}.grpc": free_port() for name in ports}
        command = [
            *(
                "weed",
                "server",
                "-s3",
                f"-dir={home}",
                f"-s3.config={home / 's3.json'}",
                f"-ip={HOST}",
                f"-ip.bind={HOST}",
            ),
            *(
                "-master.volumeSizeLimitMB=1024",
                "-volume.max=100",
                "-master.raftHashicorp",
                "-master.telemetry=false",
            ),
            *(
                "-s3.port.iceberg=0",
                "-volume.minFreeSpace=0",
                *(f"-{name}={port}" for name, port in ports.items()),
            ),
        ]
        endpoint = f"http://{HOST}:{self.ports['s3']}"
        self._s3 = boto3.client(
            "s3",
            endpoint_url=endpoint,
            aws_access_key_id=key,
            aws_secret_access_key=secret,
            config=Config(request_checksum_calculation="when_required"),
        )
        process = Process(command, base_environment(), self._folder / "seaweed.log")
        return process, f"s3://{key}:{secret}@rldeck/lab?endpoint={endpoint}"

    def _make_bucket(self) -> bool:
        return accepts(HOST, self.ports["s3"]) and bool(self._s3.create_bucket(Bucket="rldeck"))

    def data_folder(self, service: str) -> Path:
        return self._folder / f"data-{service}"

    @contextlib.contextmanager
    def no_write_under_way(self) -> Iterator[None]:
        yield

    def stored(self, run_id: str) -> list[str]:
        found = self._s3.list_objects_v2(Bucket="rldeck", Prefix=f"lab/runs/{run_id}/").get("Contents", [])
        return sorted(item["Key"].removeprefix("lab/") for item in found)

    def overwrite(self, key: str, content: bytes) -> None:
        self._s3.put_object(Bucket="rldeck", Key=f"lab/{key}", Body=content)

    def close(self) -> None:
        self.stop_postgres()
        self.seaweed.destroy()
        self.redis.destroy()
