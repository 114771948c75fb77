"""Checks the user's sbatch arguments. All that a worker's job can live with are passed on as they are."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from rldeck.errors import CommandError

_OUTPUT = "rldeck keeps each job's output in its data folder, to show it if the job fails"
_NO_JOB = "no job would be submitted"
REFUSED = {
    "array": "rldeck submits each job by itself, up to --max-jobs",
    "wrap": "rldeck writes the job's script",
    "wait": "rldeck must go on polling while a job runs",
    "quiet": "rldeck needs the job id that sbatch prints",
    "job-name": "rldeck finds its jobs by their name. Give it with --name, before the --",
    "output": _OUTPUT,
    "error": _OUTPUT,
    "clusters": "squeue and scancel must ask the same cluster. Set SLURM_CLUSTERS instead",
    "uid": "rldeck looks only for your own jobs",
    "test-only": _NO_JOB,
    "help": _NO_JOB,
    "usage": _NO_JOB,
    "version": _NO_JOB,
}
REFUSED_VARIABLES = {"SBATCH_ARRAY_INX": "array", "SBATCH_WAIT": "wait", "SBATCH_CLUSTERS": "clusters"}
LONG_NAMES = {
    "a": "array",
    "W": "wait",
    "Q": "quiet",
    "J": "job-name",
    "o": "output",
    "e": "error",
    "M": "clusters",
    "h": "help",
    "V": "version",
    "N": "nodes",
}
SHORT_FLAGS = "hHOQsvVW"
# These take no value, or take one only after an equals sign.
LONG_FLAGS = {
    *("contiguous", "exclusive", "get-user-env", "hold", "ignore-pbs", "nice", "no-kill", "no-requeue"),
    *("overcommit", "oversubscribe", "parsable", "propagate", "reboot", "requeue", "spread-job"),
    *("use-min-nodes", "verbose"),
}
DRAINING_SIGNALS = {"USR1", "10", "TERM", "15"}


class Option(NamedTuple):
    name: str
    value: str
    words: list[str]

    def means(self, long_name: str) -> bool:
        # sbatch accepts abbreviations, and itself refuses one that is ambiguous.
        return bool(self.name) and long_name.startswith(self.name)


def check(arguments: Sequence[str], environment: Mapping[str, str]) -> list[str]:
    """Gives the arguments to pass on, or raises for one that would break the jobs."""
    for variable, name in REFUSED_VARIABLES.items():
        if variable in environment:
            raise CommandError(f"Unset {variable}, which means --{name} to sbatch: {REFUSED[name]}.")
    checked = []
    for option in _parse(arguments):
        for name, reason in REFUSED.items():
            if option.means(name):
                raise CommandError(f"sbatch's --{name} cannot be passed on: {reason}.")
        if option.means("nodes") and option.value not in ("1", "1-1"):
            raise CommandError("A worker uses one node. Leave out --nodes, and raise --max-jobs instead.")
        checked += [_signal_the_worker(option.value)] if option.means("signal") else option.words
    return checked


def _signal_the_worker(value: str) -> str:
    parts = re.fullmatch(r"(?:([RB]+):)?(?:SIG)?(\w+)(@\d+)?", value.upper())
    if not parts or parts[2] not in DRAINING_SIGNALS:
        raise CommandError(f"A worker drains on USR1 or TERM, as in --signal=USR1@120, not on {value!r}.")
    # Without B, Slurm signals only job steps, and the worker is the batch script itself.
    flags = "RB" if "R" in (parts[1] or "") else "B"
    return f"--signal={flags}:{parts[2]}{parts[3] or ''}"


def _parse(arguments: Sequence[str]) -> Iterator[Option]:
    """As getopt does. An option that rldeck does not know, such as a site's own, may take a value."""
    left = list(arguments)
    while left:
        word = left.pop(0)
        if not re.match(r"--?\w", word):
            raise CommandError(f"After --, give only sbatch's options, not {word!r}: {REFUSED['wrap']}.")
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            is_complete = bool(equals) or name in LONG_FLAGS
        else:
            letter, value = word[1], word[2:]
            name = LONG_NAMES.get(letter, "")
            is_complete = bool(value) or letter in f"{SHORT_FLAGS}k"
            if letter in SHORT_FLAGS and value:
                # Flags may be joined, as in -vW.
                left.insert(0, f"-{value}")
                word, value = word[:2], ""
        if is_complete or not left or left[0].startswith("-"):
            yield Option(name, value, [word])
        else:
            value = left.pop(0)
            yield Option(name, value, [word, value])
