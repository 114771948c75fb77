"""Names of people and projects. Those that differ only in letter case are one."""

from collections.abc import Iterable

from rlcore.core.errors import spec_error


def matching(typed: str, names: Iterable[str], field: str) -> str | None:
    """Release 0.2.0 allowed such pairs, so the exact spelling comes first."""
    same = sorted({name for name in names if name.casefold() == typed.casefold()})
    if len(same) > 1 and typed not in same:
        raise spec_error(field, f"That may be {' or '.join(same)}. Give its exact spelling.")
    return typed if typed in same else next(iter(same), None)
