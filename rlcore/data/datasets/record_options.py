"""The options for recording a dataset. Apart, so that a server need not load HDF5 to check them."""

from pydantic import Field

from rlcore.core.fields import Count, Real, StrictModel


class RecordOptions(StrictModel):
    episodes: Count = Field(10, ge=1, le=100_000, description="Episodes to record.")
    noise: Real = Field(
        0, ge=0, le=1, description="Action noise: epsilon for discrete actions, or the standard deviation."
    )
