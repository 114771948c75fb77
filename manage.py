#!/usr/bin/env python
"""Django's management commands. An installed rldeck has them as `rldeck manage`."""

import sys

from webapp.core.boot import manage

if __name__ == "__main__":
    manage(sys.argv[1:])
