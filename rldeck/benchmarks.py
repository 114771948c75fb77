"""`Client.benchmarks`: several methods on several environments, as one thing."""

import time
from collections.abc import Callable, Iterator, Mapping
from os import PathLike
from typing import Any

from rldeck.polling import retry_until_reachable
from rldeck.replies import Benchmark, BenchmarkSummary
from rldeck.routes import item_path
from rldeck.session import Session

# Each reply works out all of its statistics.
POLL_SECONDS = 2

File = str | PathLike[str]
Spec = Mapping[str, Any] | File
BenchmarkId = str | BenchmarkSummary


class BenchmarkClient:
    def __init__(self, session: Session, spec_body: Callable[[Spec, File | None], dict[str, Any]]) -> None:
        self._session, self._spec_body = session, spec_body

    def submit(self, spec: Spec, *, code: File | None = None, key: str | None = None) -> Benchmark:
        return Benchmark(**self._session.request("POST", "/benchmarks", self._spec_body(spec, code), key))

    def check(self, spec: Spec, *, code: File | None = None) -> dict[str, Any]:
        """Validates a benchmark without launching it. Returns its `cells`, `runs`, `steps` and `warnings`."""
        return dict(self._session.request("POST", "/benchmarks/check", self._spec_body(spec, code)))

    def all(self) -> list[BenchmarkSummary]:
        return [BenchmarkSummary(**row) for row in self._session.paginate("/benchmarks")]

    def get(self, benchmark: BenchmarkId) -> Benchmark:
        return Benchmark(**self._session.get(item_path("benchmarks", benchmark)))

    def watch(self, benchmark: BenchmarkId) -> Iterator[Benchmark]:
        """Polls a benchmark until none of its runs is queued or running."""
        while (current := retry_until_reachable(lambda: self.get(benchmark))).state == "running":
            yield current
            time.sleep(POLL_SECONDS)
        yield current

    def wait(self, benchmark: BenchmarkId) -> Benchmark:
        for current in self.watch(benchmark):
            last = current
        return last

    def add_seeds(self, benchmark: BenchmarkId, seeds: int) -> Benchmark:
        """Gives every cell that many new seeds."""
        return Benchmark(
            **self._session.request("POST", item_path("benchmarks", benchmark, "seeds"), {"seeds": seeds})
        )

    def rerun(self, benchmark: BenchmarkId) -> Benchmark:
        """Resumes the runs that failed or were cancelled, and launches anew those that were deleted."""
        return Benchmark(**self._session.request("POST", item_path("benchmarks", benchmark, "rerun")))

    def cancel(self, benchmark: BenchmarkId) -> Benchmark:
        """Requests that its queued and running runs stop, which `wait` waits for."""
        return Benchmark(**self._session.request("POST", item_path("benchmarks", benchmark, "cancel")))

    def delete(self, benchmark: BenchmarkId) -> None:
        """Deletes a benchmark, and keeps its runs."""
        self._session.request("DELETE", item_path("benchmarks", benchmark))
