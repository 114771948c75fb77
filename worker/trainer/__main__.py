"""Runs the fork server or, given a command's file, a trainer. The last argument is its socket."""

import os
import socket
import sys
from pathlib import Path

from worker.trainer.fork_server import serve
from worker.trainer.process import run_trainer

*command_file, descriptor = sys.argv[1:]
if command_file:
    run_trainer(socket.socket(fileno=int(descriptor)), Path(command_file[0]).read_bytes())
    # Not held up by a user's threads, as a forked trainer is not.
    os._exit(0)
serve(socket.socket(fileno=int(descriptor)))
