"""Sorts imported trainings into experiments. A folder's name alone never joins two uploads."""

import re
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from rlcore.logs.trees import Training
from webapp.accounts.idempotency import digest
from webapp.accounts.models import User
from webapp.people.members import get_or_create_project
from webapp.runs import external
from webapp.runs.models import Experiment, Kind


@dataclass(eq=False)
class Destination:
    """An experiment, which is made only once a run goes into it."""

    name: str
    key: str = ""
    experiment: Experiment | None = None
    families: dict[int, str] = field(default_factory=dict)
    """By seed, the family of the training that has it."""


class ExperimentSorter:
    def __init__(self, owner: User, project: str, joins_by_name: bool) -> None:
        """`joins_by_name` is for a client that sends the seeds of one experiment in a request each."""
        self._owner, self._project, self._joins_by_name = owner, project, joins_by_name
        self._stored = Experiment.objects.filter(kind=Kind.EXTERNAL, project__name=project).order_by(
            "created"
        )
        self._by_key: dict[str, list[Destination]] = {}
        self._names: set[tuple[str, str]] = set()

    def expect(self, training: Training, given: external.ExternalRun, experiment: Experiment) -> None:
        """Notes that a training is in this experiment already, so that new seeds beside it join it there."""
        if key := _key(training, given):
            known = self._by_key.setdefault(key, [])
            if not any(destination.experiment == experiment for destination in known):
                known.append(Destination(experiment.name, key, experiment))
            if given.seed is not None:
                own = next(destination for destination in known if destination.experiment == experiment)
                own.families[given.seed] = training.labels.family

    def destination(self, training: Training, given: external.ExternalRun) -> Destination:
        key, family, seed = _key(training, given), training.labels.family, given.seed
        known = self._by_key.setdefault(key, []) if key else []
        # The same seed from elsewhere is another experiment's, whatever else they share.
        chosen = next(
            (one for one in known if seed is None or one.families.get(seed, family) == family), None
        )
        if not chosen:
            earlier = None if known or not key else self._of_an_earlier_upload(key, family, given)
            chosen = Destination(earlier.name if earlier else self._free_name(training, given), key, earlier)
            known.append(chosen)
        if seed is not None:
            chosen.families[seed] = family
        return chosen

    def experiment(self, destination: Destination, given: external.ExternalRun) -> Experiment:
        if not destination.experiment:
            project = get_or_create_project(self._owner, self._project)
            destination.experiment = external.new_experiment(
                self._owner, project, destination.name, given.spec, destination.key
            )
        return destination.experiment

    def _of_an_earlier_upload(self, key: str, family: str, given: external.ExternalRun) -> Experiment | None:
        if not (self._joins_by_name or (given.params and given.algorithm)):
            return None
        # Release 0.2.0 kept the digest of the name.
        for experiment in self._stored.filter(owner=self._owner, request_digest__in=[key, digest(family)]):
            is_alike = all(experiment.spec.get(name) == given.spec.get(name) for name in ("algorithm", "env"))
            if is_alike and (given.seed is None or not experiment.runs.filter(seed=given.seed).exists()):
                return experiment
        return None

    def _free_name(self, training: Training, given: external.ExternalRun) -> str:
        """Namesakes are fine where their hyperparameters tell them apart."""
        if given.params and given.algorithm and given.env:
            base = f"{given.algorithm}-{given.env}".lower()
        else:
            base = (given.seed is not None and training.labels.family) or str(training.folder)
        method = _method(given.spec)
        for number in count(1):
            name = base[-190:] + f" ({number})" * (number > 1)
            stored = self._stored.filter(name=name).values_list("spec", flat=True)
            if (name, method) not in self._names and method not in map(_method, stored):
                break
        self._names.add((name, method))
        return name


def _method(spec: dict[str, Any]) -> str:
    return digest(spec.get("params", {}))


def _key(training: Training, given: external.ExternalRun) -> str:
    """Equal for the seeds of one experiment. Empty where nothing says that it has any.

    PPO_1 and PPO_2 may as well be two sets of hyperparameters.
    """
    family = training.labels.family
    if given.params:
        # With no algorithm, only the path tells two apart. Its numbers are dates and counters.
        place = "" if given.algorithm else re.sub(r"\d+", "", family)
        return digest([given.algorithm, given.env, given.params, place])
    return digest([given.algorithm, given.env, family]) if given.seed is not None and family else ""
