"""Early stopping: ends a run before its budget, on what its evaluations show."""

from rlcore.core.protocols import State
from rlcore.spec.experiment import Stopping


class EarlyStopping:
    def __init__(self, rule: Stopping) -> None:
        self._rule = rule
        self._best: float | None = None
        self._since_best = 0
        self.reason = ""
        """Why the run has stopped, if it has."""

    def update(self, mean_return: float, score: float | None) -> None:
        """`score` is None while no episode has given the key of `info` that it goes by."""
        rule = self._rule
        if score is not None and (self._best is None or score > self._best + rule.min_delta):
            self._best, self._since_best = score, 0
        elif self._best is not None:
            self._since_best += 1
        if rule.target_return is not None and mean_return >= rule.target_return:
            self.reason = (
                f"Its evaluation reached {mean_return:g}, and the target was {rule.target_return:g}."
            )
        elif score is not None and rule.target_score is not None and score >= rule.target_score:
            self.reason = f"Its score reached {score:g}, and the target was {rule.target_score:g}."
        elif rule.patience and self._since_best >= rule.patience:
            count = "Its last evaluation" if rule.patience == 1 else f"Its last {rule.patience} evaluations"
            self.reason = f"{count} did not improve on {self._best:g}."

    def resume(self) -> None:
        if self.reason:
            self.reason, self._since_best = "", 0

    def state_dict(self) -> State:
        return {"best": self._best, "since_best": self._since_best, "verdict": self.reason}

    def load_state_dict(self, state: State) -> None:
        self._best, self._since_best, self.reason = state["best"], state["since_best"], state["verdict"]
