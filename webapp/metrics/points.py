"""Points as three columns, and their stored form."""

import math
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import orjson
import zstandard
from numpy.typing import ArrayLike, NDArray

COLUMNS = ("steps", "values", "times")
_ENCODING = b"\x02"
_DECOMPRESS: dict[int, Callable[[Any], bytes]] = {1: zlib.decompress, 2: zstandard.decompress}


@dataclass(frozen=True)
class Points:
    steps: NDArray[np.int64]
    values: NDArray[np.float64]
    milliseconds: NDArray[np.int64]
    """Since 1970."""

    @classmethod
    def of(cls, steps: ArrayLike, values: ArrayLike, times: ArrayLike) -> Self:
        milliseconds = np.rint(np.asarray(times, np.float64) * 1000).astype("<i8")
        return cls(np.asarray(steps, "<i8"), np.asarray(values, "<f8"), milliseconds)

    @classmethod
    def join(cls, parts: Iterable["Points"]) -> Self:
        some = list(parts) or [Points.of([], [], [])]
        columns = [(part.steps, part.values, part.milliseconds) for part in some]
        return cls(*(np.concatenate(column) for column in zip(*columns, strict=True)))

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, index: slice | NDArray[Any]) -> "Points":
        return Points(self.steps[index], self.values[index], self.milliseconds[index])

    @property
    def non_finite(self) -> int:
        return len(self) - int(np.isfinite(self.values).sum())

    def json_values(self) -> list[float | str]:
        return json_numbers(self.values)

    def times(self) -> list[float]:
        return list((self.milliseconds / 1000).tolist())

    def json_column(self, column: str) -> bytes:
        """One of `COLUMNS` as a JSON array."""
        if column == "values" and self.non_finite:
            return orjson.dumps(self.json_values())
        numbers = self.milliseconds / 1000 if column == "times" else getattr(self, column)
        return orjson.dumps(np.ascontiguousarray(numbers), option=orjson.OPT_SERIALIZE_NUMPY)

    def encode(self) -> bytes:
        """Compresses the deltas of steps and times, and the values' bits, after a byte shuffle."""
        steps, milliseconds = (np.diff(column, prepend=0) for column in (self.steps, self.milliseconds))
        words = np.stack([steps, self.values.view("<i8"), milliseconds])
        planes = words.view(np.uint8).reshape(3, len(self), 8).transpose(0, 2, 1)
        return _ENCODING + zstandard.ZstdCompressor(level=1, write_checksum=True).compress(planes.tobytes())

    @classmethod
    def decode(cls, stored: bytes | memoryview) -> Self:
        planes = np.frombuffer(_DECOMPRESS[stored[0]](stored[1:]), np.uint8).reshape(3, 8, -1)
        steps, values, milliseconds = np.stack(list(planes.swapaxes(0, 1)), axis=-1).view("<i8")[..., 0]
        return cls(steps.cumsum(), values.view("<f8"), milliseconds.cumsum())


def json_numbers(values: ArrayLike) -> list[float | str]:
    """Numbers for strict JSON, which has no literal for those that are not finite: they become strings."""
    numbers = np.asarray(values, np.float64)
    listed: list[Any] = numbers.tolist()
    return listed if np.isfinite(numbers).all() else [_spelled(value) for value in listed]


def _spelled(value: float) -> float | str:
    if math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
