"""Encoders, optimizers and extensions as users write them, with and without mistakes."""

import numpy as np
import torch
from gymnasium.spaces import flatdim
from torch import nn

import rlcore


def joined(observation):
    return torch.cat(list(observation.values()), dim=1) if isinstance(observation, dict) else observation


class Plain(nn.Sequential):
    def __init__(self, space, width=4):
        super().__init__(nn.Flatten(), nn.Linear(flatdim(space), width), nn.Tanh())

    def forward(self, observation):
        return super().forward(joined(observation))


class Ordinary(nn.Module):
    """Has every kind of layer that needs care."""

    def __init__(self, space):
        super().__init__()
        first = nn.Linear(flatdim(space), 4, bias=False)
        self.layers = nn.Sequential(first, nn.BatchNorm1d(4), nn.ReLU(inplace=True), nn.Dropout(0.3))
        self.embedding, self.unused = nn.Embedding(2, 4), nn.Linear(2, 2)
        self.frozen = nn.Linear(4, 4).requires_grad_(False)
        self.attention = nn.MultiheadAttention(4, 2, dropout=0.1, batch_first=True)

    def forward(self, observation):
        observation = joined(observation)
        sign = self.embedding((observation[:, 0] > 0).long())
        tokens = torch.stack([self.frozen(self.layers(observation)), sign], dim=1)
        return self.attention(tokens, tokens, tokens)[0].flatten(1)


class Recording(nn.Module):
    def __init__(self, space):
        super().__init__()
        self.space = space

    def forward(self, observation):
        self.seen = observation
        first = next(iter(observation.values())) if isinstance(observation, dict) else observation
        return torch.zeros(len(first), 1)


class Branching(Plain):
    def forward(self, observation):
        if observation.mean() > 1000:
            observation = observation / 1000
        return super().forward(observation)


class Unflattened(Plain):
    def forward(self, observation):
        return super().forward(observation)[:, :, None]


class WrongWidth(nn.Module):
    def __init__(self, space):
        super().__init__()
        self.layer = nn.Linear(7, 3)

    def forward(self, observation):
        return self.layer(observation)


class SignDescent(torch.optim.Optimizer):
    def __init__(self, params, lr, momentum=0.5):
        super().__init__(params, {"lr": lr, "momentum": momentum})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for weight in group["params"]:
                average = self.state[weight].setdefault("average", torch.zeros_like(weight))
                weight.sub_(group["lr"] * average.lerp_(weight.grad, 1 - group["momentum"]).sign())


class Constant(rlcore.Extension):
    class Config(rlcore.ExtensionConfig):
        bonus: float = rlcore.hyperparameter(1.0, "Added to each reward.")

    def reward(self, batch):
        return np.full(len(batch["reward"]), self.config.bonus)


class Jitter(rlcore.Extension):
    """Draws from its own generator, and from torch's global one."""

    def __init__(self, config, context):
        super().__init__(config, context)
        self.rng = context.generator("jitter")

    def transform(self, batch):
        noise = self.rng.normal() + torch.randn_like(batch["observation"])
        return batch | {"observation": batch["observation"] + 0.1 * noise}


class Reconstruct(rlcore.Extension):
    class Config(rlcore.ExtensionConfig):
        loss: str = rlcore.hyperparameter("loss", "The loss to add to.", shapes_state=True)
        weight: float = rlcore.hyperparameter(1.0, "Its weight.")

    def __init__(self, config, context):
        super().__init__(config, context)
        self.features = context.features(config.loss)
        self.decoder = nn.Linear(self.features.size, context.observation_size)
        context.add_loss(config.loss, self.error, self.decoder)

    def error(self, batch):
        decoded = self.decoder(self.features(batch["observation"]))
        return self.config.weight * (decoded - batch["observation"]).square().mean()


class Annealed(Reconstruct):
    def __init__(self, config, context):
        super().__init__(config, context)
        self.share = 1.0

    def error(self, batch):
        return self.share * super().error(batch)

    def after_iteration(self, sampler):
        self.share = 0.5 if sampler.steps_taken > 100 else 1.0


class Unreduced(Reconstruct):
    def error(self, batch):
        return self.decoder(self.features(batch["observation"])).square()


class Resets(rlcore.Extension):
    """Shrinks and perturbs the weights every third iteration."""

    def __init__(self, config, context):
        super().__init__(config, context)
        self.iterations = 0

    @torch.no_grad()
    def after_iteration(self, sampler):
        self.iterations += 1
        if self.iterations % 3 == 0:
            for weight in self.context.networks.parameters():
                weight.mul_(0.9).add_(0.01 * torch.randn_like(weight))
            for step in self.context.steps.values():
                step.reset_optimizer()


class Curriculum(rlcore.Extension):
    """Makes the episodes a step longer after every fourth."""

    def __init__(self, config, context):
        super().__init__(config, context)
        self.lengths = []

    def after_episode(self, metrics):
        self.lengths.append(metrics["length"])

    def after_iteration(self, sampler):
        sampler.set_env_attr("length", 3 + len(self.lengths) // 4)


class Counter(rlcore.Extension):
    def observe(self, batch):
        self.rows = getattr(self, "rows", 0) + len(batch["reward"])


class Unsaveable(rlcore.Extension):
    def __init__(self, config, context):
        super().__init__(config, context)
        self.numbers = (number for number in range(10**6))

    def reward(self, batch):
        return batch["reward"] * 0 + next(self.numbers)


class ColumnReward(rlcore.Extension):
    def reward(self, batch):
        return batch["observation"] * 0.1


class Misspelt(rlcore.Extension):
    def rewards(self, batch):
        return batch["reward"]


class Failing(rlcore.Extension):
    def observe(self, batch):
        self.seen = batch["observations"]
