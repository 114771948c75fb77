"""Builds the recurrent networks of recurrent PPO and RL squared."""

from functools import partial
from typing import Any, Literal

from rlcore.algorithms.common.context import Context
from rlcore.nn.recurrent import LSTMNetwork


def lstm_network(
    config: Any, context: Context, outputs: int, role: Literal["actor", "critic"], more_inputs: int = 0
) -> LSTMNetwork:
    """The config has `lstm_hidden_size`."""
    encoder, features = context.encoder(config, role)
    size, gain = config.lstm_hidden_size, 0.01 if role == "actor" else 1.0
    make_head = partial(context.mlp, config, size, outputs, role, output_gain=gain)
    return LSTMNetwork(encoder, features + more_inputs, size, make_head, config.ortho_init)
