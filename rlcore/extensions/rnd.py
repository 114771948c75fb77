"""Random network distillation (Burda et al. 2018, arXiv:1810.12894).

A predictor learns to match a fixed, random network on the observations that the agent reaches. Where its
error is large an observation is new, and that error is an intrinsic reward.

Departures: the intrinsic reward joins the environment's, with one critic and one discount, and ends with the
episode. It is divided by the standard deviation of the errors, not of their discounted sums. The predictor
has a gradient step of its own. The observations' statistics begin with the first batch, not a random policy.
"""

import torch
from torch import Tensor

import rlcore
from rlcore.blocks import Coefficient, LossAndMetrics, Real, RunningMoments, hp, random_minibatches

CLIP = 5.0


class RND(rlcore.Extension):
    """Random network distillation: an intrinsic reward for reaching new observations."""

    class Config(rlcore.ExtensionConfig):
        scale: Coefficient = rlcore.hyperparameter(
            0.1, "Intrinsic reward coefficient, on errors with a standard deviation of 1.", basic=True
        )
        learning_rate: Real = rlcore.hyperparameter(1e-3, "Learning rate of the predictor.", gt=0, le=10)
        batch_size: hp.BatchSize = 64
        width: hp.Width = rlcore.hyperparameter(
            64, "Width of each layer of both networks.", shapes_state=True
        )

    def __init__(self, config: Config, context: rlcore.ExtensionContext) -> None:
        super().__init__(config, context)
        width = config.width
        self.target = context.network([width], width, normalized=True).requires_grad_(False)
        self.predictor = context.network([width, width], width, normalized=True)
        self.step = context.gradient_step(self.predictor, self._loss)
        self.observations, self.errors = RunningMoments(context.observation_size), RunningMoments(1)
        self.rng = context.generator("minibatches")

    def observe(self, batch: dict[str, Tensor]) -> None:
        self.observations.update(batch["next_observation"].cpu().numpy())

    def reward(self, batch: dict[str, Tensor]) -> Tensor:
        config, seen = self.config, batch["next_observation"].cpu().numpy()
        whitened = ((seen - self.observations.mean) / self.observations.deviation).clip(-CLIP, CLIP)
        with torch.no_grad():
            rows = torch.tensor(whitened, dtype=torch.float32, device=self.context.device)
            error = torch.cat([self._error(piece) for piece in rows.split(config.batch_size)])
        self.errors.update(error.cpu().numpy())
        # Drawn anew, so that every step has one shape, however many rows there are.
        count = -(-len(seen) // config.batch_size)
        for minibatch in random_minibatches({"observation": whitened}, count, config.batch_size, self.rng):
            self.step(config.learning_rate, **minibatch)
        return self.context.scheduled("scale") * error / float(self.errors.deviation[0])

    def _error(self, observation: Tensor) -> Tensor:
        difference: Tensor = self.predictor(observation) - self.target(observation)
        return difference.square().mean(dim=1)

    def _loss(self, observation: Tensor) -> LossAndMetrics:
        loss = self._error(observation).mean()
        return loss, {"loss": loss}
