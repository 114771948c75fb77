"""`rldeck eject`: writes an editable copy of an algorithm, and an experiment that runs it."""

import keyword
import re
import shlex
from importlib.util import find_spec
from pathlib import Path

from rlcore.export.eject import eject
from rlcore.spec import text
from rldeck.errors import CommandError


def run(algorithm: str, out: Path | None) -> None:
    out = out or Path(f"my_{re.sub(r'[^a-z0-9]+', '_', algorithm.strip().lower())}.py")
    if out.suffix != ".py" or not out.stem.isidentifier() or keyword.iskeyword(out.stem):
        raise CommandError(f"Python could not import {out.name}. Give a name such as my_ppo.py.")
    spec_file = out.with_suffix(".yaml")
    if taken := [path for path in (out, spec_file) if path.exists()]:
        raise CommandError(f"{taken[0]} exists already. Give another name with -o.")
    if find_spec(out.stem):
        raise CommandError(
            f"{out.name} would hide the installed module {out.stem}. Give another name with -o."
        )
    source, experiment = eject(algorithm, out.stem)
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(source, encoding="utf-8")
    spec_file.write_text(text.to_yaml(experiment), encoding="utf-8")
    print(f"Wrote {out} and {spec_file}.{' Name your dataset in it.' * ('dataset' in experiment)} To run it:")
    print(f"  {shlex.join(['rldeck', 'submit', str(spec_file), '--code', str(out.parent)])}")
