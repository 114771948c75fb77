"""Statistics of a dataset's episodes: by policy, by contributor, and as a histogram of returns."""

import math
from typing import Any, NamedTuple

import numpy as np
from django.db.models import Avg, Count, F, Max, Min, QuerySet, Sum
from django.db.models.functions import Floor
from scipy.special import stdtrit

from webapp.datasets.models import Dataset, Episode

BINS = 30


class Returns(NamedTuple):
    episodes: int
    mean: float
    lowest: float
    highest: float
    margin: float | None
    """Half the width of the mean's 95% t interval. None for one episode."""


def episodes_of(dataset: Dataset) -> QuerySet[Episode]:
    return Episode.objects.filter(part__dataset=dataset, part__withdrawal=None)


def returns_by(episodes: QuerySet[Episode], *fields: str) -> dict[tuple[Any, ...], Returns]:
    """Statistics of the returns for each value of `fields`, in the order in which those first came."""
    reward = F("total_reward")
    rows = (
        episodes.order_by()
        .values_list(*fields)
        .annotate(
            count=Count("pk"),
            mean=Avg(reward),
            low=Min(reward),
            high=Max(reward),
            square=Avg(reward * reward),
            first=Min("pk"),
        )
    )
    by_key = {}
    for *key, count, mean, lowest, highest, square, _ in rows.order_by("first"):
        variance = max(square - mean**2, 0) if lowest < highest else 0
        margin = float(stdtrit(count - 1, 0.975)) * math.sqrt(variance / (count - 1)) if count > 1 else None
        by_key[tuple(key)] = Returns(count, mean, lowest, highest, margin)
    return by_key


def contributors(episodes: QuerySet[Episode]) -> list[dict[str, Any]]:
    """Episodes and steps by user and actor, with the most episodes first."""
    rows = episodes.order_by().values(user=F("part__user__username"), actor=F("part__actor"))
    counted = rows.annotate(episodes=Count("pk"), steps=Sum("length"), last=Max("part__created"))
    return [dict(row) for row in counted.order_by("-episodes", "user", "actor")]


def histogram(episodes: QuerySet[Episode]) -> dict[str, Any] | None:
    ends = episodes.aggregate(lowest=Min("total_reward"), highest=Max("total_reward"))
    if (lowest := ends["lowest"]) is None:
        return None
    width, counts = (ends["highest"] - lowest) / BINS or 1.0, np.zeros(BINS, int)
    binned = episodes.order_by().values_list(Floor((F("total_reward") - lowest) / width))
    for place, count in binned.annotate(Count("pk")):
        counts[min(max(int(place), 0), BINS - 1)] += count
    centre = 0.5 if lowest < ends["highest"] else 0
    used = np.flatnonzero(counts)
    return {"x": (lowest + (used + centre) * width).tolist(), "y": counts[used].tolist(), "width": width}
