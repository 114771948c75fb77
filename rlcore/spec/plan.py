"""What one run does: a resolved spec with one seed, and the steps over which its schedules move."""

from typing import Self

from pydantic import model_validator

from rlcore.core.fields import StrictModel
from rlcore.spec.experiment import ExperimentSpec, Label

Span = tuple[int, int]


class Plan(StrictModel):
    spec: ExperimentSpec
    horizon: int
    """The budget that the run began with. Schedules end there, however far the run is extended."""
    spans: dict[Label, Span] = {}
    """For each hyperparameter that a fork changed: the fork's first and last step."""

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if len(self.spec.seeds) != 1:
            raise ValueError("A plan has exactly one seed.")
        if self.horizon < 1 or any(start >= end for start, end in self.spans.values()):
            raise ValueError("A schedule must end after it starts.")
        return self

    @property
    def seed(self) -> int:
        return self.spec.seeds[0]

    def span(self, *names: str) -> Span:
        """The steps of a schedule that uses these hyperparameters. It restarts if a fork changes one."""
        return max((self.spans[name] for name in names if name in self.spans), default=(0, self.horizon))

    def progress(self, step: int, *names: str) -> float:
        start, end = self.span(*names) if self.spans else (0, self.horizon)
        return min(max((step - start) / (end - start), 0.0), 1.0)


def plans(spec: ExperimentSpec) -> list[Plan]:
    return [Plan(spec=spec.model_copy(update={"seeds": (seed,)}), horizon=spec.steps) for seed in spec.seeds]
