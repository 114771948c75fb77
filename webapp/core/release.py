"""Which rldeck this is. It imports no Django, since HTTP workers use it."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path


@cache
def name() -> str:
    """The version and a digest of its migrations' names, as clones of one version may differ in those."""
    package = Path(__file__).parents[1]
    migrations = sorted(path.relative_to(package).as_posix() for path in package.glob("*/migrations/0*.py"))
    return f"{version('rldeck')}+{hashlib.sha256(' '.join(migrations).encode()).hexdigest()[:6]}"
