"""What the folder that repeats a run holds, who gets it, and what is refused."""

import io
import json
import os
import tracemalloc
import zipfile
from pathlib import Path

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from rlcore.spec import text
from rlcore.training.runtime import REVISION
from tests.datasets import recorded
from tests.training import tiny_spec
from tests.webapp.zips import zipped
from webapp.accounts.models import Role
from webapp.code import permissions
from webapp.core.storage import store
from webapp.exchange.reproduction import archive
from webapp.runs import launch, lifecycle
from webapp.runs.models import Run, Snapshot

pytestmark = pytest.mark.filterwarnings("ignore:StreamingHttpResponse")

RUNTIME = {"device": "cpu", "execution": "eager", "rlcore revision": REVISION, "torch": "1.2.3+cu99"}


def began(run, runtime=None, **fields):
    Run.objects.filter(pk=run.pk).update(runtime=RUNTIME | (runtime or {}), **fields)
    run.refresh_from_db()
    return run


def files(client, run=None, experiment=None):
    reply = client.get(f"/api/v1/{'runs' if run else 'experiments'}/{(run or experiment).id}/reproduction")
    assert reply.status_code == 200, reply.text
    with zipfile.ZipFile(io.BytesIO(b"".join(reply))) as folder:
        return {name.partition("/")[2]: folder.read(name) for name in folder.namelist()}


def refusal(client, run, status=409):
    reply = client.get(f"/api/v1/runs/{run.id}/reproduction")
    assert reply.status_code == status
    return reply.json()["detail"]


def test_it_pins_what_the_run_had_and_lets_nothing_else_reach_pip(client, submit):
    runtime = {
        "device": "cuda",
        "execution": "compiled",
        "threads": "2",
        "maze": "2.0",
        "maze source": "git+https://example.org/maze@abc",
        "private": "1.0",
        "private source": "local files",
        "packages": "Two_Words-3.1 cut_sho-1.1... 0123456789ab",
        "--index-url=x": "1",
        "sly": "1\n--index-url x",
        "slyer": "1",
        "slyer source": "https://example.org/a\n-e .",
    }
    folder = files(client, began(submit(execution="auto"), runtime))
    assert [line for line in folder["requirements.txt"].decode().splitlines() if line[0] != "#"] == [
        "maze @ git+https://example.org/maze@abc",
        "--extra-index-url https://download.pytorch.org/whl/cu99",
        "torch==1.2.3+cu99",
        "two-words==3.1",
    ]
    spec = text.parse(folder["spec.yaml"], "yaml")
    assert (spec["execution"], spec["resources"]["device"]) == ("compiled", "cuda")
    assert b"had private, slyer from local files" in folder["README.md"]


def test_a_users_text_stays_text(client, submit):
    run = submit(name="a\n```sh\n<b> [x](y) \x1b_z_")
    readme = files(client, began(run, approximate=["![i](u)\n# h"]))["README.md"].decode()
    assert readme.splitlines()[0] == r"# Reproduce a \`\`\`sh \<b\> \[x\](y)  \_z\_"
    assert r"part from it there. !\[i\](u) \# h" in readme


def test_each_seed_says_how_it_is_unlike_the_others(client, user):
    experiment = launch.submit(user, tiny_spec(seeds=[5, 6, 7, 8]))
    plain, extended, older, _ = experiment.runs_in_order()
    began(plain)
    began(extended, plan=lifecycle.extended_plan(extended, 320))
    began(older, {"rlcore revision": "3", "torch": "1.0", "own code": "abc"})
    record = json.loads(files(client, experiment=experiment)["runs.json"])
    plans = [(run["plan"]["spec"]["steps"], run["plan"]["horizon"]) for run in record["runs"]]
    assert plans == [(160, 160), (320, 160), (160, 160)]
    for note in (
        "Seeds 5, 6, 7: The run is queued at step 0.",
        "Seed 6: The run was extended from 160 steps.",
        "Seed 6: The run differs from spec.yaml in steps.",
        "Seed 7: The run was trained by revision 3",
        "Seed 7: The run imported modules from its worker's disk",
        "Seed 7: The run had other packages",
        "Seed 8: The run has not begun to train",
    ):
        assert any(one.startswith(note) for one in record["notes"]), note
    began(older, plan=older.plan | {"spec": older.spec | {"code": "0" * 64}})
    assert "the same code" in client.get(f"/api/v1/experiments/{experiment.id}/reproduction").json()["detail"]


def test_what_cannot_be_repeated_is_refused_in_words_on_the_page_too(client, signed_in, user, run, reported):
    permissions.grant(user, True)
    code = client.post("/api/v1/code", {"file": SimpleUploadedFile("a.zip", zipped({"a.py": ""}))}).json()
    script = launch.submit(user, {"command": "python a.py", "code": code["sha256"]}).runs.get()
    for refused, cause in [(run, "not begun"), (began(script), "a script"), (reported({}), "elsewhere")]:
        assert cause in refusal(client, refused)
        page = signed_in.get(refused.experiment.get_absolute_url()).text
        assert (cause in page, "/reproduction" in page) == (True, False)
    began(run)
    for shown in (run, run.experiment):
        assert f"{shown.id}/reproduction" in signed_in.get(shown.get_absolute_url()).text

    began(run, plan=run.plan | {"spec": run.spec | {"code": "0" * 64}})
    assert "code is not stored" in refusal(client, run)
    began(run, plan=run.plan | {"spec": run.spec | {"code": None, "dataset": "/data/lander.zip"}})
    assert "dataset is not stored" in refusal(client, run)


def test_inputs_of_another_project_are_not_given_away(client, user, person, project, submit, start, save):
    with Path(recorded()).open("rb") as file:
        client.post("/api/v1/datasets", {"file": file, "name": "secret", "project": project.name})
    parent = submit(project=project.name)
    snapshot = save(start(parent), parent, 16)
    permissions.grant(user, True)
    code = client.post("/api/v1/code", {"file": SimpleUploadedFile("a.zip", zipped({"a.py": ""}))}).json()
    offline = began(submit(algorithm="bc", dataset="secret", project="open"))
    warm, forked = began(submit(start_from=snapshot.id, project="open")), submit(project="open")
    began(forked, origin=snapshot)
    coded = submit(project="open")
    began(coded, plan=coded.plan | {"spec": coded.spec | {"code": code["sha256"]}})

    viewer = person("viewer", offline.project, Role.VIEWER)
    for run in (offline, warm, forked, coded):
        assert "may not read" in refusal(viewer, run, 403)
    assert "dataset.zip" in files(client, offline)
    assert "code/a.py" in files(client, coded)
    assert "missing from storage" in refusal(client, warm)


def test_a_large_input_is_never_in_memory(user, submit, start, save, tmp_path):
    parent, size = submit(), 32 * 2**20
    snapshot = save(start(parent), parent, 16)
    (file := tmp_path / "large").touch()
    os.truncate(file, size)
    store().put(snapshot.key, file)
    Snapshot.objects.update(size=size)
    pieces = archive.zipped(user, began(submit(start_from=snapshot.id)))
    tracemalloc.start()
    sent = sum(map(len, pieces))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak * 4 < size < sent
