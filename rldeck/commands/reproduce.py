"""`rldeck reproduce`: fetches the folder that repeats a run, and reports on its check."""

import logging
import shlex
from pathlib import Path

from rlcore.spec.reproduction import RECORD, Comparison, Reproduction, folder_name
from rldeck.commands import output
from rldeck.commands.options import connect
from rldeck.errors import CommandError

log = logging.getLogger("rldeck")

HASH_SHOWN = 12


def run(id: str, out: Path | None, check: bool, trust_code: bool, as_json: bool, data: Path | None) -> None:
    output.configure_logging("rldeck")
    if trust_code and not check:
        raise CommandError("--trust-code is for --check. Writing the folder runs nothing.")
    if folder := _written_before(id, out, check):
        for note in Reproduction.read(folder / RECORD).notes:
            log.warning("%s", note)
    else:
        folder = connect(data).reproduce(id, out)
    record = Reproduction.read(folder / RECORD)
    if not check:
        output.print_saved(folder, as_json, notes=record.notes)
        return
    if (field := record.field_needing_trust) and not trust_code:
        again = shlex.join(["rldeck", "reproduce", str(folder), "--check", "--trust-code"])
        raise CommandError(
            f"Its spec has {field}, which would run code or read files here, so nothing was trained. "
            f"Read {folder}, and if you trust it, run: {again}"
        )
    from rldeck.commands.reproduce_check import compare

    comparisons = compare(folder.absolute(), record)
    if as_json:
        output.print_saved(folder, as_json, notes=record.notes, checks=comparisons)
    else:
        print(output.sanitize("\n".join([str(folder), *map(_in_words, comparisons)])))
    outcomes = [comparison.outcome for comparison in comparisons]
    if set(outcomes) == {"unchecked"}:
        raise CommandError("Nothing could be compared.")
    if missed := outcomes.count("different") + outcomes.count("failed"):
        raise CommandError(
            f"{missed} of {len(outcomes)} did not repeat." if outcomes[1:] else "It did not repeat."
        )


def _written_before(id: str, out: Path | None, check: bool) -> Path | None:
    """The folder to check as it is, which needs no server."""
    if (Path(id) / RECORD).is_file():
        if out or not check:
            raise CommandError(f"{id} is such a folder already. Give it with --check, and without --out.")
        return Path(id)
    if Path(id).is_dir() and not id.isalnum():
        raise CommandError(f"{id} has no {RECORD}, so rldeck reproduce did not write it.")
    folder = out or Path(folder_name(id))
    if check and (folder / RECORD).is_file() and Reproduction.read(folder / RECORD).id == id:
        log.warning("%s exists already, and is checked as it is.", folder)
        return folder
    return None


def _in_words(comparison: Comparison) -> str:
    expected, found = ((digest or "")[:HASH_SHOWN] for digest in (comparison.expected, comparison.found))
    at_step = f"at step {comparison.step or 0:,}"
    verdict = {
        "same": f"has the run's weights {at_step}: {expected}.",
        "different": f"differs {at_step}: its weights are {found}, and the run's were {expected}.",
        "failed": "could not be trained.",
        "unchecked": "was not checked.",
    }[comparison.outcome]
    headline = f"Seed {comparison.seed} {verdict} {comparison.detail}".rstrip()
    return "\n".join([headline, *(f"  Likely cause: {cause}" for cause in comparison.causes)])
