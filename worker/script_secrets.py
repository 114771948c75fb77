"""A script's secrets. The worker has them, and keeps them out of what it sends to the server."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from rlcore.core.errors import RLCoreError
from rlcore.spec.script import SECRET_PREFIX

# A shorter one would be found all over a log.
SHORTEST_HIDDEN = 6


def read(names: Iterable[str], worker: str) -> dict[str, str]:
    """Only variables with the prefix, or a spec could ask for the worker's own credentials."""
    secrets = {}
    for name in names:
        variable = SECRET_PREFIX + name
        if file := os.environ.get(f"{variable}_FILE"):
            secrets[name] = Path(file).read_text().rstrip("\r\n")
        elif variable in os.environ:
            secrets[name] = os.environ[variable]
        else:
            raise RLCoreError(
                f"Worker {worker} has no secret {name}. Start it with {variable} set, and resume."
            )
    return secrets


class Redactor:
    def __init__(self, secrets: Mapping[str, str]) -> None:
        longest_first = sorted(secrets.items(), key=lambda secret: -len(secret[1]))
        self._names = {value: name for name, value in longest_first if len(value) >= SHORTEST_HIDDEN}
        self.held = ""
        """The end of the output so far, which may be the start of a secret."""

    def whole(self, text: str) -> str:
        for value, name in self._names.items():
            text = text.replace(value, f"[{name}]")
        return text

    def piece(self, text: str) -> str:
        """For output that comes in pieces."""
        text = self.whole(self.held + text)
        begun = (
            size for value in self._names for size in range(1, len(value)) if text.endswith(value[:size])
        )
        cut = len(text) - max(begun, default=0)
        self.held = text[cut:]
        return text[:cut]

    def found_in(self, path: Path) -> str | None:
        """The name of a secret that the file holds."""
        wanted, tail = {os.fsencode(value): name for value, name in self._names.items()}, b""
        with path.open("rb") as file:
            while wanted and (piece := file.read(2**20)):
                content = tail + piece
                if name := next((name for value, name in wanted.items() if value in content), None):
                    return name
                tail = content[-max(map(len, wanted)) :]
        return None
