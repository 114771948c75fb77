"""The manual's pages, and the examples in them.

An example whose first line is a comment with a file name, such as `# ppo.yaml`, is a file to save.
A shebang may come before it. A line `<!-- Not run: WHY -->` above an example, or one with `Slow` or `Slurm`,
says when the tests run it.
"""

import re
import textwrap
from pathlib import Path
from typing import NamedTuple

from tests.rig.processes import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])

_FENCED = re.compile(
    r"(?:^ *<!-- (?P<note>Not run|Slow|Slurm): [^\n]+ -->\n)?^ *```(?P<language>\w*)\n(?P<text>.*?)^ *```",
    re.DOTALL | re.MULTILINE,
)


class Example(NamedTuple):
    language: str
    text: str
    note: str | None

    @property
    def file(self) -> str | None:
        named = re.match(r"(?:#!.*\n)?# ([\w/-]+\.\w+)\n", self.text)
        return named[1] if named else None

    @property
    def is_program(self) -> bool:
        return self.language in ("sh", "python") and not self.file


def examples(markdown: str) -> list[Example]:
    return [
        Example(block["language"], textwrap.dedent(block["text"]), block["note"])
        for block in _FENCED.finditer(markdown)
    ]


def prose(page: Path) -> str:
    return _FENCED.sub("", page.read_text())


def read(name: str) -> str:
    return (ROOT / "docs" / name).read_text()


def name_of(page: Path) -> str:
    return str(page.relative_to(ROOT).with_suffix("")).removeprefix("docs/")
