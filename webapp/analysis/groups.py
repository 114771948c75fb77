"""Which runs count as seeds of one thing, and what to call each such group."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rlcore.spec import departures
from webapp.jobs.models import State
from webapp.runs import configs
from webapp.runs.configs import Flat
from webapp.runs.models import COLOURS, Experiment, Run

KEYS_IN_A_LABEL = 4
MAX_DEPARTURE_NOTES = 8


class Group(NamedTuple):
    label: str
    colour: int
    runs: list[Run]
    name: str = ""
    """A custom group's label, before a chart adds to it."""
    default_labels: tuple[str, ...] = ()
    """Of the groups that a user has renamed or merged into this one."""
    pooled_over: tuple[str, ...] = ()
    """The keys in which its runs differ, if a user has put several methods together."""

    @property
    def id(self) -> str:
        return self.runs[0].experiment_id

    @property
    def failed(self) -> int:
        return sum(run.state == State.FAILED for run in self.runs)


def learning_config(run: Run) -> Flat:
    """The part of a run's config that affects learning.

    A fork that changed some also says where it forked.
    """
    flat = {key: value for key, value in configs.flatten(run.spec).items() if configs.affects_learning(key)}
    forks = sorted({start for start, _ in run.plan.get("spans", {}).values()})
    return flat | ({"forked at": " and ".join(f"{step:,}" for step in forks)} if forks else {})


def shared_configs(runs: Sequence[Run]) -> dict[str, Flat]:
    """Each experiment's config, without what varies among its runs, such as a seed in a script's params."""
    flats: dict[str, dict[str, Flat]] = defaultdict(dict)
    for run in runs:
        if run.config_hash not in flats[run.experiment_id]:
            flats[run.experiment_id][run.config_hash] = learning_config(run)
    shared = {}
    for experiment_id, by_hash in flats.items():
        varying = {*configs.differing(by_hash.values(), count_absence=True), "params.seed"}
        shared[experiment_id] = {
            key: value for key, value in next(iter(by_hash.values())).items() if key not in varying
        }
    return shared


def by_experiment(runs: Sequence[Run]) -> list[Group]:
    by_id: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        by_id[run.experiment_id].append(run)
    colours = distinct_colours({key: members[0].experiment.colour for key, members in by_id.items()})
    groups = [
        Group(members[0].experiment.name, colours[key], distinct_seeds(members))
        for key, members in by_id.items()
    ]
    return _with_unique_labels(groups, shared_configs(runs))


def distinct_colours(preferred: dict[str, int], fixed: dict[str, int] | None = None) -> dict[str, int]:
    """Each has the colour that it prefers, unless that is taken and another is less used."""
    colours = dict(fixed or {})
    uses = Counter(colours.values())
    for name, colour in preferred.items():
        if name not in colours:
            colours[name] = min(
                ((colour + shift) % COLOURS for shift in range(COLOURS)), key=uses.__getitem__
            )
            uses[colours[name]] += 1
    return colours


def later_seeds(runs: Sequence[Run]) -> dict[Run, Experiment]:
    """For external runs that add seeds to an earlier experiment under another name, that experiment.

    They must state the same algorithm and hyperparameters, and repeat none of its seeds. Experiments that
    share a seed were meant to be compared, and differ in something that they do not state.
    """
    alike: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        if run.external and run.spec.get("algorithm") and run.spec.get("params"):
            config = {key: value for key, value in learning_config(run).items() if key != "params.seed"}
            alike[configs.as_text(config)].append(run)
    joined: dict[Run, Experiment] = {}
    for members in alike.values():
        seeds = [run.seed for run in members]
        if None not in seeds and len(set(seeds)) == len(seeds):
            first = min((run.experiment for run in members), key=lambda experiment: experiment.created)
            joined |= {run: first for run in members if run.experiment != first}
    return joined


def distinct_seeds(runs: Sequence[Run]) -> list[Run]:
    """The runs without duplicates. Of several with one config and seed, the one that came furthest stays."""
    kept: dict[object, Run] = {}
    for run in sorted(runs, key=lambda run: run.step):
        if not run.external:
            kept[run.seed] = run
        else:
            is_known = run.from_logs and run.seed is not None
            kept[(run.experiment_id, run.config_hash, run.seed) if is_known else run.id] = run
    chosen = set(kept.values())
    return [run for run in runs if run in chosen]


def caveats(runs: Sequence[Run], kept: Iterable[Run]) -> list[str]:
    """What a reader should know before taking these runs for independent seeds."""
    notes, kept = [], list(kept)
    if duplicates := len(runs) - len(kept):
        notes.append(
            f"{duplicates} of the runs repeat another's hyperparameters and seed, and are not counted again."
        )
    if wrapped := sum(run.has_wrapped_returns for run in runs):
        notes.append(f"{wrapped} of the runs log returns as their wrappers give them, as release 0.2.0 did.")
    notes += _departure_notes(runs)
    external: dict[tuple[str, object], list[Run]] = defaultdict(list)
    for run in kept:
        if run.external:
            external[run.experiment_id, run.spec.get("env")].append(run)
    for members in external.values():
        name = members[0].experiment.name
        keys = [
            key
            for key in configs.differing(map(learning_config, members), count_absence=True)
            if key != "params.seed"
        ]
        if keys:
            notes.append(
                f"The runs of {name} count as its seeds, "
                f"though they differ in {', '.join(keys[:KEYS_IN_A_LABEL])}."
            )
        seeds = Counter(run.seed for run in members if run.seed is not None)
        if repeated := [str(seed) for seed, count in seeds.items() if count > 1]:
            notes.append(f"{name} has seed {', '.join(repeated[:5])} more than once, and each counts.")
    return notes


def _departure_notes(runs: Sequence[Run]) -> list[str]:
    """A label is an algorithm's name, which must not pass for its paper's method where it is another."""
    envs: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for run in {run.config_hash: run for run in runs if not run.external}.values():
        # A label names its extensions.
        if words := departures.in_words(run.spec | {"extensions": []}):
            envs[run.spec["algorithm"], words][run.spec["env"]] = None
    notes = [f"{name} on {', '.join(on)} has {words}." for (name, words), on in sorted(envs.items())]
    more = len(notes) - MAX_DEPARTURE_NOTES
    return notes[:MAX_DEPARTURE_NOTES] + [f"{more} more methods depart from their names."] * (more > 0)


def describe(config: Flat, keys: Iterable[str]) -> list[str]:
    return [
        str(config[key])
        if key in ("algorithm", "env")
        else f"{configs.short(key)}={configs.as_text(config[key])}"
        for key in keys
        if key in config
    ]


def _with_unique_labels(groups: list[Group], config: dict[str, Flat]) -> list[Group]:
    namesakes = defaultdict(list)
    for group in groups:
        namesakes[group.label].append(config[group.id])
    keys = {label: configs.differing(flats, count_absence=False) for label, flats in namesakes.items()}
    labels = [
        ", ".join([group.label, *describe(config[group.id], keys[group.label][:KEYS_IN_A_LABEL])])
        for group in groups
    ]
    return [
        group._replace(label=label if labels.count(label) == 1 else f"{label} ({group.id[:4]})")
        for group, label in zip(groups, labels, strict=True)
    ]
