"""Writes docs/reference/hyperparameters.md from the configs. With --check, fails if it is out of date."""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rlcore.algorithms import registry
from rlcore.planning.descriptions import AlgorithmDescription

PAGE = Path(__file__).parents[1] / "docs" / "reference" / "hyperparameters.md"
MARKER = "<!-- The rest is written by scripts/hyperparameter_tables.py. -->\n"

DESCRIPTIONS = {
    algorithm.name: AlgorithmDescription.of(algorithm, algorithm.name) for algorithm in registry.algorithms()
}
PARENTS = {algorithm.name: getattr(algorithm, "variant_of", None) for algorithm in registry.algorithms()}


def meanings() -> Iterator[str]:
    algorithms_by_meaning: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name in (name for name, parent in PARENTS.items() if not parent):
        for field in DESCRIPTIONS[name].hyperparameters:
            choices = [f"`{choice}`" for choice in field.choices if isinstance(choice, str)]
            meaning = field.help + f" One of {', '.join(choices)}." * bool(choices)
            algorithms_by_meaning[field.name][meaning + " \N{DAGGER}" * field.shapes_state].append(name)
    yield "\n## Meanings\n\n| Hyperparameter | Meaning |\n|---|---|"
    for name, kinds in sorted(algorithms_by_meaning.items()):
        usual, *others = sorted(kinds, key=lambda meaning: -len(kinds[meaning]))
        exceptions = [f"In {', '.join(kinds[meaning])}: {meaning}" for meaning in others]
        yield f"| `{name}` | {'<br>'.join([usual, *exceptions])} |"


def values() -> Iterator[str]:
    yield "\n## Defaults and presets"
    for name, description in DESCRIPTIONS.items():
        parent, defaults = PARENTS[name], _defaults(name)
        yield f"\n### {name}\n"
        yield f"- **Defaults**{f', where not as in {parent}' * bool(parent)}: " + _changes(
            defaults, _defaults(parent) if parent else {}
        )
        for env, preset in description.presets.items():
            source = f", from {preset.source}" * bool(preset.source)
            yield f"- **{env}**{source}, {preset.steps:,} steps: {_changes(preset.params, defaults)}"


def _defaults(name: str) -> dict[str, Any]:
    return {field.name: field.default for field in DESCRIPTIONS[name].hyperparameters}


def _changes(params: dict[str, Any], base: dict[str, Any]) -> str:
    changed = {
        name: json.dumps(value).strip('"') for name, value in params.items() if value != base.get(name)
    }
    return ", ".join(f"`{name}` {value}" for name, value in sorted(changed.items())) or "the defaults"


if __name__ == "__main__":
    page = PAGE.read_text(encoding="utf-8")
    current = page.partition(MARKER)[0] + MARKER + "\n".join([*meanings(), *values()]) + "\n"
    if "--check" not in sys.argv:
        PAGE.write_text(current, encoding="utf-8")
    elif page != current:
        sys.exit(f"{PAGE.name} is out of date. Run: python scripts/hyperparameter_tables.py")
