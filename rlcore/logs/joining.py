"""Tells which logs are of the same training, such as a monitor file and the events in a folder below it."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from rlcore.logs import labels
from rlcore.logs.folders import Part
from rlcore.logs.parsed import Curve, Log
from rlcore.logs.returns import EPISODE_RETURN, RAY_PREFIX

# An event file keeps 32 bits of a value, and a spreadsheet not many more.
TOLERANCE = 1e-5
CLOCK_SLACK_SECONDS = 5
_WINDOW = 100
_ROLLING_MEANS = ("rollout/ep_rew_mean", "eprewmean")
_ORDER = ("events", "progress", "monitor", "evaluations", "wandb")
_Link = tuple[int, tuple[float, ...]]


def grouped(parts: list[Part]) -> list[list[Part]]:
    """Each group is one training, and has at most one part of each kind."""
    groups: list[list[Part]] = []
    for kind in _ORDER:
        alone = [part for part in parts if part.kind == kind]
        if kind != "wandb":
            by_folder = defaultdict(list)
            for group in groups:
                for folder in {part.folder for part in group}:
                    by_folder[folder].append(group)
            alone = _join([(part, by_folder[part.folder]) for part in alone])
            lacking = [group for group in groups if group[-1].kind != kind]
            alone = _join([(part, lacking) for part in alone])
        groups += [[part] for part in alone]
    return groups


def _join(candidates: list[tuple[Part, list[list[Part]]]]) -> list[Part]:
    """Adds parts to the likeliest of their groups, and gives those that are left."""
    links = [
        (strength, part, groups[number])
        for part, groups in candidates
        for number, strength in _links(part, groups)
    ]
    joined: set[Log] = set()
    for _, part, group in sorted(links, key=lambda link: link[0], reverse=True):
        if part.log not in joined and group[-1].kind != part.kind:
            joined.add(part.log)
            group.append(part)
    return [part for part, _ in candidates if part.log not in joined]


def _links(part: Part, groups: list[list[Part]]) -> list[_Link]:
    """The groups that the part may belong to, each with a key by which the likelier sorts higher."""
    links: list[_Link] = []
    nested: list[_Link] = []
    for number, group in enumerate(groups):
        if not all(_clocks_allow(part, other) for other in group):
            continue
        distance = min(_distance(part, other) for other in group)
        has_clocks = part.log.began and group[0].log.began
        # With no clock to narrow them down, far folders would match by chance.
        verdicts = [_agree(part, other) for other in group] if has_clocks or distance <= 2 else []
        if False in verdicts or not verdicts or (distance and _seeds_differ(part, group)):
            continue
        # With no clocks, the latest: a training overwrites the CSV file of the one before.
        nearness = -abs((part.log.began or 0) - (group[0].log.began or 0)) if has_clocks else number
        is_nested = any(_is_nested(part, other) for other in group)
        if (True in verdicts and (has_clocks or is_nested or part.kind != "progress")) or not distance:
            links.append((number, (True in verdicts, -distance, nearness)))
        elif is_nested and distance <= 2:
            nested.append((number, (False, -distance, nearness)))
    return links or (nested if len(nested) == 1 else [])


def _clocks_allow(one: Part, other: Part) -> bool:
    if not (one.log.began and other.log.began):
        return True
    return max(one.log.began, other.log.began) <= min(one.ended, other.ended) + CLOCK_SLACK_SECONDS


def _distance(one: Part, other: Part) -> int:
    """How many folders lie on the way from one to the other."""
    return len({one.folder, *one.folder.parents} ^ {other.folder, *other.folder.parents})


def _is_nested(one: Part, other: Part) -> bool:
    return one.folder.is_relative_to(other.folder) or other.folder.is_relative_to(one.folder)


def _seeds_differ(part: Part, group: list[Part]) -> bool:
    return len({labels.labels_of(one.folder, {}).seed for one in (part, *group)} - {None}) > 1


def _agree(one: Part, other: Part) -> bool | None:
    """Whether their points are of the same training. None if they have nothing to compare."""
    theirs = {name.removeprefix(RAY_PREFIX): curve for name, curve in other.log.curves.items()}
    if one.kind == "monitor":
        # Not False otherwise: the monitors may be only some of the environments'.
        return _is_rolling_mean_of(one.log.curves[EPISODE_RETURN], theirs) or None
    shared = [(curve, theirs[name]) for name, curve in one.log.curves.items() if name in theirs]
    verdicts = [verdict for pair in shared if (verdict := _same_at_common_steps(*pair)) is not None]
    return sum(verdicts) >= 0.9 * len(verdicts) if verdicts else None


def _same_at_common_steps(one: Curve, other: Curve) -> bool | None:
    _, ours, theirs = np.intersect1d(one.steps, other.steps, return_indices=True)
    if not len(ours):
        return None
    return bool(np.allclose(one.values[ours], other.values[theirs], TOLERANCE, equal_nan=True))


def _is_rolling_mean_of(episodes: Curve, curves: Mapping[str, Curve]) -> bool:
    if not (logged := next((curves[name] for name in _ROLLING_MEANS if name in curves), None)):
        return False
    values = logged.values[np.isfinite(logged.values) & (logged.steps <= episodes.steps[-1])]
    totals = episodes.values.cumsum()
    means = (totals - np.pad(totals, (_WINDOW, 0))[:-_WINDOW]) / np.arange(1, len(totals) + 1).clip(
        max=_WINDOW
    )
    matches = np.isclose(values[:, None], means, TOLERANCE).any(axis=1)
    # Episodes that end together may have been counted in another order.
    return bool(len(matches) and matches.mean() > 0.5)
