"""Which files are logs, by their names."""

import re
from collections.abc import Callable
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, NamedTuple

DESCRIPTION = "TensorBoard events, monitor.csv, progress.csv, progress.txt or evaluations.npz"
# The first that matches counts. With room for what is added to a copy's name, as in "monitor (1).csv".
PATTERNS = {
    "events": r"tfevents",
    "monitor": r"monitor[^.]*\.csv$",
    "progress": r"^progress[^.]*\.(csv|txt)$",
    "evaluations": r"^evaluations[^.]*\.npz$",
    "config": r"^(args|config|params|variant)\.(json|ya?ml)$",
    # People rename these, so only the header tells.
    "wandb": r"\.csv$",
}
_EVALUATION = re.compile(r"(^|[\W_])eval(uation)?s?($|[\W_]|monitor)", re.IGNORECASE)


def kind(file_name: str) -> str | None:
    """None also for hidden files, such as macOS's `._monitor.csv`."""
    matching = (name for name, pattern in PATTERNS.items() if re.search(pattern, file_name, re.IGNORECASE))
    return None if file_name.startswith(".") else next(matching, None)


class LogFile(NamedTuple):
    path: PurePosixPath
    size: int
    open: Callable[[], IO[bytes]]

    @classmethod
    def on_disk(cls, file: Path, path: PurePath | None = None) -> "LogFile":
        return cls(PurePosixPath(path or file), file.stat().st_size, lambda: file.open("rb"))

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def kind(self) -> str | None:
        return kind(self.name)

    @property
    def is_evaluation_monitor(self) -> bool:
        """Its episodes are not the training's, and have no training step."""
        return self.kind == "monitor" and any(map(_EVALUATION.search, self.path.parts[-2:]))
