"""`rldeck import`: uploads training folders, and folders of TensorBoard and CSV logs, as runs."""

import os
import shutil
import sys
import tarfile
import tempfile
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import IO, Any

from rlcore.core.errors import RLCoreError
from rlcore.logs import files
from rlcore.training.folder_layout import is_training_folder
from rldeck.commands import output
from rldeck.commands.import_folder import FolderImport, IncompleteImport
from rldeck.connection import Connection
from rldeck.errors import CommandError, Refused
from rldeck.session import Session
from webapp.core.datafolder import DataFolder

RETRIES = 2
_OUTCOMES = {
    "created": "{:,} points",
    "extended": "{:,} new points",
    "unchanged": "nothing new",
    "skipped": "left as it is",
}


def run(data: DataFolder, root: Path, options: dict[str, Any], code: Path | None, as_json: bool) -> None:
    """Imports all that is under `root`. What fails does not stop the rest."""
    if (root := root.resolve()).name.startswith("seed-") and is_training_folder(root.parent):
        raise CommandError(f"{root} is one seed of {root.parent}. Import that folder.")
    tree = _Tree(root)
    has_logs = any(files.kind(path.name) not in (None, "config") for path in tree.files)
    if not (has_logs or tree.training_folders):
        raise CommandError(f"{root} holds no {files.DESCRIPTION}, and nothing that `rldeck train` wrote.")
    report = _Report(Session(Connection(data), RETRIES), as_json)
    fields = {name: value for name, value in options.items() if value}
    for path in tree.training_folders:
        _import_training_folder(report, path, tree.name_of(path), fields, code)
    if has_logs:
        _import_logs(report, tree, fields)
    if as_json:
        output.print_json(report.replies)
    if report.failed:
        total = len(report.failed | report.imported)
        raise CommandError(f"Not imported: {len(report.failed)} of {total} folders.")


class _Tree:
    def __init__(self, root: Path) -> None:
        self._root = root
        self.training_folders: list[Path] = []
        self.files: list[Path] = []
        self.unreadable: list[dict[str, Any]] = []
        walk = os.walk(root, onerror=lambda error: self._pass_over(Path(error.filename), error))
        for folder, subfolders, names in walk:
            subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
            if is_training_folder(Path(folder)):
                self.training_folders.append(Path(folder))
                subfolders[:] = [name for name in subfolders if not name.startswith("seed-")]
            else:
                self.files += [Path(folder, name) for name in sorted(names) if not name.startswith(".")]

    def name_of(self, path: Path) -> str:
        """As a browser's upload names it."""
        return os.fsencode(path.relative_to(self._root.parent).as_posix()).decode(errors="replace")

    def _pass_over(self, path: Path, error: OSError) -> None:
        self.unreadable.append({"path": self.name_of(path), "reason": f"{error.strerror}.", "is_fault": True})

    def pack(self, target: IO[bytes]) -> None:
        """A file that is no log goes in empty, only so that it is named."""
        with tarfile.open(fileobj=target, mode="w") as archive, tempfile.TemporaryFile() as copy:
            for path in self.files:
                copy.truncate(copy.seek(0))
                try:
                    if files.kind(path.name) and not path.is_fifo():
                        # A copy, as the log may grow or be rewritten meanwhile.
                        with path.open("rb") as source:
                            shutil.copyfileobj(source, copy)
                except OSError as error:
                    self._pass_over(path, error)
                    continue
                member = tarfile.TarInfo(self.name_of(path))
                member.size = copy.tell()
                copy.seek(0)
                archive.addfile(member, copy)


class _Report:
    def __init__(self, session: Session, as_json: bool) -> None:
        self.session, self._as_json = session, as_json
        self.replies: dict[str, Any] = {}
        self.imported: set[str] = set()
        self.failed: set[str] = set()

    def say(self, text: str, is_fault: bool = False) -> None:
        print(output.sanitize(text), file=sys.stderr if self._as_json or is_fault else None)

    def add(self, folder: str, reply: dict[str, Any], indent: str = "") -> None:
        name, number = folder, 1
        while name in self.replies:
            name = f"{folder} ({(number := number + 1)})"
        self.replies[name] = reply
        self.say(indent + _describe(name, reply, self.session.connection.url).replace("\n", f"\n{indent}"))


