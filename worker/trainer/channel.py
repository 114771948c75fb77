"""Messages between a supervisor and its trainer: a line of JSON each, and never a pickle."""

import json
import signal
import socket
from typing import Any

Message = dict[str, Any]


def send(channel: socket.socket, **message: Any) -> None:
    channel.sendall(json.dumps(message).encode() + b"\n")


def signal_name(number: int) -> str:
    name = next((known.name for known in signal.Signals if known == number), f"signal {number}")
    return f"{name} ({signal.strsignal(number)})"
