"""Tells a user's own modules from installed packages, the standard library and rldeck itself."""

import sys
import sysconfig
from functools import cache
from pathlib import Path

_OURS = ("rlcore", "rldeck")


def is_own(module: str) -> bool:
    """Of a module that is loaded."""
    return is_own_file(module, getattr(sys.modules.get(module), "__file__", None))


@cache
def is_own_file(module: str, file: str | None) -> bool:
    if not file:
        # A notebook has none.
        return module == "__main__"
    installed = {"site-packages", "dist-packages"} & set(Path(file).parts)
    return not (installed or file.startswith(sysconfig.get_path("stdlib")) or module.split(".")[0] in _OURS)
