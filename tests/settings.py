"""The real settings, on a data folder of the test process's own."""

import atexit
import os
import shutil
import tempfile

for name in [name for name in os.environ if name.startswith("RLDECK_") and name != "RLDECK_CACHE"]:
    del os.environ[name]
os.environ["RLDECK_DATA"] = tempfile.mkdtemp(prefix="rldeck-tests-")
atexit.register(shutil.rmtree, os.environ["RLDECK_DATA"], ignore_errors=True)

from webapp.settings import *  # noqa: E402, F403

# Hashing a password takes a third of a second otherwise.
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]

# A file, since threads must share it as processes do.
DATABASES["default"]["TEST"] = {"NAME": str(DATA.path / "test.sqlite3")}  # noqa: F405
