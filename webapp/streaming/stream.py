"""Server-sent events for one run, or for several on one connection."""

import asyncio
import contextlib
import re
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from redis import RedisError

from webapp.core import broker
from webapp.core.database import DATABASE_DOWN
from webapp.metrics import live, series
from webapp.streaming.follower import Follower, StreamEvent
from webapp.streaming.hub import Feed, Hub, Position, StreamEntry, event_data, in_database, position
from webapp.streaming.polling import StoredRun

KEEP_ALIVE_SECONDS = 15
RECHECK_SECONDS = 15
BACKLOG_PIECE = 250
_EVENT_ID = re.compile(r"(\d{1,9})\.(\d{1,18}-\d{1,18})", re.ASCII)

closing = threading.Event()
_hub = Hub()
# Shared, so that open streams hold one database connection between them for this and not one each.
_reading = ThreadPoolExecutor(1, "stream")


async def events(
    run_ids: list[str], allowed: Callable[[], bool], last_event_id: str | None = None
) -> AsyncIterator[str]:
    """Yields the events of these runs.

    A stream of several cannot be resumed: its reader refetches the history.
    """
    woken = asyncio.Event()
    async with _hub.following(run_ids, woken) as feeds:
        readers = [_Reader(feed, with_ids=len(feeds) == 1) for feed in feeds]
        yield "retry: 1000\n\n"
        if last_event_id and not (len(readers) == 1 and await readers[0].resume(last_event_id)):
            # The empty id makes a browser forget the one that it sent.
            yield "id:\nevent: reset\ndata: {}\n\n"
        last_sent = checked = time.monotonic()
        polled = False
        while not closing.is_set():
            woken.clear()
            with contextlib.suppress(*DATABASE_DOWN):
                if time.monotonic() - checked > RECHECK_SECONDS:
                    # Noted first, so that a database that is down does not keep live points from the reader.
                    checked = time.monotonic()
                    if not await in_database(_reading, allowed):
                        return
                if not polled:
                    # The last poll may be from before something that this reader has just done.
                    await _hub.poll(feeds)
                    polled = True
                if any(feed.gone for feed in feeds):
                    return
                for reader in readers:
                    async for text in reader.new_events():
                        if text:
                            last_sent = time.monotonic()
                            yield text
            if time.monotonic() - last_sent > KEEP_ALIVE_SECONDS:
                last_sent = time.monotonic()
                yield ": still here\n\n"
            await woken.wait()


class _Reader:
    """One stream's place in one feed."""

    def __init__(self, feed: Feed, with_ids: bool) -> None:
        self._feed, self._with_ids = feed, with_ids
        self._follower = Follower(feed.run_id)
        self._last_id = "0-0"
        self._position: Position = ()
        self._synced_with: StoredRun | None = None
        self._has_backlog = False

    async def resume(self, event_id: str) -> bool:
        if not (match := _EVENT_ID.fullmatch(event_id)):
            return False
        async with broker.async_client() as redis:
            entries = await self._from_redis(redis, match[2], match[2])
        if not entries or entries[0].part.attempt != int(match[1]):
            return False
        self._follower = Follower(self._feed.run_id, int(match[1]))
        self._last_id, self._position = match[2], position(match[2])
        return True

    async def new_events(self) -> AsyncIterator[str]:
        if not (stored := self._feed.stored):
            return
        polled = stored is not self._synced_with
        if polled:
            yield self._texts(self._follower.poll(stored))
        # Before the database's copy of the same points, because only these have ids to resume from.
        if not self._has_backlog:
            async for text in self._backlog():
                yield text
        yield self._live(self._feed.after(self._position))
        if polled:
            while missing := self._follower.missing():
                name, start, stop = missing
                points = await in_database(_reading, series.read, self._feed.run_id, name, start, stop)
                if not len(points):
                    # A new attempt has cut them away, as the next poll will show.
                    return
                yield self._texts([StreamEvent("points", self._follower.fill(name, start, points)._asdict())])
            self._synced_with = stored
            yield self._texts(self._follower.new_state())

    async def _backlog(self) -> AsyncIterator[str]:
        async with broker.async_client() as redis:
            while entries := await self._from_redis(redis, f"({self._last_id}", "+"):
                yield self._live(entries)
                if len(entries) < BACKLOG_PIECE or self._last_id != entries[-1].id:
                    break
        self._has_backlog = True
        self._feed.last_id = self._feed.last_id or self._last_id

    async def _from_redis(self, redis: Any, first: str, last: str) -> list[StreamEntry]:
        try:
            entries = await redis.xrange(live.stream_key(self._feed.run_id), first, last, BACKLOG_PIECE)
        except RedisError:
            return []
        return [StreamEntry.of(self._feed.run_id, *entry) for entry in entries]

    def _live(self, entries: list[StreamEntry]) -> str:
        texts = []
        for entry in entries:
            if entry.part.attempt > self._follower.attempt:
                # It waits for the poll that shows its attempt's cut.
                break
            self._last_id, self._position = entry.id, entry.position
            if part := self._follower.accept(entry.part):
                data = entry.data if part is entry.part else event_data(self._feed.run_id, part._asdict())
                named = f"id: {part.attempt}.{entry.id}\n" if self._with_ids else ""
                texts.append(f"{named}event: points\ndata: {data}\n\n")
        return "".join(texts)

    def _texts(self, events: Iterable[StreamEvent]) -> str:
        return "".join(
            f"event: {kind}\ndata: {event_data(self._feed.run_id, data)}\n\n" for kind, data in events
        )
