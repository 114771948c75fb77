"""What a workspace shows, as its URL says it."""

from typing import Annotated, Literal, Self

from pydantic import Field, TypeAdapter, ValidationError, model_validator

from rlcore.core.errors import spec_error
from rlcore.core.fields import NO_NUL, StrictModel
from rlcore.spec.experiment import Label
from webapp.analysis.custom_groups import CustomGroups
from webapp.runs import listing
from webapp.runs.selection import Ids

# Where the workspace's charts differ from those of a comparison.
DEFAULTS = {"show": "groups", "smoothing": "auto", "by": "experiment"}
LISTED = 30
MAX_LISTED = 1000
MAX_PANELS = 40
# A chart has so many kinds of dashes.
METRICS_IN_A_CHART = 4

Text = Annotated[str, NO_NUL]


class Panel(StrictModel):
    kind: Literal["curves", "scatter", "table", "videos"]
    metrics: tuple[Label, ...] = Field((), max_length=METRICS_IN_A_CHART)
    against: Label | None = None
    wide: bool = False

    @model_validator(mode="after")
    def _check_metrics(self) -> Self:
        if self.kind == "curves" and not self.metrics:
            raise ValueError("A panel of curves needs a metric.")
        if self.kind != "curves" and len(self.metrics) > (self.kind != "videos"):
            raise ValueError("Only a panel of curves has several metrics, and videos have none.")
        if (self.kind == "scatter") != bool(self.against):
            raise ValueError("A scatter plot, and no other panel, needs a hyperparameter to plot against.")
        return self


_PANELS = TypeAdapter(Annotated[list[Panel], Field(max_length=MAX_PANELS)])


class WorkspaceState(CustomGroups):
    by: Text = Field("experiment", max_length=2000)
    filter: Text = ""
    sort: Text = listing.NEWEST
    benchmark: Text = ""
    listed: int = Field(LISTED, ge=1, le=MAX_LISTED)
    first: int = Field(
        12, ge=0, le=MAX_LISTED, description="So many at the list's top are on, but for `off`."
    )
    on: Ids = ""
    off: Ids = ""
    panels: str = Field("", max_length=20_000)

    def chosen_panels(self) -> list[Panel] | None:
        """None where the defaults hold."""
        if not self.panels:
            return None
        try:
            return list(
                {
                    (one.kind, one.metrics, one.against): one for one in _PANELS.validate_json(self.panels)
                }.values()
            )
        except ValidationError as error:
            raise spec_error("panels", error.errors()[0]["msg"].removeprefix("Value error, ")) from None
