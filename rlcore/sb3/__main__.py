"""Converts a model outside the server's process: MODEL TARGET, with its environment as JSON on stdin."""

import json
import logging
import sys
from pathlib import Path

from rlcore.core.errors import RLCoreError
from rlcore.envs.space_json import EnvSpaces
from rlcore.sb3.conversion import convert

logging.disable(logging.WARNING)
try:
    request = json.load(sys.stdin)
    convert(Path(sys.argv[1]), Path(sys.argv[2]), request["spec"], EnvSpaces(*request["spaces"]))
except RLCoreError as error:
    print(" ".join(str(error).split()))
    sys.exit(1)
