import stat
import sys
import zipfile
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command
from django.utils import timezone

from tests.training import tiny_spec, train
from tests.webapp.zips import zipped
from webapp.cleanup.files import delete_pending
from webapp.cleanup.unused_code import delete_unused
from webapp.code import permissions
from webapp.code.models import Code, Probe
from webapp.core.storage import store
from webapp.runs.models import Run
from webapp.worker_interface.payloads import AttemptResult, Outcome

FILES = {
    "my_pkg/__init__.py": "",
    "my_pkg/envs.py": "print('é')",
    "données.txt": "1",
    ".gitignore": "*.log\nout/",
}


def link(name):
    member = zipfile.ZipInfo(name)
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return member


@pytest.fixture
def allowed(user):
    permissions.grant(user, True)


@pytest.fixture
def send(client):
    return lambda content, **fields: client.post(
        "/api/v1/code", {"file": SimpleUploadedFile("code.zip", content), **fields}
    )


@pytest.fixture
def post(client):
    return lambda path, body=None: client.post(f"/api/v1{path}", body or {}, "application/json")


def test_a_folder_is_stored_once_however_it_was_zipped(allowed, send):
    clutter = {
        ".git/HEAD": "",
        "a.log": "",
        "out/x": "",
        "venv/pyvenv.cfg": "",
        "venv/y": "",
        "my_pkg/__pycache__/z": "",
    }
    ways = [
        FILES,
        dict(reversed(FILES.items())) | clutter,
        {f"project-main/{name}": text for name, text in FILES.items()}
        | {"__MACOSX/._x": "", "project-main/": ""},
        {name.replace("/", "\\"): text for name, text in FILES.items()},
    ]
    replies = [send(zipped(files)).json() for files in ways]
    assert {name for name, _ in replies[0]["files"]} == FILES.keys()
    assert len({reply["sha256"] for reply in replies}) == Code.objects.count() == 1
    delete_pending()
    assert [key for key in store().keys("code/") if replies[0]["sha256"] in key] == [Code.objects.get().key]
    assert send(zipped({"my_pkg/__init__.py": ""})).json()["files"] == [["my_pkg/__init__.py", 0]]
    assert send(zipped(FILES | {"données.txt": "2"})).json()["sha256"] != replies[0]["sha256"]


def understated():
    content = zipped({"bomb": "0" * 2**21})
    return content.replace((2**21).to_bytes(4, "little"), (10).to_bytes(4, "little"))


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: zipped({"../escape.py": ""}), "would lie outside the folder"),
        (lambda: zipped({"a/../../escape.py": ""}), "would lie outside the folder"),
        (lambda: zipped({"/tmp/escape.py": ""}), "would lie outside the folder"),
        (lambda: zipped({"..\\escape.py": ""}), "would lie outside the folder"),
        (lambda: zipped({"C:/escape.py": ""}), "would lie outside the folder"),
        (lambda: zipped([(link("out"), ".."), ("a.py", "")]), "out is a symbolic link"),
        (lambda: zipped([("a.py", ""), ("./a.py", "")]), "twice"),
        (lambda: zipped({"a": "", "a/b": ""}), "both a file and a folder"),
        (
            lambda: zipped({"data.npy": "0" * 2**21, "a.py": ""}),
            "limit of 1 MiB. The largest files are data.npy",
        ),
        (lambda: zipped({f"{index}.py": "" for index in range(10_001)}), "over 10,000 files"),
        (lambda: zipped({"a.py": ""}, zipfile.ZIP_BZIP2), "another way than Deflate"),
        (understated, "damaged"),
        (lambda: zipped(FILES)[:-30], "no zip file"),
        (lambda: zipped({".": ""}), "has no name"),
        (lambda: zipped({}), "holds no files"),
    ],
)
def test_an_archive_that_escapes_or_unpacks_too_far_is_refused(allowed, send, settings, make, message):
    settings.MAX_CODE_BYTES = 2**20
    reply = send(make())
    assert (reply.status_code, message in reply.json()["detail"]) == (422, True), reply.json()
    assert not Code.objects.exists()


