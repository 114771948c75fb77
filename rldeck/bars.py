"""A progress bar for each seed, on standard error."""

from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeRemainingColumn


class Bars:
    def __init__(self) -> None:
        self._progress = Progress(
            TextColumn("{task.description}"),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(compact=True),
            TextColumn("{task.fields[status]}", markup=False),
            console=Console(stderr=True),
            redirect_stdout=False,
            refresh_per_second=4,
        )
        self._tasks: dict[int, TaskID] = {}

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._progress.stop()

    def show(self, seed: int, step: int, steps: int, state: str, eval_return: float | None = None) -> None:
        status = state if eval_return is None else f"{state}, return {eval_return:.5g}"
        if seed not in self._tasks:
            self._tasks[seed] = self._progress.add_task(f"seed {seed}", completed=step, status=status)
        self._progress.update(self._tasks[seed], completed=min(step, steps), total=steps, status=status)
