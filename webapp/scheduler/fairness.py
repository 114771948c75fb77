"""Fair-share order of the queue: by priority, then round-robin between users, then oldest first."""

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import TypeVar

# It begins with a run's id, its owner and its priority.
QueueEntry = TypeVar("QueueEntry", bound=tuple[str, int, int, *tuple[object, ...]])


def fair_share_order(oldest_first: Iterable[QueueEntry], running: Counter[int]) -> Iterator[QueueEntry]:
    """Yields the queue in order. Within a priority, the user with the fewest running runs is next.

    The caller adds to `running` when it starts a job, and that counts from the next one on.
    """
    queues: dict[int, dict[int, deque[tuple[int, QueueEntry]]]] = defaultdict(lambda: defaultdict(deque))
    for age, entry in enumerate(oldest_first):
        _, owner, priority = entry[:3]
        queues[priority][owner].append((age, entry))
    for priority in sorted(queues, reverse=True):
        turns = sorted((running[owner], queue[0][0], owner) for owner, queue in queues[priority].items())
        while turns:
            *_, owner = heapq.heappop(turns)
            queue = queues[priority][owner]
            yield queue.popleft()[1]
            if queue:
                heapq.heappush(turns, (running[owner], queue[0][0], owner))


def places(oldest_first: Iterable[tuple[str, int, int]], running: Counter[int]) -> dict[str, int]:
    """Each job's place from 1, were all to start as their turn came."""
    order = {}
    for place, (run_id, owner, _) in enumerate(fair_share_order(oldest_first, running), 1):
        order[run_id] = place
        running[owner] += 1
    return order
