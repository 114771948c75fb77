"""One look at the database and one read of Redis for all the event streams of a web process."""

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

LOOK_SECONDS = 0.5
REDIS_WAIT_MILLISECONDS = 200
# A reader that falls further behind gets its points from the database.
RECENT_ENTRIES = 200

Result = TypeVar("Result")
Position = tuple[int, ...]

# One thread, so that looks finish in the order in which they began.
_looking = ThreadPoolExecutor(1, "look")


class Entry(NamedTuple):
    id: str
    position: Position
    part: live.Slice
    data: str
    """Its event's JSON, made once for all readers."""

    @classmethod
    def of(cls, run_id: str, entry_id: bytes, fields: dict[bytes, Any]) -> Self:
        part = live.Slice.from_entry(fields)
        return cls(entry_id.decode(), position(entry_id.decode()), part, event_data(run_id, part._asdict()))


def position(entry_id: str) -> Position:
    return tuple(map(int, entry_id.split("-")))


def event_data(run_id: str, data: dict[str, Any]) -> str:
    return orjson.dumps({"run": run_id, **data}).decode()


class Feed:
    """The news of one run."""

    def __init__(self, run_id: str) -> None:
        self.run_id = run_id
        self.stored: polling.Stored | None = None
        self.gone = False
        self.readers: set[asyncio.Event] = set()
        self.last_id: str | None = None
        """Where to go on in Redis. None until a reader has read its backlog."""
        self.recent: deque[Entry] = deque(maxlen=RECENT_ENTRIES)

    def after(self, seen: Position) -> list[Entry]:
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
        """`woken` is set at each piece of news, and after each look."""
        feeds = [self._feeds.setdefault(run_id, Feed(run_id)) for run_id in run_ids]
        for feed in feeds:
            feed.readers.add(woken)
        self._tasks = self._tasks or [
            asyncio.create_task(own()) for own in (self._keep_looking, self._keep_listening)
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

    async def look(self, feeds: Iterable[Feed]) -> None:
        earlier = {feed: feed.stored for feed in feeds}
        found = await in_database(_looking, polling.look, {feed.run_id: own for feed, own in earlier.items()})
        for feed in earlier:
            feed.stored, feed.gone = found.get(feed.run_id), feed.run_id not in found

    async def _keep_looking(self) -> None:
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            try:
                await self.look(self._feeds.values())
            except DATABASE_DOWN:
                pass
            except Exception:
                log.exception("A look at the followed runs failed.")
            for feed in self._feeds.values():
                feed.wake_readers()

    async def _keep_listening(self) -> None:
        async with broker.async_client() as redis:
            while True:
                feeds = {live.stream_key(feed.run_id): feed for feed in self._feeds.values() if feed.last_id}
                try:
                    await self._listen(redis, feeds)
                except Exception as error:
                    if not isinstance(error, RedisError):
                        log.exception("Reading live points failed.")
                    await asyncio.sleep(LOOK_SECONDS)

    async def _listen(self, redis: Any, feeds: dict[str, Feed]) -> None:
        if not feeds:
            await asyncio.sleep(LOOK_SECONDS / 10)
            return
        last_ids = {key: feed.last_id for key, feed in feeds.items()}
        for key, entries in await redis.xread(last_ids, RECENT_ENTRIES // 2, REDIS_WAIT_MILLISECONDS):
            feed = feeds[key.decode()]
            feed.last_id = entries[-1][0].decode()
            feed.recent.extend(Entry.of(feed.run_id, *entry) for entry in entries)
            feed.wake_readers()


async def in_database(thread: ThreadPoolExecutor, action: Callable[..., Result], *arguments: Any) -> Result:
    def run() -> Result:
        try:
            return action(*arguments)
        except DATABASE_DOWN:
            connection.close()
            raise

    return await asyncio.get_running_loop().run_in_executor(thread, run)
