"""A network with an LSTM between its encoder and its hidden layers."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from rlcore.core.protocols import Array, Decision
from rlcore.nn.masks import ActionMask
from rlcore.nn.networks import orthogonal_init


class LSTMNetwork(nn.Module):
    """An encoder, an LSTM and a head. A row of memory is the hidden state, then the cell state."""

    def __init__(
        self,
        encoder: Sequence[nn.Module],
        features: int,
        hidden_size: int,
        make_head: Callable[[], nn.Sequential],
        ortho_init: bool,
    ) -> None:
        super().__init__()
        self.memory_size = 2 * hidden_size
        self.from_input = nn.Sequential(*encoder, nn.Linear(features, 4 * hidden_size))
        self.from_output = nn.Linear(hidden_size, 4 * hidden_size, bias=False)
        self.head = make_head()
        if ortho_init:
            orthogonal_init(self.from_input, output_gain=1.0)
            nn.init.orthogonal_(self.from_output.weight)

    def forward(self, observation: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """One step: the output, and the next memory."""
        hidden, cell = self._lstm_cell(self.from_input(observation), *memory.chunk(2, dim=1))
        return self.head(hidden), torch.cat([hidden, cell], dim=1)

    def unroll(self, observation: Tensor, first: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Many steps, from (sequence, time, ...) to the same. Memory is cleared where `first` is 1."""
        projected_inputs = self.from_input(observation.flatten(0, 1)).unflatten(0, first.shape)
        (hidden, cell), hiddens, cells = memory.chunk(2, dim=1), [], []
        for projected_input, mask in zip(
            projected_inputs.unbind(1), (1 - first).unsqueeze(2).unbind(1), strict=True
        ):
            hidden, cell = self._lstm_cell(projected_input, hidden * mask, cell * mask)
            hiddens.append(hidden)
            cells.append(cell)
        outputs = torch.stack(hiddens, dim=1)
        return self.head(outputs), torch.cat([outputs, torch.stack(cells, dim=1)], dim=2)

    def _lstm_cell(self, projected_input: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        gates, candidate = (projected_input + self.from_output(hidden)).split(3 * hidden.shape[1], dim=1)
        input_gate, forget_gate, output_gate = gates.sigmoid().chunk(3, dim=1)
        cell = forget_gate * cell + input_gate * candidate.tanh()
        return output_gate * cell.tanh(), cell


class RecurrentPolicy(nn.Module):
    """As `DeterministicPolicy`, with a memory that an ONNX graph takes and gives."""

    def __init__(
        self,
        network: LSTMNetwork,
        to_action: Callable[[Tensor], Tensor],
        device: torch.device,
        mask: ActionMask,
    ) -> None:
        super().__init__()
        self.network, self._to_action, self._device, self._mask = network, to_action, device, mask

    def forward(self, observation: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        output, memory = self.network(observation, memory)
        return self._to_action(self._mask(output, observation)), memory

    @torch.no_grad()
    def act(self, observation: Array, memory: Array | None) -> Decision:
        if memory is None:
            memory = np.zeros((len(observation), self.network.memory_size), np.float32)
        action, next_memory = self(
            *(torch.tensor(array, device=self._device) for array in (observation, memory))
        )
        return Decision(action.cpu().numpy(), next_memory.cpu().numpy())
