"""One poll of the database and one read of Redis for all the event streams of a web process."""

import asyncio
import contextlib
import logging
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Self, TypeVar

import orjson
from django.db import connection
from redis import RedisError

from webapp.core import broker
from webapp.core.database import DATABASE_DOWN
from webapp.metrics import live
from webapp.streaming import polling

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
REDIS_WAIT_MILLISECONDS = 200
# A reader that falls further behind gets its points from the database.
RECENT_ENTRIES = 200

Result = TypeVar("Result")
Position = tuple[int, ...]

# One thread, so that polls finish in the order in which they began.
_poll_thread = ThreadPoolExecutor(1, "poll")


class StreamEntry(NamedTuple):
    id: str
    position: Position
    part: live.Slice
    data: str
    """The event's JSON, made once for all readers."""

    @classmethod
    def of(cls, run_id: str, entry_id: bytes, fields: dict[bytes, Any]) -> Self:
        part = live.Slice.from_entry(fields)
        return cls(entry_id.decode(), position(entry_id.decode()), part, event_data(run_id, part._asdict()))


def position(entry_id: str) -> Position:
    return tuple(map(int, entry_id.split("-")))


def event_data(run_id: str, data: dict[str, Any]) -> str:
    return orjson.dumps({"run": run_id, **data}).decode()


class Feed:
    """The live points and stored state of one run, shared by all its readers."""

    def __init__(self, run_id: str) -> None:
        self.run_id = run_id
        self.stored: polling.StoredRun | None = None
        self.gone = False
        self.readers: set[asyncio.Event] = set()
        self.last_id: str | None = None
        """Where to go on in Redis. None until a reader has read its backlog."""
        self.recent: deque[StreamEntry] = deque(maxlen=RECENT_ENTRIES)

    def after(self, seen: Position) -> list[StreamEntry]:
        newer = []
        for entry in reversed(self.recent):
            if entry.position <= seen:
                break
            newer.append(entry)
        return newer[::-1]

    def wake_readers(self) -> None:
        for reader in self.readers:
            reader.set()


class Hub:
    def __init__(self) -> None:
        self._feeds: dict[str, Feed] = {}
        self._tasks: list[asyncio.Task[None]] = []

    @contextlib.asynccontextmanager
    async def following(self, run_ids: list[str], woken: asyncio.Event) -> AsyncIterator[list[Feed]]:
        """Subscribes to these runs. `woken` is set at each new entry, and after each poll."""
        feeds = [self._feeds.setdefault(run_id, Feed(run_id)) for run_id in run_ids]
        for feed in feeds:
            feed.readers.add(woken)
        self._tasks = self._tasks or [
            asyncio.create_task(loop()) for loop in (self._poll_loop, self._listen_loop)
        ]
        try:
            yield feeds
        finally:
            for feed in feeds:
                feed.readers.discard(woken)
                if not feed.readers:
                    del self._feeds[feed.run_id]
            while self._tasks and not self._feeds:
                self._tasks.pop().cancel()

    async def poll(self, feeds: Iterable[Feed]) -> None:
        earlier = {feed: feed.stored for feed in feeds}
        latest = await in_database(
            _poll_thread, polling.poll, {feed.run_id: stored for feed, stored in earlier.items()}
        )
        for feed in earlier:
            feed.stored, feed.gone = latest.get(feed.run_id), feed.run_id not in latest

    async def _poll_loop(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                await self.poll(self._feeds.values())
            except DATABASE_DOWN:
                pass
            except Exception:
                log.exception("A poll of the followed runs failed.")
            for feed in self._feeds.values():
                feed.wake_readers()

    async def _listen_loop(self) -> None:
        async with broker.async_client() as redis:
            while True:
                feeds = {live.stream_key(feed.run_id): feed for feed in self._feeds.values() if feed.last_id}
                try:
                    await self._listen(redis, feeds)
                except Exception as error:
                    if not isinstance(error, RedisError):
                        log.exception("Reading live points failed.")
                    await asyncio.sleep(POLL_SECONDS)

    async def _listen(self, redis: Any, feeds: dict[str, Feed]) -> None:
        if not feeds:
            await asyncio.sleep(POLL_SECONDS / 10)
            return
        last_ids = {key: feed.last_id for key, feed in feeds.items()}
        for key, entries in await redis.xread(last_ids, RECENT_ENTRIES // 2, REDIS_WAIT_MILLISECONDS):
            feed = feeds[key.decode()]
            feed.last_id = entries[-1][0].decode()
            feed.recent.extend(StreamEntry.of(feed.run_id, *entry) for entry in entries)
            feed.wake_readers()


async def in_database(thread: ThreadPoolExecutor, action: Callable[..., Result], *arguments: Any) -> Result:
    def run() -> Result:
        try:
            return action(*arguments)
        except DATABASE_DOWN:
            connection.close()
            raise

    return await asyncio.get_running_loop().run_in_executor(thread, run)
