"""Prints the surviving mutants as diffs, and the mutation score of each file."""

from collections import Counter, defaultdict
from pathlib import Path

from scripts.mutate.mutant import Mutant
from scripts.mutate.targets import load_equivalents

OUTCOMES = ("killed", "equivalent", "survived")


def print_report(results: list[tuple[Mutant, bool]]) -> int:
    """Returns the number of survivors that equivalent.toml does not list."""
    equivalents = load_equivalents()
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for mutant, killed in results:
        function = f"{Path(mutant.file).stem}.{mutant.function}"
        outcome = (
            "killed" if killed else "equivalent" if (function, mutant.change) in equivalents else "survived"
        )
        counts[mutant.file][outcome] += 1
        if outcome == "survived":
            print(f"{function}: {mutant.change}")
            for sign, text in (("-", mutant.original), ("+", mutant.mutated)):
                print(*(f"  {sign} {line}" for line in text.splitlines()), sep="\n")
    counts["All"] = sum(counts.values(), Counter())
    print("\n| File | Mutants | Killed | Equivalent | Survived | Score |\n|---|--:|--:|--:|--:|--:|")
    for file, count in counts.items():
        score = f"{count['killed'] / count.total():.1%}"
        print("|", " | ".join(map(str, [file, count.total(), *map(count.__getitem__, OUTCOMES), score])), "|")
    return counts["All"]["survived"]
