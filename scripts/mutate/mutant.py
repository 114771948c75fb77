"""One mutant, identified by its change to the source."""

import re
from typing import NamedTuple

CONTEXT_TOKENS = 3


class Mutant(NamedTuple):
    """A mutant as the report shows it. Unlike mutmut's numbers, this stays the same as other code changes."""

    file: str
    function: str
    original: str
    mutated: str

    @property
    def change(self) -> str:
        """The tokens that differ with a few around them, as in `torch.minimum(a => torch.maximum(a`."""
        old, new = (re.findall(r"\s*(?:\w+|\S)", text) for text in (self.original, self.mutated))
        same_start = _common_length(old, new)
        same_end = _common_length(old[same_start:][::-1], new[same_start:][::-1])
        start, end = max(same_start - CONTEXT_TOKENS, 0), max(same_end - CONTEXT_TOKENS, 0)
        return " => ".join(" ".join("".join(side[start : len(side) - end]).split()) for side in (old, new))


def _common_length(old: list[str], new: list[str]) -> int:
    pairs = list(zip(old, new, strict=False))
    return next((index for index, (one, other) in enumerate(pairs) if one != other), len(pairs))
