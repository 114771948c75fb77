"""Connections to Redis. It carries only tasks and live points, so every use of it may fail harmlessly."""

import contextlib
import ssl
from functools import cache
from typing import Any

import redis
import redis.asyncio
from celery import Celery
from django.conf import settings
from django.db import transaction
from redis.backoff import NoBackoff
from redis.retry import Retry

TIMEOUT_SECONDS = 2
RUN_ATTEMPT = "rldeck.run_attempt"
PLAY = "rldeck.play"
PROBE = "rldeck.probe"
_WAKE = "rldeck:wake"
_SCHEDULER = "rldeck:scheduler"
_TIMEOUTS: dict[str, Any] = {"socket_timeout": TIMEOUT_SECONDS, "socket_connect_timeout": TIMEOUT_SECONDS}


@cache
def client() -> redis.Redis:
    return redis.Redis.from_url(settings.REDIS_URL, retry=Retry(NoBackoff(), 0), **_TIMEOUTS)


def async_client() -> redis.asyncio.Redis:
    connection: redis.asyncio.Redis = redis.asyncio.Redis.from_url(settings.REDIS_URL, **_TIMEOUTS)
    return connection


def celery_app() -> Celery:
    url: str = settings.REDIS_URL
    if url.startswith("unix:"):
        url = url.replace("unix:", "redis+socket:", 1).replace("?db=", "?virtual_host=")
    app = Celery("rldeck", broker=url, fixups=[], set_as_current=False)
    app.conf.update(
        # Without these a worker stays alive and deaf after a long outage, or blocks on a frozen Redis.
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_transport_options={"socket_timeout": 5, "socket_connect_timeout": TIMEOUT_SECONDS},
        # Celery would otherwise accept any certificate. The URL's own ssl_ options replace this.
        broker_use_ssl=url.startswith("rediss:") and {"ssl_cert_reqs": ssl.CERT_REQUIRED},
        task_ignore_result=True,
        task_publish_retry=False,
        worker_disable_prefetch=True,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
    )
    return app


def worker_queue(worker_id: str) -> str:
    return f"rldeck.worker.{worker_id}"


def wake_scheduler() -> None:
    """Asks for a scheduler pass once the transaction commits. Otherwise the next is a second away."""

    def wake() -> None:
        with contextlib.suppress(redis.RedisError):
            client().zadd(_WAKE, {"wake": 0})

    transaction.on_commit(wake)


def scheduler_is_alive() -> bool:
    return bool(client().exists(_SCHEDULER))


def wait_for_wake(seconds: float) -> None:
    """Blocks the scheduler between passes, and records its heartbeat."""
    client().set(_SCHEDULER, 1, ex=30)
    client().bzpopmin([_WAKE], timeout=seconds)
