"""Published scores by which papers normalise: those of random play and of a human on Atari-57."""

import csv
import re
from functools import cache
from importlib.resources import files

SOURCE = (
    "0 is random play and 1 a human tester, from DeepMind's DQN Zoo (Quan and Ostrovski 2020). "
    "Their episodes began with 1 to 30 no-ops, and ended after 108,000 frames at the latest."
)
# A label may go on with the arguments that set its environment apart.
_GAME = re.compile(r"(?:ale_py:|envpool:)?(?:ALE/)?([A-Za-z]+?)(?:NoFrameskip|Deterministic)?-v\d+(?:, .*)?")


@cache
def _by_game() -> dict[str, tuple[float, float]]:
    rows = csv.DictReader(files(__package__).joinpath("atari_scores.csv").read_text("utf-8").splitlines())
    return {row["game"]: (float(row["random"]), float(row["human"])) for row in rows}


def bounds(env: str) -> tuple[float, float] | None:
    return _by_game().get(match[1]) if (match := _GAME.fullmatch(env)) else None
