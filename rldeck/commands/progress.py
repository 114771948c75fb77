"""Progress bars, on standard error."""

from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeRemainingColumn

from rldeck.commands.output import sanitize


class ProgressBars:
    def __init__(self) -> None:
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(compact=True),
            TextColumn("{task.fields[status]}", markup=False),
            console=Console(stderr=True),
            redirect_stdout=False,
            refresh_per_second=4,
        )
        self._tasks: dict[str, TaskID] = {}

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._progress.stop()

    def update(
        self,
        name: str,
        step: int,
        steps: int | None,
        state: str,
        eval_return: float | None = None,
        key: str = "",
    ) -> None:
        status = sanitize(state if eval_return is None else f"{state}, return {eval_return:.5g}")
        if (key := key or name) not in self._tasks:
            self._tasks[key] = self._progress.add_task(
                sanitize(name), total=None, completed=step, status=status
            )
        self._progress.update(
            self._tasks[key], completed=min(step, steps or step), total=steps, status=status
        )
