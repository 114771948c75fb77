"""Follows a page's examples as its reader would: in order, in one folder."""

import contextlib
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tests.docs.manual import Example

BUDGET_DIVISOR = 100


def shrunk(text: str) -> str:
    """The tests' one change to an example: a round number of 10,000 or more is divided by 100."""
    return re.sub(r"\b(\d_?){2,}000\b", lambda number: str(int(number[0]) // BUDGET_DIVISOR), text)


class Reader:
    def __init__(self, folder: Path, environment: Mapping[str, str]) -> None:
        self._folder, self._environment = folder, environment
        self._names: dict[str, Any] = {}

    def follow(self, example: Example) -> None:
        """Saves a file, or runs a program. Python runs in this process, and keeps its names."""
        if example.file:
            (self._folder / example.file).parent.mkdir(exist_ok=True)
            (self._folder / example.file).write_text(example.text)
        elif example.language == "sh":
            shell = ["bash", "-euxo", "pipefail", "-c", example.text]
            subprocess.run(shell, cwd=self._folder, env=self._environment, check=True)
        elif example.language == "python":
            with contextlib.chdir(self._folder):
                exec(compile(example.text, "the example", "exec"), self._names)
