"""Makes the installs that are kept here, and asks one for all that it holds.

At a release, with N its number: python -m tests.formats.installs make tests/formats N
"""

import gzip
import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.rig.processes import wait_for
from tests.rig.stack import Stack
from tests.training import tiny_spec


def fill(stack):
    """With something of every kind that its release has."""
    api, routes = stack.api, stack.api.get("/openapi.json")["paths"]
    stack.start_worker("first", 2)
    scored = {"evaluation": {"episodes": 2}, "snapshots": {"every": 80}}
    run, deleted = api.submit_seeds(tiny_spec("dqn", seeds=[0, 1], project="poles", tags=["行走"], **scored))
    sweep = api.post(
        "/sweeps", tiny_spec(steps=32, evaluation={"episodes": 1}, sweep={"space": {"gamma": [0.9, 1]}})
    )
    outside = api.post("/runs", {"name": "outside", "params": {"a": 1e-4}})["id"]
    api.post(f"/runs/{outside}/metrics", {"name": "a/b", "steps": [1, 2, 2], "values": [0.1, "NaN", 1e300]})
    for item in (run, deleted):
        api.wait(item)
    first, last = api.snapshots(run)
    api.wait(api.post(f"/snapshots/{first['id']}/fork", {"params": {"gamma": 0.9}})["runs"][0]["id"])
    api.http.delete(f"/runs/{deleted}").raise_for_status()
    played = [api.post(f"/snapshots/{last['id']}/evaluate")]
    if "/api/v1/datasets" in routes:
        played.append(api.post(f"/snapshots/{last['id']}/record", {"dataset": "pole", "episodes": 2}))
        api.post("/policies", {"name": "pole/latest", "snapshot": last["id"]})
    wait_for(
        lambda: all(api.get(f"/playbacks/{item['id']}")["state"] == "succeeded" for item in played),
        "playbacks",
    )
    wait_for(lambda: api.get(f"/sweeps/{sweep['id']}")["state"] == "finished", "the sweep")
    if has_benchmarks := "/api/v1/benchmarks" in routes:
        _add_a_benchmark_and_a_file(api, outside)
    stack.workers["first"].end(signal.SIGTERM)
    api.post(f"/runs/{api.submit(tiny_spec())}/pause")
    # A user who is no admin, so that the replies also show who may see what.
    with closing(type(api.http)(follow_redirects=True, trust_env=False)) as browser:
        browser.get(stack.manage("signin", "colleague"))
        if "/api/v1/projects" in routes:
            browser.get(stack.manage("signin"))
            project = next(item for item in api.get("/projects")["items"] if item["name"] == "poles")
            csrf = next(value for name, value in browser.cookies.items() if "csrf" in name)
            form = {"name": "colleague", "role": 2, "csrfmiddlewaretoken": csrf}
            browser.post(f"{stack.url}/projects/{project['id']}/set-role", data=form).raise_for_status()
            if has_benchmarks:
                form = {"name": "Poles", "notes": "行走", "project": "poles", "csrfmiddlewaretoken": csrf}
                browser.post(f"{stack.url}/views/new?q=algorithm:dqn", data=form).raise_for_status()


def _add_a_benchmark_and_a_file(api, outside):
    spec = tiny_spec(steps=32, seeds=[0, 1], evaluation={"episodes": 1})
    variants = {
        "plain": {"algorithm": spec.pop("algorithm")},
        "rnd": {"algorithm": "ppo", "extensions": ["rnd"]},
    }
    cells = {"variants": variants, "envs": [spec.pop("env")]}
    benchmark = api.post("/benchmarks", spec | {"benchmark": cells})
    api.http.put(f"/runs/{outside}/files/notes/行走.txt", content=b"kept").raise_for_status()
    wait_for(lambda: api.get(f"/benchmarks/{benchmark['id']}")["counts"] == {"succeeded": 4}, "the benchmark")


