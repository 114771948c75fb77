"""The metric names that have a meaning here."""

from rlcore.logs.returns import EPISODE_RETURN as EPISODE_RETURN
from rlcore.logs.returns import EVAL_RETURN as EVAL_RETURN
from rlcore.logs.returns import EVAL_SUCCESS as EVAL_SUCCESS
from rlcore.logs.returns import THEIR_NAMES

BY_TASK = "eval/tasks/"
SECONDS = "time/seconds"

RETURNS = (EPISODE_RETURN, *THEIR_NAMES[EPISODE_RETURN], EVAL_RETURN)

# By what each must be multiplied to give the entropy.
ENTROPIES = {"train/entropy": 1, "train/entropy_loss": -1}
VALUES = ("train/q_value",)
VALUE_LOSSES = ("train/value_loss", "train/critic_loss", "train/loss")

SKETCHED = frozenset([*RETURNS, *ENTROPIES, *VALUES, *VALUE_LOSSES])
