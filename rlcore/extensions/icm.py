"""The intrinsic curiosity module (Pathak et al. 2017, arXiv:1705.05363).

An inverse model learns features from which the action between two observations can be told, so they leave
out what the agent cannot affect. A forward model predicts the next features, and its error is an intrinsic
reward.

Departures: the forward loss does not train the features, as in Burda et al. 2018. The error is divided by its
running standard deviation. The models have a gradient step of their own.
"""

import torch
from torch import Tensor, nn

import rlcore
from rlcore.blocks import (
    ActionDistribution,
    Coefficient,
    LossAndMetrics,
    Real,
    RunningMoments,
    hp,
    mlp,
    random_minibatches,
)


class ICM(rlcore.Extension):
    """The intrinsic curiosity module: an intrinsic reward for transitions that are hard to predict."""

    class Config(rlcore.ExtensionConfig):
        scale: Coefficient = rlcore.hyperparameter(
            0.1, "Intrinsic reward coefficient (eta), on errors with a standard deviation of 1.", basic=True
        )
        beta: Real = rlcore.hyperparameter(
            0.2, "Weight (beta) of the forward loss, against the inverse.", gt=0, lt=1
        )
        learning_rate: Real = rlcore.hyperparameter(1e-3, "Learning rate of the models.", gt=0, le=10)
        batch_size: hp.BatchSize = 64
        width: hp.Width = rlcore.hyperparameter(
            64, "Width of the features and of each layer.", shapes_state=True
        )

    def __init__(self, config: Config, context: rlcore.ExtensionContext) -> None:
        super().__init__(config, context)
        self.models = _Models(config.width, context)
        self.step = context.gradient_step(self.models, self._loss)
        self.errors, self.rng = RunningMoments(1), context.generator("minibatches")

    def reward(self, batch: dict[str, Tensor]) -> Tensor:
        config = self.config
        data = {name: batch[name].cpu().numpy() for name in ("observation", "action", "next_observation")}
        data["encoded_action"] = self.models.distribution.encode(data["action"])
        pieces = (
            torch.tensor(column, device=self.context.device).split(config.batch_size)
            for column in data.values()
        )
        with torch.no_grad():
            error = torch.cat([self.models(*piece)[0] for piece in zip(*pieces, strict=True)])
        self.errors.update(error.cpu().numpy())
        # Drawn anew, so that every step has one shape, however many rows there are.
        for minibatch in random_minibatches(
            data, -(-len(error) // config.batch_size), config.batch_size, self.rng
        ):
            self.step(config.learning_rate, **minibatch)
        return self.context.scheduled("scale") * error / float(self.errors.deviation[0])

    def _loss(self, **minibatch: Tensor) -> LossAndMetrics:
        """Equation 7, without the policy's term."""
        forward_loss, inverse_loss = (losses.mean() for losses in self.models(**minibatch))
        loss = self.config.beta * forward_loss + (1 - self.config.beta) * inverse_loss
        return loss, {"forward_loss": forward_loss, "inverse_loss": inverse_loss}


class _Models(nn.Module):
    def __init__(self, width: int, context: rlcore.ExtensionContext) -> None:
        super().__init__()
        self.distribution, self._continuous = ActionDistribution(context.actions), context.actions.continuous
        self.features = context.network([width], width)
        self.inverse_model = mlp(2 * width, [width], self.distribution.output_size, "relu")
        self.forward_model = mlp(width + self.distribution.output_size, [width], width, "relu")

    def forward(
        self, observation: Tensor, action: Tensor, next_observation: Tensor, encoded_action: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each row's forward loss, equation 5, and its inverse loss: the action's negative log-likelihood."""
        features, next_features = self.features(observation), self.features(next_observation)
        predicted = self.forward_model(torch.cat([features.detach(), encoded_action], dim=1))
        output = self.inverse_model(torch.cat([features, next_features], dim=1))
        log_prob, _ = self.distribution.log_prob_and_entropy(
            output, output.new_zeros(self._continuous), action
        )
        return 0.5 * (predicted - next_features.detach()).square().sum(dim=1), -log_prob
