from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from rlcore.core.fields import MAX_SERIES
from webapp.runs import external
from webapp.runs.models import Run
from webapp.scheduler import queue


@pytest.fixture
def post(client):
    return lambda path, body, **headers: client.post(
        f"/api/v1{path}", body, "application/json", headers=headers
    )


@pytest.fixture
def path(post):
    return f"/runs/{post('/runs', {'name': 'outside'}).json()['id']}"


def test_an_external_run_is_never_queued_and_ends_when_told(client, post, path):
    run = client.get(f"/api/v1{path}").json()
    assert [run[field] for field in ("kind", "state", "seed", "steps")] == ["external", "running", None, None]
    assert not queue.waiting().exists()
    assert [post(f"{path}/{action}", {}).status_code for action in ("pause", "resume")] == [409, 409]
    endings = [
        post(f"{path}/finish", {"state": state}).status_code for state in ("failed", "failed", "succeeded")
    ]
    assert endings == [200, 200, 409]


def test_a_repeated_range_is_ignored_and_a_hole_is_refused(client, post, path):
    def send(start, *values):
        return post(
            f"{path}/metrics", {"name": "a", "start": start, "steps": [7] * len(values), "values": values}
        )

    assert [send(*sent).json()["count"] for sent in [(0, 1, 2), (0, 1, 2), (1, 2, "NaN"), (None, 4)]] == [
        2,
        2,
        3,
        4,
    ]
    assert "would leave a hole" in send(9, 5).json()["detail"]
    post(f"{path}/finish", {"state": "succeeded"})
    assert (send(3, 4).status_code, send(4, 5).status_code) == (200, 409)
    assert client.get(f"/api/v1{path}/metrics?name=a").json()["values"] == [1, 2, "NaN", 4]
    assert client.get(f"/api/v1{path}").json()["step"] == 7


@pytest.mark.parametrize(
    "fault",
    [
        {"values": [1, 2]},
        {"steps": [-1]},
        {"steps": [1.5]},
        {"values": ["x"]},
        {"times": [1.7e12]},
        {"name": ""},
    ],
)
def test_faulty_points_are_refused_by_field(post, path, fault):
    reply = post(f"{path}/metrics", {"name": "a", "steps": [1], "values": [1]} | fault)
    assert (reply.status_code, [error["field"] for error in reply.json()["errors"]]) == (422, list(fault))


def test_a_run_that_trains_here_takes_no_points_and_no_ending(post, run):
    assert post(f"/runs/{run.id}/metrics", {"name": "a", "steps": [1], "values": [1]}).status_code == 409
    assert post(f"/runs/{run.id}/finish", {"state": "succeeded"}).status_code == 409


def test_seeds_find_their_experiment_and_a_repeated_request_makes_one_run(post):
    def create(seed):
        return post(
            "/runs", {"name": "a", "experiment": "e", "seed": seed}, **{"Idempotency-Key": f"k{seed}"}
        ).json()

    first, again, second = create(0), create(0), create(1)
    assert (first["id"] == again["id"] != second["id"], first["experiment"]) == (True, second["experiment"])


def batch_of(names, **fields):
    return {"series": [{"name": name, "steps": [1], "values": [2]} | fields for name in names]}


def test_a_batch_takes_as_many_queries_for_many_metrics_as_for_two(post, path, django_assert_max_num_queries):
    for _ in range(2):
        with django_assert_max_num_queries(25):
            reply = post(f"{path}/metrics/batch", batch_of(map(str, range(100)))).json()
    assert reply["counts"] == dict.fromkeys(map(str, range(100)), 2)


def test_one_bad_metric_or_too_many_cost_a_batch_none_of_the_others(post, path):
    batch = batch_of(["", *map(str, range(MAX_SERIES + 1))], start=0)
    first, repeated = (post(f"{path}/metrics/batch", batch).json() for _ in range(2))
    assert (first["refused"].keys(), len(first["counts"])) == ({"", str(MAX_SERIES)}, MAX_SERIES)
    assert repeated == first


@pytest.mark.parametrize(("heartbeats", "seconds"), [(True, 300), (False, 86_400)])
def test_a_silent_run_is_lost_until_it_reports_again(client, post, path, heartbeats, seconds):
    def state_after(silence):
        Run.objects.update(heartbeat=timezone.now() - timedelta(seconds=silence))
        with transaction.atomic():
            external.mark_silent_runs_lost()
        return client.get(f"/api/v1{path}").json()["state"]

    post(f"{path}/metrics/batch", {"heartbeats": heartbeats})
    assert (state_after(seconds - 30), state_after(seconds + 30)) == ("running", "failed")
    assert "counts as lost" in Run.objects.get().error
    assert post(f"{path}/metrics/batch", batch_of("a")).json()["counts"] == {"a": 1}
    assert (state_after(0), Run.objects.get().error) == ("running", "")
    state_after(seconds + 30)
    assert post(f"{path}/finish", {}).json()["state"] == "succeeded"
