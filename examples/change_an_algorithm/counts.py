"""A count-based bonus: a reward that falls with the visits to an observation's cell of a grid."""

from collections import Counter

from torch import Tensor

import rlcore


class CountBonus(rlcore.Extension):
    """A bonus for rarely visited cells."""

    class Config(rlcore.ExtensionConfig):
        scale: float = rlcore.hyperparameter(0.1, "Bonus of a first visit.", ge=0, basic=True)
        cell: float = rlcore.hyperparameter(0.1, "Side of a cell.", gt=0, shapes_state=True)

    def __init__(self, config: Config, context: rlcore.ExtensionContext) -> None:
        super().__init__(config, context)
        self.visits: Counter[tuple[int, ...]] = Counter()

    def observe(self, batch: dict[str, Tensor]) -> None:
        self.visits.update(self._cells(batch))
        self.context.log(cells=len(self.visits))

    def reward(self, batch: dict[str, Tensor]) -> list[float]:
        return [self.config.scale / max(self.visits[cell], 1) ** 0.5 for cell in self._cells(batch)]

    def _cells(self, batch: dict[str, Tensor]) -> list[tuple[int, ...]]:
        return list(map(tuple, (batch["next_observation"] // self.config.cell).long().tolist()))
