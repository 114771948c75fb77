"""The limit on a run's memory, which holds when it is submitted and when it is extended."""

from django.conf import settings


def over_limit(needed: int) -> str | None:
    if needed <= settings.MAX_RUN_BYTES:
        return None
    return (
        f"A run would need {needed / 2**30:,.0f} GB of memory for its replay, "
        f"data and networks, over the limit of {settings.MAX_RUN_BYTES / 2**30:,.4g} GB."
    )
