"""Offline datasets: recorded episodes in Minari's format, which only ever grow."""
