"""Replay buffers: uniform, prioritized, hindsight, of segments and of trials."""
