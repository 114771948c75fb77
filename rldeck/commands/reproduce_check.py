"""`rldeck reproduce --check`: trains in a process that has the variables and packages of a trainer."""

import contextlib
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Sequence
from pathlib import Path

from rlcore.core.errors import CodeError, RLCoreError
from rlcore.spec import reproduction, text
from rlcore.spec.reproduction import Comparison, RecordedRun, Reproduction
from rlcore.training import pins
from rlcore.training.provenance import installed_version
from rldeck.commands.progress import ProgressBars
from worker.fork_client import trainer_environment
from worker.trainer.requirements import environment_for


def compare(folder: Path, record: Reproduction) -> list[Comparison]:
    """Runs whatever code the folder names, so the caller must have the user's consent."""
    python = _interpreter(folder / reproduction.CODE, record.runs[0]) if record.spec.code else sys.executable
    # On a worker, no run sees what another left in the globals of a user's module.
    groups = [[run] for run in record.runs] if record.field_needing_trust else [record.runs]
    return [comparison for runs in groups for comparison in _in_a_process(python, folder, runs)]


def _interpreter(code: Path, run: RecordedRun) -> str:
    """This one if it has the run's packages. Else one with the code's requirements, at the run's versions."""
    # To pin torch would fetch gigabytes unasked. Where it differs, the check says so.
    for_code = pins.installed_for_code(run.runtime)
    wanted = [pin for pin in pins.pins(run.runtime) if pin.name in for_code or pin.name not in pins.CORE]
    if all(installed_version(pin.name) == pin.version for pin in wanted) or not (
        listed := _requirements(code)
    ):
        return sys.executable
    # As constraints, they cannot have pip fetch a package that the code does not ask for.
    constraints = "".join(f"{pin.name}=={pin.version}\n" for pin in wanted)
    # The cache of environments goes by the folder's name.
    name = hashlib.sha256(f"{run.plan.spec.code} {constraints}".encode()).hexdigest()
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(sys.stderr):
        copy = Path(shutil.copytree(code, Path(scratch, name)))
        (copy / f"{name}.txt").write_text(constraints)
        (copy / "requirements.txt").write_text(f"{listed}\n--constraint {name}.txt\n", encoding="utf-8")
        environment = environment_for(copy)
    return str(environment.python) if environment else sys.executable


def _requirements(code: Path) -> str:
    try:
        if (file := code / "requirements.txt").is_file():
            # PowerShell writes UTF-16, which pip reads too.
            is_utf16 = file.read_bytes().startswith((b"\xff\xfe", b"\xfe\xff"))
            return file.read_text("utf-16" if is_utf16 else "utf-8-sig")
        if (file := code / "pyproject.toml").is_file():
            project = tomllib.loads(file.read_text("utf-8-sig")).get("project", {})
            return "\n".join(map(str, project.get("dependencies", [])))
    except ValueError as error:
        raise RLCoreError(f"{file} cannot be read: {error}.") from None
    return ""


def _in_a_process(python: str, folder: Path, runs: list[RecordedRun]) -> list[Comparison]:
    with tempfile.TemporaryDirectory() as scratch:
        command = [python, "-P", "-m", __name__, str(folder), scratch, *(str(run.seed) for run in runs)]
        allowed = ["TERM", *os.environ.get("RLDECK_TRAINER_ENV", "").split(",")]
        # The user's code may print, which must not end up in the JSON.
        ended = subprocess.run(command, env=trainer_environment(os.environ, allowed), stdout=2)
        return [
            Comparison.model_validate_json(file.read_bytes())
            if (file := Path(scratch, str(run.seed))).exists()
            else _failure(run, f"Its process ended with code {ended.returncode}.")
            for run in runs
        ]


def _failure(run: RecordedRun, detail: str, causes: Sequence[str] = ()) -> Comparison:
    return Comparison(seed=run.seed, run=run.id, outcome="failed", detail=detail, causes=list(causes))


def _train(path: Path, results: Path, seeds: list[int]) -> None:
    from rlcore.training.reproduction import ReproductionFolder

    folder = ReproductionFolder(path / reproduction.RECORD)
    with ProgressBars() as bars:
        for run in [run for run in folder.record.runs if run.seed in seeds]:

            def show(step: int, steps: int, name: str = f"seed {run.seed}") -> None:
                bars.update(name, step, steps, "")

            try:
                # With the spec file's edits, such as another device, so that it checks what would be trained.
                (edited,) = folder.runs(text.read_file(path / reproduction.SPEC), [run.seed])
                with folder.entered(trust_code=bool(folder.record.field_needing_trust)):
                    comparison = folder.check(edited, show)
            except RLCoreError as error:
                print(error.traceback if isinstance(error, CodeError) else "", end="")
                comparison = _failure(run, str(error), pins.differences(run.runtime))
            (results / str(run.seed)).write_text(comparison.model_dump_json())


if __name__ == "__main__":
    _train(Path(sys.argv[1]), Path(sys.argv[2]), list(map(int, sys.argv[3:])))
