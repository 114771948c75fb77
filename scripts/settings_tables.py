"""Writes each algorithm's settings into docs/algorithms.md. With --check, fails if they are out of date."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from rlcore import registry
from rlcore.config import traits

PAGE = Path(__file__).parents[1] / "docs" / "algorithms.md"
MARKER = "<!-- The rest is written by scripts/settings_tables.py. -->\n"


def lines() -> Iterator[str]:
    for algorithm in registry.algorithms():
        presets = [algorithm.Config(**preset.params).model_dump() for preset in algorithm.presets.values()]
        yield f"\n### {algorithm.name}\n\n{algorithm.summary}\n"
        yield f"| Setting | Default | {' | '.join(algorithm.presets)} | Meaning |"
        yield "|---" * (3 + len(presets)) + "|"
        for name, field in algorithm.Config.model_fields.items():
            tuned = [_cell(preset[name]) if preset[name] != field.default else "" for preset in presets]
            label = f"`{name}`" + " \N{DAGGER}" * traits(field).shapes_state
            yield f"| {label} | {_cell(field.default)} | {' | '.join(tuned)} | {field.description} |"


def _cell(value: object) -> str:
    return json.dumps(value).strip('"')


if __name__ == "__main__":
    page = PAGE.read_text(encoding="utf-8")
    current = page.partition(MARKER)[0] + MARKER + "\n".join(lines()) + "\n"
    if "--check" not in sys.argv:
        PAGE.write_text(current, encoding="utf-8")
    elif page != current:
        sys.exit("docs/algorithms.md is out of date. Run: python scripts/settings_tables.py")
