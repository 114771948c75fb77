import threading

import httpx
import pytest
from django.test import Client

from webapp.core import release
from webapp.scheduler import overview
from webapp.worker_interface.payloads import Registration
from webapp.workers.inventory import Inventory, Usage
from worker.http_connection import HttpConnection
from worker.http_server import HttpServer


def through_django(request):
    reply = Client().generic("POST", request.url.path, request.content, headers=dict(request.headers))
    return httpx.Response(reply.status_code, headers=dict(reply.headers), content=reply.content)


class Holder:
    """Holds a worker token. Its requests pass through all the middleware, in this thread."""

    def __init__(self, token, secret):
        self.token, self.delivered = token, []
        # Not among the server's host names, as at the end of a tunnel.
        self.connection = HttpConnection("http://login1.invalid", secret)
        self.connection._http._transport, self.connection._http._mounts = (
            httpx.MockTransport(through_django),
            {},
        )
        self.server = HttpServer(self.connection, 15, self.delivered.append, threading.Event())

    def register(self, worker_id, slots=1, slurm_job="", **inventory):
        stock = {"cpus": slots, "memory": 2**34, "algorithms": ["ppo"], "envs": ["CartPole-v1"]} | inventory
        worker = Registration(
            id=worker_id,
            name=worker_id,
            host="node",
            release=release.name(),
            slots=slots,
            inventory=Inventory(**stock),
            slurm_job=slurm_job,
        )
        self.server.register(worker, Usage())


@pytest.fixture
def holder(admin):
    return lambda **fields: Holder(*overview.make_token(admin.user, {"name": "cluster"} | fields))
