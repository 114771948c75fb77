"""The first experiments of a list. They rank by the IQM of what their runs are sorted by.

An IQM is never beyond its best run. So, as in the threshold algorithm of Fagin et al. 2001, runs are
read in order only until enough experiments are at least as good as the last run read.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import islice, starmap
from typing import Any, NamedTuple

from django.db.models import QuerySet

from webapp.accounts.models import User
from webapp.analysis.estimates import interquartile_mean
from webapp.jobs.models import State
from webapp.runs import listing
from webapp.runs.models import ConfigValue, Run

FIRST_RUNS_PER_EXPERIMENT = 12
EXPERIMENTS_PER_QUERY = 500


class Member(NamedTuple):
    experiment: str
    state: str
    config_hash: str
    sort_number: float | None
    # Ranking needs none of these, and reads them only for the experiments that it gives.
    id: str = ""
    eval_return: float | None = None
    seed: int | None = None
    name: str = ""


_FOR_RANKING = [field for field in Member._fields if field not in Member._field_defaults]


class Ranked(NamedTuple):
    id: str
    members: list[Member]
    """Its runs that pass the filter, in the list's order."""
    is_mixed: bool
    """Whether they are on several environments. Their returns then have no scale in common, and no IQM."""
    level: float | None = None

    @property
    def pooled(self) -> list[Member]:
        """Without failed seeds, as in the statistics: their last value is from wherever they stopped."""
        return [] if self.is_mixed else [member for member in self.members if member.state != State.FAILED]

    @property
    def eval_returns(self) -> list[float]:
        return [member.eval_return for member in self.pooled if member.eval_return is not None]

    @property
    def states(self) -> list[tuple[str, int]]:
        counts = Counter(member.state for member in self.members)
        return [(state, counts[state]) for state in State.values if state in counts]


def iqm(values: Iterable[float | None]) -> float | None:
    return interquartile_mean([value for value in values if value is not None])


def leading(user: User, runs: QuerySet[Run], order: str, count: int) -> list[Ranked]:
    """At most `count` experiments, of runs that came from `listing.runs` in this order."""
    by_result, sign = listing.is_by_result(user, order), -1 if order.startswith("-") else 1
    levels: dict[str, float | None] = {}
    brief = runs.order_by().values_list(*_FOR_RANKING)
    for head in listing.heads(user, runs, order, count * FIRST_RUNS_PER_EXPERIMENT):
        met = list(dict.fromkeys(experiment for experiment, _ in head.runs))
        new = {experiment for experiment, number in head.runs if number is not None} - levels.keys()
        levels |= {one.id: one.level for one in _experiments(brief, new, by_result)}
        first = sorted(met, key=lambda name: (levels.get(name) is None, sign * (levels.get(name) or 0)))[
            :count
        ]
        if head.is_all:
            break
        threshold, level = head.runs[-1][1], levels.get(first[-1])
        if len(first) == count and (
            threshold is None or (level is not None and sign * (level - threshold) <= 0)
        ):
            break
    found = {one.id: one for one in _experiments(runs.values_list(*Member._fields), first, by_result)}
    return [found[name] for name in first if name in found]


def _experiments(rows: QuerySet[Run, Any], ids: Collection[str], by_result: bool) -> Iterator[Ranked]:
    members: dict[str, list[Member]] = defaultdict(list)
    remaining = iter(ids)
    while batch := list(islice(remaining, EXPERIMENTS_PER_QUERY)):
        for member in starmap(Member, rows.filter(experiment__in=batch)):
            members[member.experiment].append(member)
    hashes = {name: {member.config_hash for member in own} for name, own in members.items()}
    envs = environments(set().union(*(own for own in hashes.values() if len(own) > 1)))
    for name, own in members.items():
        one = Ranked(name, own, is_mixed=len(set(map(envs.get, hashes[name]))) > 1)
        yield one._replace(level=iqm(run.sort_number for run in (one.pooled if by_result else own)))


def environments(config_hashes: set[str]) -> dict[str, str]:
    stated = ConfigValue.objects.filter(key="env", config_hash__in=config_hashes)
    return dict(stated.values_list("config_hash", "text"))