def test_code_stays_while_a_run_uses_it(allowed, send, post):
    used, unused = (send(zipped({"a.py": text})).json()["sha256"] for text in "12")
    assert post("/experiments", {"command": "python a.py", "code": used}).status_code == 201
    Code.objects.update(sent=timezone.now() - timedelta(days=8))
    delete_unused()
    assert Code.objects.get().pk == used
    assert (
        "No stored code" in post("/experiments", {"command": "python a.py", "code": unused}).json()["detail"]
    )


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"Command": "python a.py"}, "command"),
        (tiny_spec(env="this:Env"), "env"),
        (tiny_spec() | {"algorithm": "this:Algorithm"}, "algorithm"),
        (tiny_spec(wrappers=["gymnasium.wrappers:ClipReward"]), "wrappers"),
        (tiny_spec(code="0" * 64), "code"),
        (tiny_spec(params={"Encoder": "this:Net"}), "params.encoder"),
        (tiny_spec(params={"optimizer": "this:Optimizer"}), "params.optimizer"),
        (tiny_spec(extensions=["rnd", {"this:Bonus": {}}]), "extensions"),
        (tiny_spec(extensions="rnd this:Bonus"), "extensions"),
        (tiny_spec(extensions={"Name": "this:Bonus"}), "extensions"),
        (tiny_spec() | {"sweep": {"space": {"encoder": ["mlp", "this:Net"]}}}, "params.encoder"),
        (tiny_spec() | {"sweep": {"space": {"extensions": [[], ["this:Bonus"]]}}}, "extensions"),
        (tiny_spec() | {"sweep": {"space": {"extensions.this:Bonus.scale": [1, 2]}}}, "extensions"),
        (tiny_spec(env_args={"xml_file": "hopper"}), "env_args"),
        (tiny_spec(env_args={"maps": [{"first": "../secret"}]}), "env_args"),
        (tiny_spec(env_args={"level": "token.txt"}), "env_args"),
        (tiny_spec() | {"sweep": {"space": {"env": ["CartPole-v1", "this:Env"]}}}, "env"),
        (tiny_spec() | {"sweep": {"space": {"env_args.level": ["easy", "~/x"]}}}, "env_args"),
    ],
)
def test_code_and_files_need_the_permission(post, spec, field):
    reply = post("/sweeps" if "sweep" in spec else "/experiments", spec)
    assert (reply.status_code, reply.json()["errors"][0]["field"]) == (403, field)
    assert (Run.objects.count(), Probe.objects.count(), "this" in sys.modules) == (0, 0, False)


def test_plain_env_args_need_no_permission(post):
    spec = tiny_spec(env="FrozenLake-v1", env_args={"map_name": "8x8", "is_slippery": False})
    assert post("/experiments", spec).status_code == 201


def test_built_in_extensions_and_optimizers_need_no_permission(post):
    spec = tiny_spec(params={"optimizer": "adamw"}, extensions=["rnd", "icm"])
    assert post("/experiments", spec).status_code == 201


def test_the_permission_is_given_and_taken_by_command(user, send, post, start, save):
    assert send(zipped(FILES)).status_code == 403
    call_command("allow", user.username)
    assert post("/experiments", {"command": "python a.py"}).status_code == 201
    run = Run.objects.get()
    job = start(run)
    snapshot = save(job, run, 1)
    job.finish_attempt(AttemptResult(outcome=Outcome.FAILED))
    call_command("allow", user.username, "--revoke")
    assert (
        post(f"/runs/{run.id}/resume").status_code
        == post(f"/snapshots/{snapshot.id}/fork").status_code
        == 403
    )


def test_the_server_imports_nothing_that_a_spec_a_link_or_an_upload_names(user, client, post, tmp_path):
    with zipfile.ZipFile(train(tiny_spec(), tmp_path).snapshots[160]) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["manifest.json"] = members["manifest.json"].replace(b"CartPole-v1", b"this:Env")
    upload = client.post("/api/v1/snapshots", {"file": SimpleUploadedFile("x.zip", zipped(members))})
    assert upload.status_code == 403

    permissions.grant(user, True)
    assert (
        client.get("/launch?env=this:Env&algorithm=own&own_algorithm=this:A&wrappers=this:W").status_code
        == 200
    )
    client.get(
        "/launch?params.encoder=this:N&params.optimizer=this:O&extensions=this:B&extensions.this:C.x=1"
    )
    assert not Probe.objects.exists()
    reply = post("/experiments", tiny_spec(env="this:Env"))
    assert (reply.status_code, "A worker must check the code first" in reply.json()["detail"]) == (409, True)
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("a.py | tee x", "no shell"),
        ("X=1 python a.py", "no shell"),
        ("a 'b", "closing"),
        ("a {steps}", "steps: Is"),
    ],
)
def test_a_command_that_cannot_work_is_refused(allowed, post, command, message):
    assert message in post("/experiments", {"command": command}).json()["detail"]
