"""The files of the folder that people read: the README, the spec and the requirements."""

import re
from importlib.metadata import version

from rlcore.spec import reproduction, text
from rlcore.spec.reproduction import Reproduction
from rlcore.training.pins import pins
from webapp.code.models import Code

TORCH_INDEX = "https://download.pytorch.org/whl/"
# What could begin Markdown or HTML within a line. An underscore inside a word cannot.
_MARKUP = re.compile(r"[\\`*\[\]<>&|~#$]|(?<![^\W_])_|_(?![^\W_])")
_MACHINE = {
    "device": "Device",
    "gpu": "GPU",
    "instructions": "CPU instructions",
    "matrix kernels": "Matrix kernels",
    "threads": "Threads",
    "execution": "Execution mode",
    "rlcore revision": "Revision of rlcore",
}


def spec_file(record: Reproduction) -> str:
    advice = (
        "# To train a variation, delete the next line. It is then an ordinary spec, and starts at step 0.\n"
    )
    return advice + text.to_yaml(
        {reproduction.KEY: reproduction.RECORD} | record.spec.model_dump(mode="json")
    )


def requirements(record: Reproduction) -> str:
    lines = ["# The versions that the run used. rldeck itself is installed apart: see README.md."]
    for pin in pins(record.runs[0].runtime):
        # Builds such as 2.13.0+cpu are not on PyPI.
        if pin.name == "torch" and (build := re.search(r"\+(cpu|xpu|cu\d+|rocm[\d.]+)$", pin.version)):
            lines.append(f"--extra-index-url {TORCH_INDEX}{build[1]}")
        lines.append(pin.requirement or f"# {pin.name} {pin.version} was installed from local files.")
    return "\n".join([*lines, ""])


def readme(record: Reproduction, name: str, code: Code | None) -> str:
    spec, runtime = record.spec, record.runs[0].runtime
    trusts = bool(record.field_needing_trust)
    has_requirements = code and any(file == reproduction.REQUIREMENTS for file, _ in code.files)
    commands = [
        *([f"(cd {reproduction.CODE} && pip install -r requirements.txt)"] if has_requirements else []),
        f"pip install -r {reproduction.REQUIREMENTS}",
        # Workers fix the order of sets, on which a user's code may depend.
        f"{'PYTHONHASHSEED=0 ' * trusts}rldeck train {reproduction.SPEC} --out results",
    ]
    sections = [
        f"# Reproduce {_plain(name)}",
        f"This folder repeats {_plain(spec.algorithm)} on {_plain(spec.env)}, and needs no server. "
        f"Install rldeck in a new virtual environment, from a clone or a wheel. Version {version('rldeck')} "
        "wrote this folder. Then, in this folder:",
        _shell(commands),
        "The curves and snapshots go into `results/seed-N`. Run the last command again to resume.",
        "To train only to the first snapshot, and compare the hash of the weights with the run's:",
        _shell([f"rldeck reproduce . --check{' --trust-code' * trusts}"]),
        *["These commands run its author's code, with no sandbox. Read it first."] * trusts,
        *(["## Notes", "\n".join(f"- {_plain(note)}" for note in record.notes)] if record.notes else []),
        "## Runs",
        _table(
            ("Seed", "Run", "Last snapshot's step", "SHA-256 of its weights"),
            [
                (
                    run.seed,
                    run.id,
                    *next(((one.step, one.weights_sha256) for one in run.snapshots[::-1]), "--"),
                )
                for run in record.runs
            ],
        ),
        "## Machine",
        "The weights are the same bit for bit where all of this is the same, and the packages are. "
        "Elsewhere it is the same experiment, but rounding differs and the curves drift apart. "
        "With no GPU, add `--set resources.device=cpu`. With no C++ compiler, add `--set execution=eager`.",
        _table(
            (f"Seed {record.runs[0].seed}", "Had"),
            [(label, runtime[key]) for key, label in _MACHINE.items() if key in runtime],
        ),
        "## Files",
        _table(("File", "Holds"), _files(record, code)),
    ]
    return "\n\n".join(sections) + "\n"


def _files(record: Reproduction, code: Code | None) -> list[tuple[object, ...]]:
    files = {
        reproduction.SPEC: "The resolved spec, with every hyperparameter",
        reproduction.RECORD: "Each run's own spec, the steps of its schedules, its machine and its hashes",
        reproduction.REQUIREMENTS: "The versions of the packages that the run used",
    }
    if code:
        commit = f", from commit {code.commit}{' with changes' * bool(code.diff)}" if code.commit else ""
        files[f"{reproduction.CODE}/"] = f"The code as it was sent{commit}. It is the working folder"
    if record.spec.dataset:
        files[reproduction.DATASET] = "The episodes that the offline dataset had at the launch, for Minari"
    if record.spec.start_from:
        files[reproduction.START_FROM] = "The snapshot whose networks the run began with"
    for run in record.runs:
        if run.is_fork:
            files[reproduction.origin_name(run.seed)] = "The snapshot that the run was forked from"
    return list(files.items())


def _shell(commands: list[str]) -> str:
    return "\n".join(["```sh", *commands, "```"])


def _table(header: tuple[str, ...], rows: list[tuple[object, ...]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(_plain(str(cell)) for cell in line)} |" for line in lines)


def _plain(words: str) -> str:
    """One line that Markdown shows as it is."""
    printable = "".join(character if character.isprintable() else " " for character in words)
    return _MARKUP.sub(r"\\\g<0>", printable)
