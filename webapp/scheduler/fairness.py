"""The order of the queue: by priority, then in turns between users, then oldest first."""

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import TypeVar

# It begins with a run's id, its owner and its priority.
Entry = TypeVar("Entry", bound=tuple[str, int, int, *tuple[object, ...]])


def in_turn(oldest_first: Iterable[Entry], running: Counter[int]) -> Iterator[Entry]:
    """Within a priority, the user with the fewest runs going is next.

    The caller adds to `running` when it starts a job, and that counts from the next one on.
    """
    lines: dict[int, dict[int, deque[tuple[int, Entry]]]] = defaultdict(lambda: defaultdict(deque))
    for age, entry in enumerate(oldest_first):
        _, owner, priority = entry[:3]
        lines[priority][owner].append((age, entry))
    for priority in sorted(lines, reverse=True):
        turns = sorted((running[owner], line[0][0], owner) for owner, line in lines[priority].items())
        while turns:
            *_, owner = heapq.heappop(turns)
            line = lines[priority][owner]
            yield line.popleft()[1]
            if line:
                heapq.heappush(turns, (running[owner], line[0][0], owner))


def places(oldest_first: Iterable[tuple[str, int, int]], running: Counter[int]) -> dict[str, int]:
    """Each job's place from 1, were all to start as their turn came."""
    order = {}
    for place, (run_id, owner, _) in enumerate(in_turn(oldest_first, running), 1):
        order[run_id] = place
        running[owner] += 1
    return order
