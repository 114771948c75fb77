"""Names signals in messages about processes that crashed."""

import signal


def signal_name(number: int) -> str:
    name = next((known.name for known in signal.Signals if known == number), f"signal {number}")
    return f"{name} ({signal.strsignal(number)})"
