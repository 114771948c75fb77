"""What a recording is asked with. Apart, so that a server need not load HDF5 to check it."""

from pydantic import Field

from rlcore.core.fields import Count, Real, StrictModel


class RecordOptions(StrictModel):
    episodes: Count = Field(10, ge=1, le=100_000, description="Exactly this many.")
    noise: Real = Field(
        0, ge=0, le=1, description="The chance of a random choice, and the deviation added to other actions."
    )
