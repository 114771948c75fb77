"""TensorBoard's event files: records of a length, a protocol buffer, and a checksum of each."""

import struct
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import IO, Any

import google_crc32c
import numpy as np
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.types_pb2 import DT_DOUBLE, DT_FLOAT, DT_STRING
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

from rlcore.core.fields import MAX_COUNT, MAX_SERIES
from rlcore.logs import config_files
from rlcore.logs.files import LogFile
from rlcore.logs.parsed import Curve, Log, UnreadableLog
from rlcore.logs.returns import RAY_PREFIX

_HEAD, _TAIL = struct.Struct("<QI"), struct.Struct("<I")
MAX_RECORD_BYTES = 256 * 2**20
_CONFIG_TEXTS = ("hyperparameters", "args", "config", "hparams")
_RLLIB_STEPS = f"{RAY_PREFIX}num_env_steps_sampled_lifetime"
_TIANSHOU_ENV_STEPS = ("training/env_step", "train/env_step", "test/env_step", "test/reward_std")
_TIANSHOU_OTHER_STEPS = ("update/", "info/", "save/")


def _checksum(content: bytes) -> int:
    plain: int = google_crc32c.value(content)
    return ((plain >> 15 | plain << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _record(event: Any) -> bytes:
    content: bytes = event.SerializeToString()
    head = _HEAD.pack(len(content), _checksum(struct.pack("<Q", len(content))))
    return head + content + _TAIL.pack(_checksum(content))


def opening(time: float) -> bytes:
    return _record(Event(wall_time=time, file_version="brain.Event:2"))


def records(name: str, points: Iterable[tuple[int, float, float]]) -> bytes:
    """From each point's step, value and time. A value must fit 32 bits."""
    event = Event()
    scalar, pieces = event.summary.value.add(tag=name), []
    for event.step, scalar.simple_value, event.wall_time in points:
        pieces.append(_record(event))
    return b"".join(pieces)


class EventReader:
    """Reads one file, and later what has been added to it."""

    def __init__(self) -> None:
        self.purge_step: int | None = None
        """Set where the writer declared that it resumes from this step."""
        self._offset = self._count = 0
        self._began: float | None = None
        self._config: dict[str, Any] = {}
        self._columns: dict[str, array[float]] = defaultdict(lambda: array("d"))

    def read(self, file: LogFile) -> Log:
        """All the scalars so far, wherever their steps go."""
        log = Log([file.name])
        with file.open() as content:
            for event in self._events(content, log):
                self._take(event, log)
        log.began, log.config = self._began, dict(self._config)
        for name, numbers in self._columns.items():
            steps, values, times, positions = np.array(numbers).reshape(-1, 4).T
            log.add(name, Curve(steps, values, times, positions.astype(np.int64)))
        log.curves = _by_environment_steps(log.curves)
        return log

    def _take(self, event: Any, log: Log) -> None:
        self._began = self._began or event.wall_time
        if event.session_log.status == SessionLog.START and not self._count:
            self.purge_step = event.step
        for value in event.summary.value:
            if (number := _scalar(value)) is None:
                self._config |= _config_in(value)
                continue
            self._columns[value.tag].extend((event.step, number, event.wall_time, self._count))
            self._count += 1
            if len(self._columns) > MAX_SERIES:
                raise UnreadableLog(f"{log.files[0]}: a run may have {MAX_SERIES:,} metrics at most.")

    def _events(self, file: IO[bytes], log: Log) -> Iterator[Any]:
        file.seek(self._offset)
        while head := file.read(_HEAD.size):
            size, check = _HEAD.unpack(head) if len(head) == _HEAD.size else (0, None)
            if (check is None and not self._offset) or check not in (None, _checksum(head[:8])):
                raise self._damage(log)
            if size > MAX_RECORD_BYTES:
                raise UnreadableLog(f"{log.files[0]} has a record of over {MAX_RECORD_BYTES // 2**20} MiB.")
            content, tail = file.read(size), file.read(_TAIL.size)
            if len(tail) < _TAIL.size:
                log.notes.append(
                    f"{log.files[0]} ends within a record, as when it is still being written. "
                    "The rest was read."
                )
                return
            try:
                if _TAIL.unpack(tail)[0] != _checksum(content):
                    raise DecodeError
                yield Event.FromString(content)
            except DecodeError:
                raise self._damage(log) from None
            self._offset += _HEAD.size + size + _TAIL.size

    def _damage(self, log: Log) -> UnreadableLog:
        cause = f"is damaged at byte {self._offset:,}" if self._offset else "is no TensorBoard event file"
        return UnreadableLog(f"{log.files[0]} {cause}.")


def _scalar(value: Any) -> float | None:
    if value.HasField("simple_value"):
        return float(value.simple_value)
    tensor = value.tensor
    if tensor.dtype not in (DT_FLOAT, DT_DOUBLE) or tensor.tensor_shape.dim:
        return None
    layout = struct.Struct("<f" if tensor.dtype == DT_FLOAT else "<d")
    packed = layout.unpack(tensor.tensor_content) if len(tensor.tensor_content) == layout.size else ()
    return next(iter([*packed, *tensor.float_val, *tensor.double_val]), None)


def _config_in(value: Any) -> dict[str, Any]:
    if value.metadata.plugin_data.plugin_name == "hparams":
        try:
            session = HParamsPluginData.FromString(value.metadata.plugin_data.content).session_start_info
            hyperparameters = MessageToDict(session).get("hparams", {})
        except (DecodeError, ValueError):
            return {}
        # It stores every number as a float.
        whole = {
            key: int(item) for key, item in hyperparameters.items() if type(item) is float and item % 1 == 0
        }
        return dict(config_files.plain(hyperparameters | whole))
    if value.tensor.dtype == DT_STRING and str(value.tag).partition("/")[0].lower() in _CONFIG_TEXTS:
        return config_files.from_text(b"".join(value.tensor.string_val[:1]).decode(errors="replace"))
    return {}


def _by_environment_steps(curves: dict[str, Curve]) -> dict[str, Curve]:
    """RLlib writes iterations as steps, and Tianshou updates or epochs for some of its metrics."""
    sampled = None if f"{RAY_PREFIX}timesteps_total" in curves else curves.get(_RLLIB_STEPS)
    if (
        sampled
        and (np.diff(sampled.steps) > 0).all()
        and 0 <= sampled.values.min() <= sampled.values.max() <= MAX_COUNT
    ):
        whole = {name: curve.at(curve.steps <= sampled.steps[-1]) for name, curve in curves.items()}
        return {
            name: curve._replace(steps=np.interp(curve.steps, sampled.steps, sampled.values).round())
            for name, curve in whole.items()
            if curve.size
        }
    if clocks := [curves[name] for name in _TIANSHOU_ENV_STEPS if name in curves]:
        positions = np.concatenate([clock.positions for clock in clocks])
        steps, positions = (
            np.concatenate([clock.steps for clock in clocks])[positions.argsort()],
            np.sort(positions),
        )
        return curves | {
            name: curve._replace(steps=steps[(np.searchsorted(positions, curve.positions) - 1).clip(0)])
            for name, curve in curves.items()
            if name.startswith(_TIANSHOU_OTHER_STEPS)
        }
    return curves
