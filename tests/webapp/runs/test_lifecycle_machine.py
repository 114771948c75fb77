"""Any order of users' requests, workers' ends and the trash keeps a run's life-cycle whole."""

from contextlib import suppress
from itertools import pairwise

import pytest
from django.db import transaction
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from rlcore.core.errors import SpecError
from tests.webapp.series import batch_of
from webapp.core.errors import Conflict, LeaseLost
from webapp.metrics import series
from webapp.metrics.points import Points
from webapp.runs import lifecycle, trash
from webapp.runs.models import Run
from webapp.worker_interface.payloads import AttemptResult, Outcome, WriteBatch

ALLOWED = {
    "queued": {"running", "paused", "cancelled"},
    "running": {"queued", "paused", "succeeded", "failed", "cancelled"},
    "paused": {"queued", "cancelled"},
    "failed": {"queued"},
    "cancelled": {"queued"},
    "succeeded": {"queued"},
}


def test_no_order_of_events_loses_or_doubles_a_run_or_a_point(submit, start, save, user):
    reached = set()

    class Life(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.savepoint = transaction.savepoint()
            self.id, self.leases, self.points, self.saved = submit().id, [], 0, 0

        def teardown(self):
            transaction.savepoint_rollback(self.savepoint)

        @property
        def run(self):
            return Run.with_trash.get(pk=self.id)

        @rule(
            requested_action=st.sampled_from(
                [lifecycle.pause, lifecycle.cancel, lifecycle.resume, trash.delete, trash.restore]
            )
        )
        def ask(self, requested_action):
            with suppress(Conflict, Run.DoesNotExist):
                requested_action(self.id, user)

        @precondition(lambda self: self.run.state != "running")
        @rule()
        def place(self):
            with suppress(Conflict, SpecError, Run.DoesNotExist):
                trash.restore(self.id, user)
            with suppress(Conflict, SpecError):
                lifecycle.resume(self.id, user, self.run.steps + 1)
            if self.run.state == "queued":
                self.leases.append(start(self.run))
                self.points = self.saved

        @precondition(lambda self: self.run.state == "running")
        @rule(saves=st.booleans())
        def train(self, saves):
            self.points += 1
            self.leases[-1].write(batch_of({"train/a": Points.of([self.points], [0], [0])}))
            if saves:
                save(self.leases[-1], self.run, self.points, counts={"train/a": self.points})
                self.saved = self.points

        @precondition(lambda self: self.run.state == "running")
        @rule(outcome=st.sampled_from(Outcome))
        def end(self, outcome):
            requested_action = self.run.requested_action
            self.leases[-1].finish_attempt(AttemptResult(outcome=outcome, message="Because."))
            if requested_action and outcome in (Outcome.STOPPED, Outcome.FAULT):
                assert self.run.state == {"pause": "paused", "cancel": "cancelled"}[requested_action]

        @precondition(lambda self: len(self.leases) > (self.run.state == "running"))
        @rule(data=st.data())
        def write_with_a_lost_lease(self, data):
            job = data.draw(st.sampled_from(self.leases[: len(self.leases) - (self.run.state == "running")]))
            for late in (
                lambda: job.call(job.server.claim_run),
                lambda: job.write(WriteBatch(log="a")),
                lambda: job.finish_attempt(AttemptResult(outcome=Outcome.FAILED)),
            ):
                with pytest.raises(LeaseLost):
                    late()

        @invariant()
        def is_whole(self):
            run = self.run
            states = list(run.events.exclude(kind="note").values_list("kind", flat=True))
            moves = set(pairwise(states))
            reached.update(moves)
            assert states[-1] == run.state
            assert all(after in ALLOWED[before] for before, after in moves)
            assert run.attempt == len(self.leases) == states.count("running")
            assert run.attempts.filter(closed=None).count() == (run.state == "running")
            assert not (run.deleted and run.active)
            assert not run.requested_action or run.state == "running"
            assert series.read(run.id, "train/a").steps.tolist() == list(range(1, self.points + 1))

    run_state_machine_as_test(
        Life,
        settings=settings(
            max_examples=25, stateful_step_count=30, derandomize=True, deadline=None, database=None
        ),
    )
    assert {after for _, after in reached} == set(ALLOWED)
