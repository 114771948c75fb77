"""A Stable-Baselines3 logger that reports to a tracked run."""

from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

from rldeck.tracking.tracker import Tracker

if TYPE_CHECKING:
    from stable_baselines3.common.logger import Logger

OUR_NAMES = {"eval/mean_reward": "eval/return", "eval/success_rate": "eval/success"}


def sb3_logger(run: Tracker, folder: str | None = None, formats: Sequence[str] = ()) -> "Logger":
    """A logger for `model.set_logger`. It also writes the library's `formats`, such as "csv", to `folder`."""
    from stable_baselines3.common.logger import KVWriter, Logger, configure

    class TrackerWriter(KVWriter):
        def write(self, key_values: dict[str, Any], key_excluded: dict[str, Any], step: int = 0) -> None:
            # What the library excludes from TensorBoard only repeats the step or the clock.
            scalars = {
                name: value
                for name, value in key_values.items()
                if (isinstance(value, Real) or getattr(value, "shape", None) == ())
                and "tensorboard" not in (key_excluded.get(name) or ())
            }
            run.log({OUR_NAMES[name]: scalars[name] for name in scalars.keys() & OUR_NAMES} | scalars, step)

        def close(self) -> None:
            """Leaves the run open, for the caller to finish."""

    logger = configure(folder, list(formats)) if formats else Logger(folder, [])
    logger.output_formats.append(TrackerWriter())
    return logger
