"""Which runs count as seeds of one thing, and what to call each such group."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from webapp.jobs.models import State
from webapp.runs import configs
from webapp.runs.configs import Flat
from webapp.runs.models import Run

KEYS_IN_A_LABEL = 4


class Group(NamedTuple):
    label: str
    colour: int
    runs: list[Run]

    @property
    def id(self) -> str:
        return self.runs[0].experiment_id

    @property
    def failed(self) -> int:
        return sum(run.state == State.FAILED for run in self.runs)


def own_settings(run: Run) -> Flat:
    """Those that shape learning. A fork that changed some is not a run that had them from the start."""
    flat = {key: value for key, value in configs.flatten(run.spec).items() if configs.shapes_learning(key)}
    forks = sorted({start for start, _ in run.plan.get("spans", {}).values()})
    return flat | ({"forked at": " and ".join(f"{step:,}" for step in forks)} if forks else {})


def shared_settings(runs: Sequence[Run]) -> dict[str, Flat]:
    """By experiment. A script may report its seed or its folder among its params, and those are left out."""
    flats: dict[str, dict[str, Flat]] = defaultdict(dict)
    for run in runs:
        if run.setup not in flats[run.experiment_id]:
            flats[run.experiment_id][run.setup] = own_settings(run)
    shared = {}
    for experiment_id, own in flats.items():
        varying = {*configs.differing(own.values(), count_absence=True), "params.seed"}
        shared[experiment_id] = {
            key: value for key, value in next(iter(own.values())).items() if key not in varying
        }
    return shared


def by_experiment(runs: Sequence[Run]) -> list[Group]:
    members: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        members[run.experiment_id].append(run)
    found = [Group(own[0].experiment.name, own[0].experiment.colour, own) for own in members.values()]
    return _named_apart(found, shared_settings(runs))


def distinct_seeds(runs: Sequence[Run]) -> list[Run]:
    """Of runs with the same settings and seed, which are one run twice, only the one that came furthest."""
    kept: dict[object, Run] = {}
    for run in sorted(runs, key=lambda run: run.step):
        kept[run.id if run.external else run.seed] = run
    chosen = set(kept.values())
    return [run for run in runs if run in chosen]


def doubts(runs: Sequence[Run], kept: Iterable[Run]) -> list[str]:
    """What a reader should know before taking these runs for independent seeds."""
    notes = []
    if twins := len(runs) - len(list(kept)):
        notes.append(f"{twins} of the runs repeat another's settings and seed, and are not counted again.")
    outside: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        if run.external:
            outside[run.experiment_id].append(run)
    for own in outside.values():
        name = own[0].experiment.name
        keys = [
            key
            for key in configs.differing(map(own_settings, own), count_absence=True)
            if key != "params.seed"
        ]
        if keys:
            notes.append(
                f"The runs of {name} count as its seeds, "
                f"though they differ in {', '.join(keys[:KEYS_IN_A_LABEL])}."
            )
        seeds = Counter(run.seed for run in own if run.seed is not None)
        if repeated := [str(seed) for seed, count in seeds.items() if count > 1]:
            notes.append(f"{name} has seed {', '.join(repeated[:5])} more than once, and each counts.")
    return notes


def describe(settings: Flat, keys: Iterable[str]) -> list[str]:
    return [
        str(settings[key])
        if key in ("algorithm", "env")
        else f"{configs.short(key)}={configs.as_text(settings[key])}"
        for key in keys
        if key in settings
    ]


def _named_apart(found: list[Group], settings: dict[str, Flat]) -> list[Group]:
    namesakes = defaultdict(list)
    for group in found:
        namesakes[group.label].append(settings[group.id])
    keys = {label: configs.differing(flats, count_absence=False) for label, flats in namesakes.items()}
    labels = [
        ", ".join([group.label, *describe(settings[group.id], keys[group.label][:KEYS_IN_A_LABEL])])
        for group in found
    ]
    return [
        group._replace(label=label if labels.count(label) == 1 else f"{label} ({group.id[:4]})")
        for group, label in zip(found, labels, strict=True)
    ]
