"""Has mutmut generate and test the mutants of the workspace that is the current folder."""

import contextlib
import difflib
import io
import os
import re
import sys
from collections.abc import Container, Iterator
from importlib import import_module
from pathlib import Path

from mutmut import __main__ as mutmut
from mutmut.mutation.data import MutantLineSpans, SourceFileMutationData
from mutmut.stats import status_by_exit_code
from mutmut.utils.file_utils import copy_src_dir, walk_mutatable_files

from scripts.mutate import operators
from scripts.mutate.mutant import Mutant

# Imported before mutmut forks, so that no later process pays for them.
SLOW_IMPORTS = ["torch", "torch._dynamo", "gymnasium", "scipy.signal", "scipy.stats"]
KILLED_STATUSES = {"killed", "timeout", "segfault"}


def run(already_killed: Container[Mutant], jobs: int) -> list[tuple[Mutant, bool]]:
    """Returns each mutant, and whether the tests killed it."""
    operators.register()
    with contextlib.redirect_stdout(io.StringIO()):
        copy_src_dir()
        mutmut.create_mutants(jobs)
    mutants = dict(_generated())
    if names := [name for name, mutant in mutants.items() if mutant not in already_killed]:
        for module in SLOW_IMPORTS:
            import_module(module)
        # With no names, mutmut tests all, and does not list them afterwards.
        names = names if len(names) < len(mutants) else []
        with _stdout_to_stderr():
            mutmut.cli(["run", f"--max-children={jobs}", *names], standalone_mode=False)
    statuses = {
        name: status_by_exit_code[exit_code]
        for path in walk_mutatable_files()
        for name, exit_code in _exit_codes(path).items()
    }
    return [
        (mutant, mutant in already_killed or statuses[name] in KILLED_STATUSES)
        for name, mutant in mutants.items()
    ]


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Keeps mutmut's progress out of the report. mutmut writes past a redirected `sys.stdout`."""
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(stdout, 1)


def _exit_codes(path: Path) -> dict[str, int | None]:
    data = SourceFileMutationData(path=path)
    data.load()
    return dict(data.exit_code_by_key)


def _generated() -> Iterator[tuple[str, Mutant]]:
    """Reads each mutant's changed lines from the modules that mutmut has written."""
    for path in sorted(walk_mutatable_files()):
        spans = MutantLineSpans.load(path)
        assert spans
        for name in _exit_codes(path):
            mangled, _, number = name.rpartition(".")[2].rpartition("__mutmut_")
            sources = spans.read_function_sources([f"{mangled}__mutmut_{end}" for end in ("orig", number)])
            old, new = (re.sub(r"__mutmut_\w+", "", source).strip().splitlines() for source in sources)
            diff = list(difflib.unified_diff(old, new, n=0))[2:]
            original, mutated = (
                "\n".join(line[1:].strip() for line in diff if line.startswith(sign)) for sign in "-+"
            )
            # mutmut writes x_function, and separates a method from its class with a click letter.
            function = mangled[2:].replace("\N{LATIN LETTER LATERAL CLICK}", ".")
            # Adding 1 leaves a number such as 1e100 as it is.
            if diff:
                yield name, Mutant(str(path), function, original, mutated)
