"""A table of stacked frames that holds each frame once.

It goes by the frames' content, so it serves any way of stacking, and loses nothing if rows share none.
"""

import math
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box

from rlcore.core.protocols import Array, State
from rlcore.data.replay.table import Table

BLOCK_BYTES = 8 * 2**20
# Below this the index costs as much as it saves. The rows of a single image are smaller too.
MIN_FRAME_BYTES = 1024
MAX_DEPTH = 64
UNWRITTEN = 0


def stack_depth(leaf: Space[Any]) -> int:
    """How many frames it may be a stack of, along its first axis. 1 if it is no stack."""
    if not (isinstance(leaf, Box) and leaf.dtype == np.uint8 and len(leaf.shape) >= 3):
        return 1
    return leaf.shape[0] if leaf.shape[0] <= MAX_DEPTH and math.prod(leaf.shape[1:]) >= MIN_FRAME_BYTES else 1


class FrameTable:
    """As a `Table` of bytes. Frames are appended to blocks, and a block goes once no row refers to it."""

    def __init__(self, capacity: int, depth: int, frame_bytes: int) -> None:
        self._numbers = Table(capacity, (depth,), np.int64)
        """For each row, its frames. They count from 1."""
        self._depth, self._frame_bytes = depth, frame_bytes
        self._per_block = max(min(BLOCK_BYTES // frame_bytes, capacity // 16), 1)
        self._blocks: dict[int, Array] = {}
        self._count = self._rows_used = 0
        self._recent: dict[bytes, int] = {}
        """The numbers of the last frames, oldest first."""
        self._remembered = 0

    def write(self, rows: slice | Array, values: Array) -> None:
        # Two stacks of each environment, and as many again for the episodes that begin in between.
        self._remembered = max(self._remembered, min(4 * self._depth * len(values), 2**14))
        blocks, frames = len(self._blocks), values.reshape(-1, self._frame_bytes)
        numbers = np.array([self._number(frame) for frame in frames], np.int64)
        self._numbers.write(rows, numbers.reshape(-1, self._depth))
        stop = rows.indices(self._numbers.capacity)[1] if isinstance(rows, slice) else rows.max(initial=0) + 1
        self._rows_used = max(self._rows_used, int(stop))
        if len(self._blocks) > blocks:
            self._drop_unused_blocks()

    def _number(self, frame: Array) -> int:
        if number := self._recent.get(content := frame.tobytes()):
            return number
        block, place = divmod(self._count, self._per_block)
        if block not in self._blocks:
            self._blocks[block] = np.zeros((self._per_block, self._frame_bytes), np.uint8)
        self._blocks[block][place] = frame
        self._count += 1
        self._recent[content] = self._count
        if len(self._recent) > self._remembered:
            del self._recent[next(iter(self._recent))]
        return self._count

    def _drop_unused_blocks(self) -> None:
        numbers, oldest = self._numbers.saved(self._rows_used), min(self._blocks)
        used = np.zeros(max(self._blocks) + 1 - oldest, bool)
        used[(numbers[numbers != UNWRITTEN] - 1) // self._per_block - oldest] = True
        used[(next(iter(self._recent.values())) - 1) // self._per_block - oldest :] = True
        self._blocks = {block: frames for block, frames in self._blocks.items() if used[block - oldest]}

    def read(self, rows: Array) -> Array:
        numbers = self._numbers.read(rows).ravel()
        frames = np.zeros((len(numbers), self._frame_bytes), np.uint8)
        for frame, number in zip(frames, numbers.tolist(), strict=True):
            if number != UNWRITTEN:
                block, place = divmod(number - 1, self._per_block)
                frame[...] = self._blocks[block][place]
        return frames.reshape(len(rows), self._depth * self._frame_bytes)

    def saved(self, count: int) -> State:
        return {"numbers": self._numbers.saved(count), "blocks": self._blocks.copy(), "count": self._count}

    def load(self, saved: State | Array) -> None:
        if isinstance(saved, np.ndarray):
            self._load_whole_stacks(saved)
            return
        self._numbers.load(saved["numbers"])
        self._count, self._rows_used, self._recent = saved["count"], len(saved["numbers"]), {}
        # The newest is still written to.
        newest = self._count // self._per_block
        self._blocks = {
            block: frames.copy() if block == newest else frames for block, frames in saved["blocks"].items()
        }

    def _load_whole_stacks(self, saved: Array) -> None:
        """As snapshots of format 1 hold them."""
        for start in range(0, len(saved), 64):
            piece = saved[start : start + 64]
            self.write(slice(start, start + len(piece)), piece)
