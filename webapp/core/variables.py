"""Reads the RLDECK_* environment variables."""

import os
from pathlib import Path
from typing import Any

import environ
from django.core.exceptions import ImproperlyConfigured

PREFIX = "RLDECK_"


class Variables(environ.Env):  # type: ignore[misc]
    """Gives values as they are. django-environ would take one that begins with $ for another's name."""

    def get_value(
        self, var: str, cast: Any = None, default: Any = environ.Env.NOTSET, parse_default: bool = False
    ) -> Any:
        name = PREFIX + var
        if file := os.environ.get(f"{name}_FILE"):
            # The newline is an editor's, or echo's.
            text = Path(file).read_text("utf-8-sig").removesuffix("\n")
        elif name in os.environ:
            text = os.environ[name]
        elif default is self.NOTSET:
            raise ImproperlyConfigured(f"Set {name}.")
        else:
            return default
        return self.parse_value(text, cast)
