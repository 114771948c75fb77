"""Keeps a worker's row in the database true: what it has, how busy it is, and that it lives."""

import contextlib
import logging
import socket
import threading

import psutil
from django.conf import settings
from django.db import connection
from django.db.models.functions import Now
from redis import RedisError

from webapp.core import broker
from webapp.core.retry import DATABASE_DOWN, patiently
from webapp.workers.inventory import Inventory, Usage
from webapp.workers.models import Worker
from worker import devices
from worker.host import Host

log = logging.getLogger(__name__)


class Presence:
    def __init__(self, host: Host, slots: int | None) -> None:
        self._host = host
        abilities, gpus = host.fork_server.abilities, devices.gpus()
        if gpus and not abilities["cuda"]:
            log.warning("This machine has a GPU, but its torch is built without CUDA, so runs use the CPU.")
            gpus = []
        self._inventory = Inventory(cpus=devices.cpus(), memory=devices.memory(), gpus=gpus, **abilities)
        self.worker = Worker(
            name=host.name,
            host=socket.gethostname(),
            slots=slots or self._inventory.cpus,
            inventory=self._inventory.model_dump(),
        )
        self._thread = threading.Thread(target=self._keep_beating, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._host.stopping.set()
        self._thread.join()

    def _keep_beating(self) -> None:
        row, stopping = Worker.objects.filter(pk=self.worker.pk), self._host.stopping
        with contextlib.suppress(*DATABASE_DOWN), contextlib.closing(connection):
            while not stopping.is_set():
                patiently(self._beat, stopping)
                stopping.wait(min(2, settings.LOST_SECONDS / 5))
            row.update(stopped=True)

    def _beat(self) -> None:
        usage = self._usage().model_dump()
        if not Worker.objects.filter(pk=self.worker.pk).update(heartbeat=Now(), usage=usage):
            # Its first beat, or it was away for so long that it was forgotten.
            self.worker.usage, self.worker.heartbeat = usage, Now()
            self.worker.save(force_insert=True)
            broker.wake_scheduler()

    def _usage(self) -> Usage:
        try:
            hears_redis = bool(broker.client().ping())
        except RedisError:
            hears_redis = False
        held = list(self._host.gpu_memory.values())
        memory = psutil.virtual_memory()
        return Usage(
            cpu_percent=psutil.cpu_percent(),
            memory=memory.total - memory.available,
            hears_redis=hears_redis,
            gpus={
                gpu.uuid: devices.gpu_usage(gpu, (size for uuid, size in held if uuid == gpu.uuid))
                for gpu in self._inventory.gpus
            },
        )
