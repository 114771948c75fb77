"""Server-sent events for one run, or for several on one connection."""

import asyncio
import json
import re
import threading
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from django.db import connection
from redis import RedisError

from webapp import broker
from webapp.metrics import live
from webapp.metrics.follower import Event, Follower
from webapp.outage import DATABASE_DOWN
from webapp.runs.models import Run

LOOK_SECONDS = 0.5
KEEP_ALIVE_SECONDS = 15
_EVENT_ID = re.compile(r"(\d{1,9})\.(\d{1,18}-\d{1,18})", re.ASCII)

closing = threading.Event()
# Shared, so that open streams hold two database connections between them and not one each.
_database = ThreadPoolExecutor(2, "stream")


async def events(run_ids: list[str], last_event_id: str | None = None) -> AsyncIterator[str]:
    """A stream of several runs cannot be resumed: its reader fetches the history again."""
    async with broker.async_client() as redis:
        reader = _Reader(redis, run_ids)
        yield "retry: 1000\n\n"
        if last_event_id and not await reader.resume(last_event_id):
            # The empty id makes a browser forget the one that it sent.
            yield "id:\nevent: reset\ndata: {}\n\n"
        spoke = time.monotonic()
        while not closing.is_set():
            try:
                async for text in reader.round():
                    spoke = time.monotonic()
                    yield text
            except DATABASE_DOWN:
                await asyncio.sleep(LOOK_SECONDS)
            except Run.DoesNotExist:
                return
            if time.monotonic() - spoke > KEEP_ALIVE_SECONDS:
                spoke = time.monotonic()
                yield ": still here\n\n"


class _Reader:
    def __init__(self, redis: Any, run_ids: list[str]) -> None:
        self._redis = redis
        self._followers = {live.stream_key(run_id): Follower(run_id) for run_id in run_ids}
        self._positions = dict.fromkeys(self._followers, "0")
        self._resumable = len(run_ids) == 1

    async def resume(self, event_id: str) -> bool:
        if not (self._resumable and (match := _EVENT_ID.fullmatch(event_id))):
            return False
        ((key, follower),) = self._followers.items()
        try:
            entries = await self._redis.xrange(key, match[2], match[2])
        except RedisError:
            return False
        if not entries or live.Slice.from_entry(entries[0][1]).attempt != int(match[1]):
            return False
        self._followers[key], self._positions[key] = Follower(follower.run_id, int(match[1])), match[2]
        return True

    async def round(self) -> AsyncIterator[str]:
        """Squares the reader with the database, then passes on live points until the next look is due."""
        for follower in self._followers.values():
            for event in await _in_database(follower.look):
                yield _text(event, follower)
        # Before the database's copy of the same points, because only these have ids to resume from.
        backlog, _ = await self._live(block=None)
        for text in backlog:
            yield text
        for follower in self._followers.values():
            for event in await _in_database(follower.catch_up):
                yield _text(event, follower)

        until, carry_on = time.monotonic() + LOOK_SECONDS, True
        while carry_on and (left := until - time.monotonic()) > 0:
            texts, carry_on = await self._live(block=max(int(left * 1000), 1))
            if texts:
                yield "".join(texts)
        if not carry_on:
            await asyncio.sleep(LOOK_SECONDS / 5)

    async def _live(self, block: int | None) -> tuple[list[str], bool]:
        """Events from Redis, and False if it is down or has an attempt that the last look did not show."""
        try:
            streams = await self._redis.xread(self._positions, block=block)
        except RedisError:
            return [], False
        texts, known = [], True
        for raw_key, entries in streams:
            key = raw_key.decode()
            follower = self._followers[key]
            for entry_id, fields in entries:
                part = live.Slice.from_entry(fields)
                if part.attempt > follower.attempt:
                    known = False
                    break
                self._positions[key] = entry_id.decode()
                event_id = f"{part.attempt}.{self._positions[key]}" if self._resumable else None
                texts += [_text(event, follower, event_id) for event in follower.accept(part)]
        return texts, known


async def _in_database(action: Callable[[], list[Event]]) -> list[Event]:
    def run() -> list[Event]:
        try:
            return action()
        except DATABASE_DOWN:
            connection.close()
            raise

    return await asyncio.get_running_loop().run_in_executor(_database, run)


def _text(event: Event, follower: Follower, event_id: str | None = None) -> str:
    data = json.dumps({"run": follower.run_id, **event.data}, allow_nan=False, separators=(",", ":"))
    return (f"id: {event_id}\n" if event_id else "") + f"event: {event.kind}\ndata: {data}\n\n"
