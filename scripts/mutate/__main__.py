"""Mutates each target, and prints the mutants that its tests miss. Exits with 1 if there are any."""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile

from scripts.mutate import report, workspace
from scripts.mutate.mutant import Mutant
from scripts.mutate.targets import ROOT, MutationTarget, load_targets

WORK_FOLDER = ROOT / ".tools" / "mutate"
MAX_MEMORY_BYTES = 4 * 2**30


def mutate(name: str, target: MutationTarget, only_survivors: bool, jobs: int) -> int:
    folder, results_file = WORK_FOLDER / name, WORK_FOLDER / f"{name}.json"
    already_killed = set()
    if only_survivors:
        previous = [(Mutant(*fields), killed) for fields, killed in json.loads(results_file.read_text())]
        # A line that occurs twice in a function has mutants that look alike.
        already_killed = {mutant for mutant, _ in previous} - {
            mutant for mutant, killed in previous if not killed
        }
    print(f"\n## {name}\n", flush=True)
    workspace.prepare(folder, target)
    os.chdir(folder)
    # Only now, since mutmut reads its configuration from the current folder when it is imported.
    from scripts.mutate import runner

    # A mutant may ask for an array of any size, and should then fail by itself.
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    # A forked process runs no exit handlers, so its temporary files are removed here.
    with tempfile.TemporaryDirectory() as scratch:
        tempfile.tempdir = scratch
        os.environ.update(workspace.ENVIRONMENT)
        results = runner.run(already_killed, jobs)
    results_file.write_text(json.dumps(results))
    return report.print_report(results)


def main() -> None:
    targets = load_targets()
    parser = argparse.ArgumentParser(prog="make mutate", description=__doc__)
    parser.add_argument("target", nargs="?", choices=targets, help="Target of targets.toml. Default: all.")
    parser.add_argument("--survivors", action="store_true", help="Skip the mutants that the last run killed.")
    parser.add_argument("--tests", nargs="+", help="Tests to run in place of the target's own.")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="Number of mutants to test at once.")
    options = parser.parse_args()
    if not options.target:
        # mutmut keeps its configuration in globals, so each target needs a process.
        codes = [
            subprocess.call([sys.executable, "-m", __package__, name, *sys.argv[1:]]) for name in targets
        ]
        sys.exit(any(codes))
    target = targets[options.target]
    target = target._replace(tests=options.tests or target.tests)
    sys.exit(mutate(options.target, target, options.survivors, options.jobs) > 0)


if __name__ == "__main__":
    main()
