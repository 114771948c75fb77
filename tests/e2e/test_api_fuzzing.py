"""Schemathesis sends every route what its schema allows, and what it forbids."""

import io
import json
from contextlib import closing
from pathlib import Path

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import CHECKS, load_all_checks

from tests.datasets import recorded
from tests.rig.stack import Stack
from tests.training import tiny_spec, train
from tests.webapp.zips import zipped

CHECKED = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
]


def create_resources(stack, folder):
    """One of each, so that requests get past the lookup of their ids."""
    api = stack.api

    def upload(path, content, **fields):
        return api.http.post(path, files={"file": io.BytesIO(content)}, data=fields).raise_for_status().json()

    experiment, outside = api.post("/experiments", tiny_spec()), api.post("/runs", {"name": "outside"})["id"]
    api.post(f"/runs/{outside}/metrics", {"name": "eval/return", "steps": [1, 2], "values": [1, "NaN"]})
    snapshot = upload("/snapshots", train(tiny_spec(steps=16), folder).snapshots[16].read_bytes())["id"]
    api.post("/policies", {"name": "pole/latest", "snapshot": snapshot})
    sweep = tiny_spec(evaluation={"episodes": 1}, sweep={"space": {"gamma": [0.9]}})
    return {
        "run_id": [outside, experiment["runs"][0]["id"]],
        "experiment_id": [experiment["id"]],
        "snapshot_id": [snapshot],
        "playback_id": [api.post(f"/snapshots/{snapshot}/evaluate")["id"]],
        "sweep_id": [api.post("/sweeps", sweep)["id"]],
        "sha256": [upload("/code", zipped({"a.py": ""}))["sha256"]],
        "name": [upload("/datasets", Path(recorded()).read_bytes(), name="episodes")["name"]],
        "group": ["pole"],
        "label": ["latest"],
    }


@pytest.mark.parametrize(
    ("cluster", "examples"),
    [pytest.param(True, 6, marks=pytest.mark.cluster), pytest.param(False, 40, marks=pytest.mark.full)],
    ids=["PostgreSQL", "SQLite"],
)
@pytest.mark.timeout(1800)
def test_no_request_gets_a_5xx_or_a_reply_outside_the_schema(cluster, examples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    load_all_checks()
    faults, succeeded = {}, set()
    # A separate install, with no worker, as nothing that it submits should train.
    with closing(Stack(cluster)) as stack:
        known, headers = create_resources(stack, tmp_path), {"Authorization": f"Bearer {stack.api.token}"}
        # Schemathesis rewrites this keyword into a form that it then refuses. One list of pairs has it.
        document = stack.api.http.get("/openapi.json").text.replace('"prefixItems"', '"x-prefixItems"')
        schema = schemathesis.openapi.from_dict(json.loads(document))
        schema.config.update(base_url=stack.url)
        operations = sorted(
            (result.ok() for result in schema.get_all_operations()),
            key=lambda operation: operation.method == "delete",
        )

        def fuzz(operation):
            @settings(
                max_examples=examples,
                derandomize=True,
                database=None,
                deadline=None,
                phases=[Phase.generate],
                suppress_health_check=list(HealthCheck),
            )
            @given(
                st.one_of(*(operation.as_strategy(mode) for mode in schemathesis.GenerationMode)), st.data()
            )
            def send(case, data):
                # A stream never ends, and making an ONNX file takes seconds.
                if not operation.path.endswith(("/stream", "/onnx")) and data.draw(st.integers(0, 3)) < 3:
                    for name in known.keys() & (case.path_parameters or {}).keys():
                        case.path_parameters[name] = known[name][
                            data.draw(st.integers(0, 1)) % len(known[name])
                        ]
                if (
                    case.call_and_validate(headers=headers, checks=CHECKS.get_by_names(CHECKED)).status_code
                    < 300
                ):
                    succeeded.add(operation.label)

            try:
                send()
            except BaseExceptionGroup as error:
                faults[operation.label] = f"{error} {error.exceptions}"

        for operation in operations:
            fuzz(operation)
        assert not faults, f"{faults}\n{stack.logs()}"
    # Or it would only have tried the refusals.
    assert len(succeeded) > len(operations) / 2
