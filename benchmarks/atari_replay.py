"""DQN on Pong with a full replay buffer: memory against what is reserved, a save's stall, and disk."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import psutil

from benchmarks.measuring import describe_machine, seconds
from rlcore.planning.disk import disk_needs
from rlcore.planning.needs import needs
from rlcore.planning.resolve import resolve
from rlcore.snapshots.reader import SnapshotFile
from rlcore.training.loop import Training
from tests.rig.stack import Stack, WorkerProcess

DEFAULTS = {"algorithm": "dqn", "env": "ALE/Pong-v5", "steps": 10**7}
FULL = 100_000
# The preset, but it learns only once its buffer is full, and saves on the way there.
SPEC = DEFAULTS | {"params": {"learning_starts": FULL}, "snapshots": {"every": FULL // 4}}


@contextmanager
def report_peak(title: str, worker: WorkerProcess) -> Iterator[None]:
    """Resident size counts the pages that all trainers share. Proportional size splits them."""
    peaks, done = [0, 0], threading.Event()

    def sample() -> None:
        while not done.wait(0.05):
            with suppress(psutil.Error, IndexError):
                trainer = worker.trainers()[0]
                # Its forks write snapshots. Its other children are the compiler's.
                forks = [child for child in trainer.children() if child.name() == trainer.name()]
                proportional = sum(one.memory_full_info().pss for one in (trainer, *forks))
                peaks[:] = max(peaks[0], trainer.memory_info().rss), max(peaks[1], proportional)

    threading.Thread(target=sample, daemon=True).start()
    yield
    done.set()
    print(f"{title}: peak {peaks[0] / 1e6:,.0f} MB resident, {peaks[1] / 1e6:,.0f} MB proportional")


def train_until(stack: Stack, run_id: str, *steps: int) -> None:
    for step in steps:
        stack.api.wait(run_id, "running", step=step)
    stack.api.post(f"/runs/{run_id}/pause")
    stack.api.wait(run_id, "paused")


def main() -> None:
    print(f"Measured on {describe_machine()}.\n")
    print(f"Placement reserves {needs(resolve(SPEC)).memory / 1e6:,.0f} MB")
    with closing(Stack(variables={})) as stack:
        api, worker = stack.api, stack.start_worker("pong", 1)
        run_id = api.submit(SPEC)
        with report_peak("Filled, trained and paused", worker):
            train_until(stack, run_id, *range(0, FULL + 1, FULL // 10), FULL + 400)
        api.post(f"/runs/{run_id}/resume")
        with report_peak("Resumed, trained and paused", worker):
            train_until(stack, run_id, api.run(run_id)["step"] + 400)
        print(f"The resume was {api.run(run_id)['resume']}")
        snapshots = api.snapshots(run_id)
        for snapshot in snapshots:
            thinned = ", thinned" * snapshot["thinned"]
            print(f"Step {snapshot['step']:,}: {snapshot['size'] / 1e6:.1f} MB{thinned}")

        (path := stack.folder / "newest.zip").write_bytes(api.download(snapshots[-1]))
        file = SnapshotFile(path)
        print(f"Its replay takes {file.manifest.replay_bytes / FULL:,.0f} bytes a transition")
        with Training(file.manifest.plan, file) as training:
            stall = seconds(lambda: training.save_soon(stack.folder / "again.zip", lambda: None))
            writing = seconds(training.finish_saving)
            print(f"A save stalls it for {stall:.2f} s, and is written {writing:.1f} s later")
            reports, start = training.run(), training.step
            # The first compiles.
            next(reports)
            taken = seconds(lambda: next(report for report in reports if report.step > start + 1000))
            print(f"It trains at {1000 / taken:.0f} steps a second")
    disk = disk_needs(resolve(DEFAULTS))
    print(f"The launch preview says {disk.at_most / 1e9:.2f} GB, and {disk.per_hour / 1e6:.0f} MB an hour")


if __name__ == "__main__":
    main()
