"""Imports the modules that RLDECK_PLUGINS names, which register environments and algorithms."""

import importlib
import os
import sys
from functools import cache
from pathlib import Path

from rlcore.core.errors import spec_error


@cache
def load_plugins() -> None:
    for module in filter(None, map(str.strip, os.environ.get("RLDECK_PLUGINS", "").split(","))):
        # Last, so that a file there cannot shadow an installed package.
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise spec_error(
                "", f"RLDECK_PLUGINS names {module}, which cannot be imported: {error}."
            ) from error
