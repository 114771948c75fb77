"""Refusals that come from where a run stands, not from what was typed."""


class Conflict(Exception):
    """The present state forbids this. The message is for users."""


class Fenced(Exception):
    """The attempt is no longer the run's, so its worker may change nothing."""
