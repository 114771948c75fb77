"""Datasets of recorded episodes, which only ever grow."""
