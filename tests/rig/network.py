"""A network namespace of the test's own, joined to the rig's loopback servers by a link that can be cut."""

import contextlib
import os
import socket
import subprocess
import threading
from collections.abc import Iterable

from tests.rig.backends import HOST, Cluster


def _ip(*arguments: str) -> None:
    subprocess.run(["ip", *arguments], check=True)


class Namespace:
    def __init__(self, ports: Iterable[int]) -> None:
        self._name = f"rld{os.getpid()}"
        self.prefix = ["ip", "netns", "exec", self._name]
        # From the range that RFC 2544 keeps for tests.
        network = f"198.18.{os.getpid() % 256}"
        self._near = f"{network}.1"
        _ip("netns", "add", self._name)
        _ip("link", "add", self._name, "type", "veth", "peer", "name", "far", "netns", self._name)
        _ip("address", "add", f"{self._near}/30", "dev", self._name)
        _ip("-n", self._name, "address", "add", f"{network}.2/30", "dev", "far")
        _ip("link", "set", self._name, "up")
        self.reconnect()
        self._listeners = [socket.create_server((self._near, port)) for port in ports]
        for listener in self._listeners:
            threading.Thread(target=_relay, args=(listener,), daemon=True).start()

    def variables(self, cluster: Cluster) -> dict[str, str]:
        """What a worker inside needs to find the cluster."""
        urls = {
            "RLDECK_DATABASE_URL": (cluster.secrets / "database-url").read_text(),
            "RLDECK_REDIS_URL": cluster.redis_url,
            "RLDECK_STORAGE_URL": cluster.variables["RLDECK_STORAGE_URL"],
        }
        moved = {name: url.replace(HOST, self._near) for name, url in urls.items()}
        return moved | {f"{name}_FILE": "" for name in urls} | {"no_proxy": self._near}

    def cut(self) -> None:
        _ip("-n", self._name, "link", "set", "far", "down")

    def reconnect(self) -> None:
        _ip("-n", self._name, "link", "set", "far", "up")

    def close(self) -> None:
        for listener in self._listeners:
            listener.shutdown(socket.SHUT_RDWR)
            listener.close()
        _ip("link", "delete", self._name)
        _ip("netns", "delete", self._name)


def _relay(listener: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while True:
            inside, _ = listener.accept()
            outside = socket.create_connection((HOST, listener.getsockname()[1]))
            for ends in ((inside, outside), (outside, inside)):
                threading.Thread(target=_copy, args=ends, daemon=True).start()


def _copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(2**16):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)