def replies():
    """Of the install in RLDECK_DATA, for its colleague. A file is given as its hash, and a page as true."""
    from webapp.core import boot

    boot.setup()
    from django.apps import apps
    from django.test import Client

    from webapp.accounts.models import User

    browser, by_path = Client(headers={"Host": "localhost"}), {}
    browser.force_login(User.objects.get(username="colleague"))

    def ask(path):
        reply = browser.get(path)
        content, kind = b"".join(reply), reply["Content-Type"]
        if reply.status_code == 200:
            by_path[path] = (
                json.loads(content)
                if "json" in kind
                else "html" in kind or hashlib.sha256(content).hexdigest()
            )
        return by_path[path].get("items", []) if isinstance(by_path.get(path), dict) else []

    for run in ask("/api/v1/runs"):
        for path in (f"/runs/{run['id']}", f"/experiments/{run['experiment']}"):
            ask(path)
        for part in ("events", "log", "playbacks"):
            ask(f"/api/v1/runs/{run['id']}/{part}")
        for series in ask(f"/api/v1/runs/{run['id']}/series"):
            ask(f"/api/v1/runs/{run['id']}/metrics?name={series['name']}")
        for file in ask(f"/api/v1/runs/{run['id']}/files"):
            ask(f"/api/v1/runs/{run['id']}/files/{file['path']}")
        for snapshot in ask(f"/api/v1/runs/{run['id']}/snapshots"):
            ask(f"/api/v1/snapshots/{snapshot['id']}/download")
    for sweep in ask("/api/v1/sweeps"):
        ask(f"/api/v1/sweeps/{sweep['id']}")
    for benchmark in ask("/api/v1/benchmarks"):
        ask(f"/benchmarks/{benchmark['id']}")
    # A saved view has no route of the API.
    if apps.is_installed("webapp.workspace"):
        for view in apps.get_model("workspace.SavedView").objects.all():
            by_path[view.get_absolute_url()] = browser.get(view.get_absolute_url())["Location"]
    for path in ("experiments", "trash", "datasets", "datasets/pole/episodes", "policies/pole/latest/file"):
        ask(f"/api/v1/{path}")
    return by_path


def commands():
    """Whether each argument and option of each command is required."""
    import typer

    from rldeck.cli import app

    def below(group, prefix):
        for name, part in group.commands.items():
            if hasattr(part, "commands"):
                yield from below(part, f"{prefix}{name} ")
            else:
                yield prefix + name, {part.opts[-1]: part.required for part in part.params}

    return dict(below(typer.main.get_command(app), ""))


def make(folder, number):
    with closing(Stack()) as stack, tempfile.TemporaryDirectory() as scratch:
        fill(stack)
        schema = json.dumps(stack.api.get("/openapi.json")).encode()
        (folder / f"openapi-{number}.json.gz").write_bytes(gzip.compress(schema, mtime=0))
        (folder / f"commands-{number}.json").write_text(json.dumps(commands()) + "\n")
        for process in (stack.web, stack.scheduler):
            process.end(signal.SIGTERM)
        environment, data = stack.environment("web"), stack.backend.data_folder("web")
        asked = subprocess.check_output(
            [sys.executable, "-m", "tests.formats.installs", "ask"], env=environment
        )
        kept = {
            "data": lambda to: shutil.copytree(
                data, to, ignore=shutil.ignore_patterns("secret*", "token", "url", "scratch", "reserve")
            )
        }
        if b"backup" in subprocess.check_output(["rldeck", "--help"], env=environment):
            kept["backup"] = lambda to: subprocess.run(["rldeck", "backup", to], env=environment, check=True)
        for kind, write in kept.items():
            write(Path(scratch, kind, kind))
            Path(scratch, kind, "replies.json").write_bytes(asked)
            shutil.make_archive(os.fspath(folder / f"{kind}-{number}"), "xztar", Path(scratch, kind))


if __name__ == "__main__":
    make(Path(sys.argv[2]).resolve(), sys.argv[3]) if sys.argv[1] == "make" else print(json.dumps(replies()))
