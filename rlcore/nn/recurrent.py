"""A network with an LSTM between its encoder and its hidden layers."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from rlcore.algorithms.common.config import NetworkConfig
from rlcore.algorithms.common.context import Context
from rlcore.core.protocols import Array, Decision
from rlcore.nn.networks import mlp, orthogonal


class Recurrent(nn.Module):
    """A row of memory is the LSTM's output, then its cell."""

    def __init__(
        self,
        config: NetworkConfig,
        context: Context,
        width: int,
        outputs: int,
        output_gain: float,
        more_inputs: int = 0,
    ) -> None:
        super().__init__()
        encoder, features = context.encoder(config)
        self.memory_size = 2 * width
        self.from_input = nn.Sequential(*encoder, nn.Linear(features + more_inputs, 4 * width))
        self.from_output = nn.Linear(width, 4 * width, bias=False)
        self.head = orthogonal(mlp(width, config.net_arch, outputs, config.activation), output_gain)
        orthogonal(self.from_input, output_gain=1.0)
        nn.init.orthogonal_(self.from_output.weight)

    def forward(self, observation: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """One step: the output, and the next memory."""
        hidden, cell = self._advance(self.from_input(observation), *memory.chunk(2, dim=1))
        return self.head(hidden), torch.cat([hidden, cell], dim=1)

    def along(self, observation: Tensor, first: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Many steps, from (sequence, time, ...) to the same. Memory is cleared where `first` is 1."""
        drives = self.from_input(observation.flatten(0, 1)).unflatten(0, first.shape)
        (hidden, cell), hiddens, cells = memory.chunk(2, dim=1), [], []
        for drive, kept in zip(drives.unbind(1), (1 - first).unsqueeze(2).unbind(1), strict=True):
            hidden, cell = self._advance(drive, hidden * kept, cell * kept)
            hiddens.append(hidden)
            cells.append(cell)
        outputs = torch.stack(hiddens, dim=1)
        return self.head(outputs), torch.cat([outputs, torch.stack(cells, dim=1)], dim=2)

    def _advance(self, drive: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        gates, candidate = (drive + self.from_output(hidden)).split(3 * hidden.shape[1], dim=1)
        admit, keep, show = gates.sigmoid().chunk(3, dim=1)
        cell = keep * cell + admit * candidate.tanh()
        return show * cell.tanh(), cell


class RecurrentPolicy(nn.Module):
    """As `Deterministic`, with a memory that an ONNX graph takes and gives."""

    def __init__(self, network: Recurrent, read: Callable[[Tensor], Tensor], device: torch.device) -> None:
        super().__init__()
        self.network, self._read, self._device = network, read, device

    def forward(self, observation: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        output, memory = self.network(observation, memory)
        return self._read(output), memory

    @torch.no_grad()
    def act(self, observation: Array, memory: Array | None) -> Decision:
        if memory is None:
            memory = np.zeros((len(observation), self.network.memory_size), np.float32)
        action, following = self(*(torch.tensor(own, device=self._device) for own in (observation, memory)))
        return Decision(action.cpu().numpy(), following.cpu().numpy())
