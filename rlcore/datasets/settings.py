"""What a recording is asked with. Apart, so that a server need not load HDF5 to check it."""

from pydantic import Field

from rlcore.spec.fields import Count, Real, Settings


class RecordingSettings(Settings):
    episodes: Count = Field(10, ge=1, le=100_000, description="Exactly this many.")
    noise: Real = Field(
        0, ge=0, le=1, description="The chance of a random choice, and the deviation added to other actions."
    )
