"""Whether images stay bytes from the environment to the network."""

from typing import Any

import numpy as np
from gymnasium import Space

from rlcore.algorithms.common.config import AlgorithmConfig
from rlcore.algorithms.common.protocols import Algorithm
from rlcore.envs.images import chosen_encoder
from rlcore.envs.spaces import column_dtypes


def observation_dtype(algorithm: type[Algorithm], config: AlgorithmConfig, space: Space[Any]) -> type:
    """uint8 where a convolutional encoder is the first to compute with them, and else float32."""
    takes_bytes = (
        getattr(algorithm, "supports_byte_observations", False) and not config.normalize_observations
    )
    convolves = chosen_encoder(getattr(config, "encoder", "mlp"), space) != "mlp"
    all_bytes = all(dtype is np.uint8 for _, dtype in column_dtypes(space))
    return np.uint8 if takes_bytes and convolves and all_bytes else np.float32
