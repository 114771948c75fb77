"""The fork server, or with an order's file, a trainer in a fresh interpreter. Its socket comes last."""

import json
import os
import socket
import sys
from pathlib import Path

from worker.trainer.process import run_trainer
from worker.trainer.server import serve

*order, descriptor = sys.argv[1:]
if order:
    run_trainer(socket.socket(fileno=int(descriptor)), json.loads(Path(order[0]).read_text()))
    # Not held up by a user's threads, as a forked trainer is not.
    os._exit(0)
serve(socket.socket(fileno=int(descriptor)))
