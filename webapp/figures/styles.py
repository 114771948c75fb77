"""Each method's colour, marker and dashes. The last two tell methods apart in greyscale."""

from itertools import cycle
from typing import TypedDict

from rlcore.core.errors import spec_error

# The dashboard's, in its light theme.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c7a00", "#555b68")
_FURTHER_COLOURS = ("#332288", "#88ccaa", "#882255", "#bbcc33", "#aa4499", "#117733", "#ffaabb", "#000000")
MAX_METHODS = len(COLOURS) + len(_FURTHER_COLOURS)


class Style(TypedDict):
    color: str
    marker: str
    linestyle: str


def of_methods(colours: dict[str, int]) -> dict[str, Style]:
    """Each keeps the colour that it has on the dashboard, unless an earlier one has it too."""
    if len(colours) > MAX_METHODS:
        raise spec_error(
            "q", f"These runs make {len(colours)} methods, and a figure shows {MAX_METHODS}. Choose fewer."
        )
    free = [*COLOURS, *_FURTHER_COLOURS]
    styles: dict[str, Style] = {}
    for (name, slot), marker, dashes in zip(colours.items(), cycle("os^Dv<P"), cycle(["-", "--", ":", "-."])):
        colour = COLOURS[slot] if COLOURS[slot] in free else free[0]
        free.remove(colour)
        styles[name] = Style(color=colour, marker=marker, linestyle=dashes)
    return styles
