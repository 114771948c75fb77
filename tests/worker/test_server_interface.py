"""Real jobs, supervised through a `Server` that passes everything as JSON, as a second transport would."""

import inspect
import json
import math
import threading
from contextlib import closing, suppress
from pathlib import Path
from typing import get_type_hints

import pytest
from pydantic import TypeAdapter

from tests.rig.processes import wait_for
from tests.training import tiny_spec
from webapp.accounts.models import User
from webapp.code import probes
from webapp.code.models import Probe
from webapp.core import release
from webapp.core.errors import Pending, Unavailable
from webapp.datasets.models import Dataset
from webapp.metrics import series
from webapp.runs import launch, lifecycle, playbacks
from webapp.worker_backend.server import DirectServer
from webapp.worker_interface import payloads
from webapp.worker_interface.server import Server
from webapp.workers.models import Worker
from worker import playbacks as worker_playbacks
from worker import probes as worker_probes
from worker.context import Timeouts, WorkerContext
from worker.fork_client import ForkClient
from worker.heartbeat import WorkerHeartbeat, describe_worker
from worker.job_client import JobClient
from worker.supervisor import supervise

METHODS = {name for name in vars(Server) if not name.startswith("_")}


def through_json(value, annotation):
    adapter = TypeAdapter(annotation)
    copy = adapter.validate_json(json.dumps(adapter.dump_python(value, warnings="error")))
    # By repr, as NaN equals nothing.
    assert repr(copy) == repr(value)
    return copy


class JsonServer:
    """Also loses the reply to each kind of call once, after the call has taken effect."""

    def __init__(self):
        self.called, self.faults = set(), []
        self._server = DirectServer()

    def __getattr__(self, name):
        declared = getattr(Server, name)
        hints, parameters = get_type_hints(declared), list(inspect.signature(declared).parameters)[1:]

        def copied(value, annotation):
            try:
                return value if annotation is Path else through_json(value, annotation)
            except Exception as error:
                # The worker's threads would swallow it.
                self.faults.append((name, error))
                raise

        def call(*arguments):
            sent = [copied(value, hints[key]) for key, value in zip(parameters, arguments, strict=True)]
            reply, first = getattr(self._server, name)(*sent), name not in self.called
            self.called.add(name)
            if first and name in ("register", "claim_run", "begin_attempt", "write", "finish_short_job"):
                raise Unavailable("the server", "the reply was lost")
            return reply if name == "download" else copied(reply, hints["return"])

        return call


def test_the_direct_server_has_the_interfaces_signatures():
    for name in METHODS:
        assert get_type_hints(getattr(DirectServer, name)) == get_type_hints(getattr(Server, name)), name


def test_numbers_that_are_not_finite_survive_json():
    values = [math.nan, math.inf, -math.inf, 0.1]
    columns = payloads.PointColumns(steps=[1, 2, 3, 10**15], values=values, times=[1.5] * 4)
    through_json(payloads.WriteBatch(points={"train/loss": columns}), payloads.WriteBatch)
    through_json([payloads.LivePoints(name="a", start=0, points=columns)], list[payloads.LivePoints])
    through_json(payloads.PlaybackResult(returns=values), payloads.ShortJobResult)
    through_json(payloads.ProbeAssignment(requests=[{"gamma": values}], code=None), payloads.ProbeAssignment)


@pytest.mark.parametrize(
    "result", [payloads.JobFailure(error="It raised."), payloads.JobInterruption(cause="", is_fault=True)]
)
def test_a_short_jobs_result_keeps_its_type(result):
    through_json(result, payloads.ShortJobResult)


@pytest.mark.django_db(transaction=True)
def test_a_run_a_playback_and_a_probe_pass_through_json_and_lost_replies(tmp_path, monkeypatch):
    monkeypatch.setattr("webapp.core.retry.RETRY_SECONDS", 0)
    monkeypatch.setattr("worker.short_jobs.HEARTBEAT_SECONDS", 0.01)
    user, server = User.objects.create_user("researcher"), JsonServer()
    run = launch.submit(user, tiny_spec(steps=64, snapshots={"every": 32, "keep": "all"})).runs.get()
    with closing(ForkClient([])) as fork_client:
        context = WorkerContext("one", server, Timeouts(15, 600, 120), tmp_path, fork_client)
        with closing(WorkerHeartbeat(context, describe_worker(context, "one", release.name(), 1))):
            lifecycle.open_attempts({run.id: (wait_for(Worker.objects.first, "the worker"), "")})
            supervise(context, run.id, 1)
            lifecycle.resume(run.id, user, 96)
            lifecycle.open_attempts({run.id: (Worker.objects.get(), "")})
            supervise(context, run.id, 2)

            asked = playbacks.DatasetRequest(dataset="pole", episodes=2, noise=0.5)
            playback = playbacks.record(run.snapshots.last().id, asked, user)
            playbacks.place()
            worker_playbacks.play(context, playback.id, 1)

            requests = [{"experiment": tiny_spec(env="gymnasium.envs.classic_control:CartPoleEnv")}]
            with suppress(Pending):
                probes.answer(requests, 0)
            probes.place()
            worker_probes.probe(context, Probe.objects.get().id, 1)

    late = JobClient(server, "run", run.id, 1, threading.Event())
    late.call(server.discard_uploads)

    assert server.faults == []
    assert server.called == METHODS
    run.refresh_from_db()
    assert (run.state, run.step, run.resume) == ("succeeded", 96, "exact")
    assert [snapshot.step for snapshot in run.snapshots.all()] == [32, 64, 96]
    assert "".join(piece.text for piece in run.log.all()).count("--- attempt 1 on one ---") == 1
    episode_ends = series.read(run.id, "episode/return").steps.tolist()
    assert episode_ends == sorted(set(episode_ends)) != []
    assert Dataset.objects.get().parts.get().made_by == f"{run.snapshots.last()}, with noise 0.5"
    assert Dataset.objects.get().episode_count == 2
    assert probes.answer(requests, 0)[0]["observation_space"].startswith("Box")
    assert Worker.objects.get().stopped
