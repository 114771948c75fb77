"""An auxiliary loss: from the critic's features and the action, predict how the observation changes."""

import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

import rlcore


def encoder(observation_space: Box) -> nn.Module:
    return nn.Sequential(nn.Linear(observation_space.shape[0], 64), nn.LayerNorm(64), nn.Tanh())


class Dynamics(rlcore.Extension):
    class Config(rlcore.ExtensionConfig):
        weight: float = rlcore.hyperparameter(1.0, "Weight of the prediction's loss.", ge=0)

    def __init__(self, config: Config, context: rlcore.ExtensionContext) -> None:
        super().__init__(config, context)
        self.features = context.features("critic_loss")
        self.head = nn.Linear(self.features.size + context.actions.size, context.observation_size)
        context.add_loss("critic_loss", self.loss, self.head)

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        change = self.head(torch.cat([self.features(batch["observation"]), batch["action"]], dim=1))
        error = nn.functional.mse_loss(batch["observation"] + change, batch["next_observation"])
        return error.mul(self.config.weight)
