"""A series as JSON columns, in memory that does not grow with its length."""

from collections.abc import Callable, Iterable, Iterator
from tempfile import SpooledTemporaryFile

from webapp.metrics import series
from webapp.metrics.points import COLUMNS, Points

IN_MEMORY_BYTES = 2**22
PIECE_BYTES = 2**19


def of(points: Points, count: int) -> bytes:
    return b"".join(_pieces(lambda: [points], count))


def whole(run_id: str, name: str, limit: int | None = None) -> Iterator[bytes]:
    """Streams a whole series.

    Its chunks are copied first, so the columns agree whatever is written meanwhile.
    """
    copy, sizes, count = SpooledTemporaryFile(IN_MEMORY_BYTES), [], 0  # noqa: SIM115
    for count, data in series.stored_chunks(run_id, name):
        # The series may have grown past the limit since it was counted.
        if not limit or count <= limit:
            sizes.append(copy.write(data))

    def parts() -> Iterator[Points]:
        copy.seek(0)
        return (Points.decode(copy.read(size)) for size in sizes)

    def sent() -> Iterator[bytes]:
        with copy:
            yield from _pieces(parts, count)

    return sent()


def _pieces(parts: Callable[[], Iterable[Points]], count: int) -> Iterator[bytes]:
    text = bytearray(b'{"count":%d' % count)
    for column in COLUMNS:
        text += b',"%s":[' % column.encode()
        for index, part in enumerate(parts()):
            text += b"," * (index > 0) + part.json_column(column)[1:-1]
            if len(text) > PIECE_BYTES:
                yield bytes(text)
                text.clear()
        text += b"]"
    yield bytes(text + b"}")