def _import_training_folder(
    report: _Report, path: Path, name: str, fields: dict[str, Any], code: Path | None
) -> None:
    if fields.get("dry_run"):
        report.replies[name] = {"path": name, "notes": ["A folder of `rldeck train`."]}
        return report.say(
            f"{name}: a folder of `rldeck train`. It becomes one experiment, with a run for each seed."
        )
    try:
        for seed_name, reply in FolderImport(report.session, path, fields, code).seeds(name):
            report.add(seed_name, reply)
        report.imported.add(name)
    except BrokenPipeError:
        raise
    except (Refused, IncompleteImport, RLCoreError, OSError) as error:
        # It has a project and permissions of its own, so the next may be allowed.
        if isinstance(error, Refused) and error.problem["status"] == 401:
            raise
        report.say(f"{name}: {error}", is_fault=True)
        report.failed.add(name)
    return None


def _import_logs(report: _Report, tree: _Tree, fields: dict[str, Any]) -> None:
    with tempfile.TemporaryFile() as archive:
        tree.pack(archive)
        reply = report.session.upload("/imports/archive", "archive", [("logs.tar", archive)], **fields)
    used = {str(PurePosixPath(file).parent) for row in reply["runs"] for file in row["files"]}
    report.imported |= {row["path"] for row in reply["runs"]}
    by_reason = defaultdict(list)
    for file in [*reply["passed_over"], *tree.unreadable]:
        path = PurePosixPath(file["path"])
        by_reason[str(path.parent), file["reason"], file["is_fault"]].append(path.name)
    for (folder, reason, is_fault), names in by_reason.items():
        report.say(f"{folder}: passed over {', '.join(names)}. {reason}", is_fault)
        if is_fault and folder not in used:
            report.failed.add(folder)
    by_experiment = defaultdict(list)
    for row in reply["runs"]:
        by_experiment[row["experiment_number"]].append(row)
    for rows in by_experiment.values():
        report.say(f"Experiment {rows[0]['experiment']}")
        for row in rows:
            report.add(row["path"], row, "  ")
    if not (reply["runs"] or report.failed or tree.training_folders):
        raise CommandError(f"None of the files is {files.DESCRIPTION}, or a chart of Weights & Biases.")
    if fields.get("dry_run"):
        report.say("Nothing was stored. Leave out --dry-run to import.")


def _describe(name: str, reply: dict[str, Any], url: str) -> str:
    outcome = _OUTCOMES[reply["outcome"]].format(reply["points"])
    if count := reply.get("snapshots"):
        outcome += f" and {count:,} snapshot{'s' * (count > 1)}"
    if "state" in (reply["run"] or {}) and "snapshots" in reply:
        outcome += ", {state} at step {step:,}".format(**reply["run"])
    link = f" {url}/runs/{reply['run']['id']}" if reply["run"] else ""
    details = [*_labels(reply), *reply["corrected"]] if "returns" in reply else []
    return "\n  ".join([f"{name}: {outcome}.{link}", *details, *reply["notes"]])


def _labels(row: dict[str, Any]) -> list[str]:
    known = [f"{name} {row[name]}" for name in ("algorithm", "env", "seed") if row[name] is not None]
    known += [f"{row['hyperparameters']} hyperparameters"] * bool(row["hyperparameters"])
    lines = [", ".join([*known, f"to step {row['step']:,}"])]
    lines += [f"{ours} is {theirs}" for ours, theirs in row["returns"].items() if ours != theirs]
    if not row["returns"]:
        lines.append(
            f"No return of a known name. Give --return-metric one of: {', '.join(row['metrics'][:40])}"
        )
    return lines
