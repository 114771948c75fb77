"""TensorBoard's event files: records of a length, a protocol buffer, and a checksum of each."""

import struct
from array import array
from collections import defaultdict
from collections.abc import Iterator
from typing import IO, Any

import google_crc32c
import numpy as np
from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.types_pb2 import DT_DOUBLE, DT_FLOAT

from webapp.exchange.parsed_logs import ParsedLogs, UnreadableLog
from webapp.metrics.points import Points

_HEAD, _TAIL = struct.Struct("<QI"), struct.Struct("<I")
MAX_RECORD_BYTES = 256 * 2**20


def _checksum(content: bytes) -> int:
    plain: int = google_crc32c.value(content)
    return ((plain >> 15 | plain << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _record(event: Any) -> bytes:
    content: bytes = event.SerializeToString()
    head = _HEAD.pack(len(content), _checksum(struct.pack("<Q", len(content))))
    return head + content + _TAIL.pack(_checksum(content))


def opening(time: float) -> bytes:
    return _record(Event(wall_time=time, file_version="brain.Event:2"))


def records(name: str, points: Points) -> bytes:
    event = Event()
    scalar, pieces = event.summary.value.add(tag=name), []
    with np.errstate(over="ignore"):
        values = points.values.astype(np.float32).tolist()
    for event.step, scalar.simple_value, event.wall_time in zip(
        points.steps.tolist(), values, points.times(), strict=True
    ):
        pieces.append(_record(event))
    return b"".join(pieces)


def read(files: list[tuple[str, IO[bytes]]]) -> ParsedLogs:
    """The scalars of one run's files, which are in the order in which they were written."""
    logs = ParsedLogs()
    columns: dict[str, tuple[array[float], ...]] = defaultdict(lambda: (array("d"), array("d"), array("d")))
    for file_name, file in files:
        for event in _events(file_name, file, logs):
            logs.began = logs.began or event.wall_time
            if event.session_log.status == SessionLog.START:
                # A restart from a checkpoint: what was logged from its step on is void.
                for name, triple in columns.items():
                    kept = np.array(triple[0]) < event.step
                    columns[name] = tuple(array("d", np.array(column)[kept].tobytes()) for column in triple)
            for value in event.summary.value:
                if (number := _scalar(value)) is not None:
                    steps, values, times = columns[value.tag]
                    steps.append(event.step)
                    values.append(number)
                    times.append(event.wall_time)
    for name, triple in columns.items():
        logs.add(files[0][0], name, *map(np.array, triple))
    return logs


def _scalar(value: Any) -> float | None:
    if value.HasField("simple_value"):
        return float(value.simple_value)
    tensor = value.tensor
    if tensor.dtype not in (DT_FLOAT, DT_DOUBLE) or tensor.tensor_shape.dim:
        return None
    layout = struct.Struct("<f" if tensor.dtype == DT_FLOAT else "<d")
    packed = layout.unpack(tensor.tensor_content) if len(tensor.tensor_content) == layout.size else ()
    return next(iter([*packed, *tensor.float_val, *tensor.double_val]), None)


def _events(file_name: str, file: IO[bytes], logs: ParsedLogs) -> Iterator[Any]:
    offset = 0
    while head := file.read(_HEAD.size):
        damaged = (
            f"{file_name} is damaged at byte {offset:,}"
            if offset
            else f"{file_name} is no TensorBoard event file"
        )
        size, check = _HEAD.unpack(head) if len(head) == _HEAD.size else (0, None)
        if (check is None and not offset) or check not in (None, _checksum(head[:8])):
            raise UnreadableLog(f"{damaged}.")
        if size > MAX_RECORD_BYTES:
            raise UnreadableLog(f"{file_name} has a record of over {MAX_RECORD_BYTES // 2**20} MiB.")
        content, tail = file.read(size), file.read(_TAIL.size)
        if len(tail) < _TAIL.size:
            logs.notes.append(
                f"{file_name} ends within a record, as when it is still being written. The rest was read."
            )
            return
        try:
            if _TAIL.unpack(tail)[0] != _checksum(content):
                raise DecodeError
            yield Event.FromString(content)
        except DecodeError:
            raise UnreadableLog(f"{damaged}.") from None
        offset += _HEAD.size + size + _TAIL.size
