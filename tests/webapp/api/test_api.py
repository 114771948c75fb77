import json
import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.training import tiny_spec, train
from webapp.pages import table
from webapp.runs.models import Experiment, Run, Snapshot

SPEC = {"algorithm": "ppo", "env": "CartPole-v1", "steps": 1000, "seeds": [5, 1, 3]}


def post(client, body=SPEC, content_type="application/json", **headers):
    return client.post("/api/v1/experiments", body, content_type, headers=headers)


def test_an_experiment_is_one_queued_run_for_each_seed(client):
    reply = post(client)
    assert reply.status_code == 201
    runs = reply.json()["runs"]
    assert [(run["seed"], run["state"]) for run in runs] == [(5, "queued"), (1, "queued"), (3, "queued")]
    run = client.get(f"/api/v1/runs/{runs[0]['id']}").json()
    fixed = {
        "kind": "train",
        "step": 0,
        "steps": 1000,
        "step_unit": "steps",
        "attempt": 0,
        "error": None,
        "resume": None,
    }
    assert run.items() >= fixed.items()
    assert (run["spec"]["seeds"], run["spec"]["params"]["n_envs"], run["place"]) == ([5], 8, 3)
    page = client.get("/api/v1/runs?limit=1&offset=1").json()
    assert ([item["seed"] for item in page["items"]], page["count"]) == ([3], 3)


def test_a_repeated_key_gives_the_first_reply_and_another_body_is_refused(client):
    key = {"Idempotency-Key": "once"}
    assert post(client, **key).json() == post(client, **key).json()
    assert post(client, SPEC | {"steps": 5}, **key).json()["errors"][0]["field"] == "Idempotency-Key"
    assert Experiment.objects.count() == 1


def test_yaml_may_be_sent_as_it_is(client):
    assert post(client, "algorithm: PPO\nenv: cartpole-v1\nsteps: 1e3", "application/yaml").status_code == 201


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (SPEC | {"params": {"learning_rte": 1}}, "params.learning_rte"),
        (SPEC | {"env": "CartPole-v9"}, "env"),
        (SPEC | {"name": "a\0"}, "name"),
        (SPEC | {"name": "\ud800"}, "name"),
        (SPEC | {"env_args": {"sutton_barto_reward": "\ud800"}}, "env_args"),
        (SPEC | {"params": {"gamma": float("nan")}}, "params.gamma"),
        (SPEC | {"seeds": list(range(1001))}, "seeds"),
        (SPEC | {"algorithm": ["ppo"]}, "algorithm"),
        (SPEC | {"params": [1]}, "params"),
        ([], ""),
    ],
    ids=range(10),
)
def test_a_bad_spec_is_problem_details_and_queues_nothing(client, body, field):
    reply = post(client, json.dumps(body))
    assert (reply.status_code, reply["Content-Type"]) == (422, "application/problem+json")
    assert [error["field"] for error in reply.json()["errors"]] == [field]
    assert not Run.objects.exists()


@pytest.mark.parametrize(
    ("path", "status", "fields"),
    [
        ("/runs/none", 404, []),
        ("/nothing", 404, []),
        ("/runs/x/pause", 405, []),
        ("/runs?limit=0", 422, ["limit"]),
        ("/runs/x/metrics", 422, ["name"]),
    ],
)
def test_other_errors_are_problem_details_too(client, path, status, fields):
    problem = client.get(f"/api/v1{path}").json()
    assert (problem["status"], [error["field"] for error in problem["errors"]]) == (status, fields)


def test_the_catalogues_name_their_items(client, worker):
    for path, name in {"algorithms": "sac", "environments": "Pendulum-v1", "workers": "one"}.items():
        assert name in [item["name"] for item in client.get(f"/api/v1/{path}").json()["items"]]


def test_the_openapi_document_is_whole_and_has_each_hyperparameters_bounds(client):
    reply = client.get("/api/v1/openapi.json")
    schemas = reply.json()["components"]["schemas"]
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', reply.text)) <= schemas.keys()
    assert schemas["PPOConfig"]["properties"]["gamma"]["maximum"] == 1
    assert schemas["ExperimentSpec"]["required"] == ["algorithm", "env", "steps"]
    assert not re.search(r'"(ge|gt|le|lt)":', reply.text), (
        "bounds that pydantic could not put in JSON Schema's words"
    )


def test_a_damaged_upload_and_a_fork_of_another_shape_are_refused(client, tmp_path):
    content = train(tiny_spec(), tmp_path).snapshots[160].read_bytes()
    damaged = client.post(
        "/api/v1/snapshots", {"file": SimpleUploadedFile("a.zip", content[:200] + content[201:])}
    )
    assert (damaged.status_code, Snapshot.objects.count()) == (422, 0)
    assert damaged.json()["detail"].startswith("a.zip is damaged")
    whole = client.post("/api/v1/snapshots", {"file": SimpleUploadedFile("a.zip", content)}).json()
    body = {"params": {"net_arch": [9]}, "steps": 320}
    refused = client.post(f"/api/v1/snapshots/{whole['id']}/fork", body, "application/json")
    assert [error["field"] for error in refused.json()["errors"]] == ["params.net_arch"]


def test_lists_take_the_same_queries_however_long_they_are(client):
    def queries(path):
        with CaptureQueriesContext(connection) as made:
            assert client.get(path).status_code == 200
        return len(made)

    paths = ("/", "/runs", "/runs?group=none", "/compare", "/api/v1/runs", "/api/v1/experiments", "/workers")
    post(client)
    few = {path: queries(path) for path in paths}
    for _ in range(5):
        post(client)
    assert {path: queries(path) for path in paths} == few


def test_pages_of_experiments_hold_each_once(client, monkeypatch):
    monkeypatch.setattr(table, "GROUPED_ROWS_PER_PAGE", 5)
    made = [post(client, SPEC | {"seeds": list(range(seeds))}).json()["id"] for seeds in (1, 1, 1, 12, 2)]
    pages = [
        client.get("/runs", {"order": "created", "page": page}).context["table"].groups for page in (1, 2, 3)
    ]
    assert [[group.experiment.id for group in page] for page in pages] == [made[:3], made[3:4], made[4:]]
