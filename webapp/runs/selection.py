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

    def queryset(self, user: User) -> QuerySet[Run]:
        """The selected runs, oldest first, so that a chart's legend only ever grows at its end."""
        named = Q(pk__in=self.runs.split(",")) | Q(experiment__in=self.experiments.split(","))
        return listing.runs(user, "created", self.q).filter(named if self.runs or self.experiments else Q())

    def compared(self, user: User) -> list[Run]:
        runs = list(self.queryset(user)[: MAX_COMPARED + 1])
        if len(runs) > MAX_COMPARED:
            raise spec_error(
                "q", f"At most {MAX_COMPARED:,} runs can be compared at once. Filter them further."
            )
        return runs
