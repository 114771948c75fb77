"""The trainings in a folder's event files. Each process that logs there adds a file."""

from bisect import bisect_right
from collections import defaultdict

import numpy as np

from rlcore.logs import restarts, returns
from rlcore.logs.parsed import Curve, Log, concatenated

# More than any file has points, so a position also tells the file.
_POSITIONS_PER_FILE = 2**40
# Parallel environments may report a little out of order, and then do so often.
_JITTER_SHARE = 0.1


def trainings(files: list[tuple[Log, int | None]]) -> list[Log]:
    """`files` has what each one holds, with the step from which its writer said that it resumes."""
    files = sorted(files, key=lambda file: file[0].began or 0)
    logs, parts = [log for log, _ in files], defaultdict(list)
    for index, log in enumerate(logs):
        for name, curve in log.curves.items():
            parts[name].append(curve._replace(positions=curve.positions + index * _POSITIONS_PER_FILE))
    whole = Log([logs[0].files[0]], {name: concatenated(curves) for name, curves in parts.items()})
    if not whole.curves:
        whole.files = [log.files[0] for log in logs]
        whole.config = {key: value for log in logs for key, value in log.config.items()}
        return [whole]
    furthest = max(whole.curves, key=lambda name: (whole.curves[name].steps.max(), whole.curves[name].size))
    leading = whole.curves[returns.main_return(whole.curves) or furthest]
    found = _restarts(whole, leading, [purge_step for _, purge_step in files])
    parted = restarts.split(
        whole, leading, found, lambda position: logs[position // _POSITIONS_PER_FILE].files[0]
    )
    parted = [training for training in parted if training.curves]
    _credit_files(parted, logs)
    return parted


def _restarts(whole: Log, leading: Curve, purge_steps: list[int | None]) -> dict[int, float]:
    found: dict[int, float] = {}
    steps, positions = leading.steps, leading.positions
    new_file, change = np.diff(positions // _POSITIONS_PER_FILE) > 0, np.diff(steps)
    for index in np.flatnonzero(new_file & (change <= 0)) + 1:
        found[int(positions[index] - positions[index] % _POSITIONS_PER_FILE)] = steps[index]
    falls = ~new_file & (change < 0)
    if falls.sum() >= max(3, _JITTER_SHARE * len(steps)):
        falls &= steps[1:] < steps[:-1] / 2
    for index in (np.flatnonzero(falls) + 1)[: restarts.MAX_RESTARTS + 1]:
        found[_first_to_go_back(whole, positions[index - 1], positions[index])] = steps[index]
    for number, step in enumerate(purge_steps):
        earlier = steps[positions < (start := number * _POSITIONS_PER_FILE)]
        if step is not None and len(earlier) and step <= earlier[-1]:
            found[start] = min(step, found.get(start, step))
    return found


def _first_to_go_back(whole: Log, after: int, until: int) -> int:
    """Other metrics may be logged before the leading one."""
    first = until
    for curve in whole.curves.values():
        start, stop = np.searchsorted(curve.positions, [after, until], "right")
        near = curve.at(slice(max(start - 1, 0), stop))
        first = min([first, *restarts.falls_in(near)])
    return int(first)


def _credit_files(parted: list[Log], logs: list[Log]) -> None:
    """Gives each training the names, configs, notes and fingerprints of the files that it spans."""
    starts = [min(int(curve.positions[0]) for curve in training.curves.values()) for training in parted]
    for training in parted:
        training.files, training.config = [], {}
    for index, log in enumerate(logs):
        start = index * _POSITIONS_PER_FILE
        # A file with no points, such as one of hyperparameters, belongs to the training before it.
        first = max(bisect_right(starts, start) - 1, 0)
        for number in range(first, max(bisect_right(starts, start + _POSITIONS_PER_FILE - 1), first + 1)):
            training = parted[number]
            training.files += log.files
            training.config |= log.config
            training.notes += log.notes
            if number == first:
                training.began = training.began or log.began
            else:
                training.began = min(float(curve.times[0]) for curve in training.curves.values())
            if log.curves:
                training.fingerprints.add(_fingerprint(log, number - first))


def _fingerprint(log: Log, trainings_before: int) -> str:
    name, curve = min(log.curves.items(), key=lambda item: item[1].positions[0])
    return (
        f"events {log.began!r} {float(curve.times[0])!r} {name} {float(curve.values[0])!r} {trainings_before}"
    )
