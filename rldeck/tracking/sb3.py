"""A Stable-Baselines3 logger that reports to a tracked run."""

from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

from rldeck.tracking.tracker import Tracker
from webapp.metrics.names import SYNONYMS

if TYPE_CHECKING:
    from stable_baselines3.common.logger import Logger


def sb3_logger(run: Tracker, folder: str | None = None, formats: Sequence[str] = ()) -> "Logger":
    """For `model.set_logger`. It also writes the library's own `formats`, such as "csv", to `folder`."""
    from stable_baselines3.common.logger import KVWriter, Logger, configure

    class Writer(KVWriter):
        def write(self, key_values: dict[str, Any], key_excluded: dict[str, Any], step: int = 0) -> None:
            # What is kept from TensorBoard only repeats the step or the clock.
            numbers = {
                name: value
                for name, value in key_values.items()
                if (isinstance(value, Real) or getattr(value, "shape", None) == ())
                and "tensorboard" not in (key_excluded.get(name) or ())
            }
            run.log({SYNONYMS[name]: numbers[name] for name in numbers.keys() & SYNONYMS} | numbers, step)

        def close(self) -> None:
            """The run is its owner's to finish."""

    logger = configure(folder, list(formats)) if formats else Logger(folder, [])
    logger.output_formats.append(Writer())
    return logger
