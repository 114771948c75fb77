"""The runs that a comparison, an export or an action on many is about."""

from typing import Annotated

from django.db.models import Q, QuerySet
from pydantic import BaseModel, Field

from rlcore.core.errors import spec_error
from rlcore.core.fields import NO_NUL
from webapp.accounts.models import User
from webapp.runs import listing
from webapp.runs.models import Run

MAX_IDS = 2000
MAX_COMPARED = 1000

Ids = Annotated[str, Field(max_length=MAX_IDS * 13), NO_NUL]


class Selection(BaseModel):
    runs: Ids = Field("", description="Run ids, separated by commas.")
    experiments: Ids = Field(
        "", description="Experiment ids, separated by commas. Each stands for all its runs."
    )
    q: Annotated[str, NO_NUL] = Field(
        "", description="Filter. With no ids, every run that passes it is chosen."
    )
    all: bool = Field(False, description="Whether every run that passes `q` is chosen, even with ids.")
    without: Ids = Field("", description="Ids of runs or experiments to leave out, unless `runs` has them.")

    def queryset(self, user: User) -> QuerySet[Run]:
        """The selected runs, oldest first, so that a chart's legend only ever grows at its end."""
        passing, runs, without = (
            listing.runs(user, "created", self.q),
            self.runs.split(","),
            self.without.split(","),
        )
        if not self.all and (self.runs or self.experiments):
            passing = passing.filter(Q(pk__in=runs) | Q(experiment__in=self.experiments.split(",")))
        left_out = (Q(pk__in=without) | Q(experiment__in=without)) & ~Q(pk__in=runs)
        return passing.exclude(left_out) if self.without else passing

    def compared(self, user: User) -> list[Run]:
        runs = list(self.queryset(user)[: MAX_COMPARED + 1])
        if len(runs) > MAX_COMPARED:
            raise spec_error(
                "q", f"At most {MAX_COMPARED:,} runs can be compared at once. Filter them further."
            )
        return runs
