"""The scripts of "Run on a Slurm cluster", taken from the page."""

import contextlib
import json
import signal

import pytest

from rlcore.spec import text
from tests.docs.manual import examples, read
from tests.docs.reader import Reader
from tests.rig.api import Api
from tests.rig.processes import Process, free_port, wait_for
from tests.rig.proxy import FaultyProxy, self_signed
from tests.training import tiny_spec

pytestmark = [pytest.mark.slurm, pytest.mark.full]

OPENING, *_SECTIONS = read("guides/slurm.md").split("\n## ")
SECTIONS = {section.partition("\n")[0]: section for section in _SECTIONS}
ON_LOGIN_NODE, NO_NETWORK = SECTIONS["Run the server on the login node"], SECTIONS["Train with no network"]


@pytest.fixture
def environment(slurm, tmp_path):
    return slurm.environment() | {"HOME": str(tmp_path), "RLDECK_DATA": str(tmp_path / "data")}


@pytest.fixture
def start(environment, tmp_path):
    """Starts an example that runs until it is stopped."""
    started = []

    def start(script, **variables):
        log = tmp_path / f"window-{len(started)}.log"
        started.append(Process(["bash", "-ec", script], environment | variables, log))
        return started[-1]

    yield start
    for process in reversed(started):
        # bash has replaced itself with the last command.
        process.end(signal.SIGTERM)
        print(process.log.read_text())


def save_worker_token(api, home):
    made = api.post("/workers/tokens", {"name": "cluster"})
    (home / ".rldeck-worker-token").write_text(made["token"] + "\n")
    return made["id"]


def test_every_example_that_is_left_to_these_tests_is_in_a_section_that_they_follow():
    def left(markdown):
        return [example for example in examples(markdown) if example.note == "Slurm"]

    assert left(read("guides/slurm.md")) == left(OPENING + ON_LOGIN_NODE + NO_NETWORK)


def test_a_server_on_a_lab_machine(stack, api, start, tmp_path):
    stack.drain("main")
    token_id = save_worker_token(api, tmp_path)
    tls, certificate = self_signed(tmp_path)
    (example,) = examples(OPENING)
    with contextlib.closing(FaultyProxy(stack.url, tls)) as proxy:
        run_id = api.submit(tiny_spec())
        start(example.text.replace("https://rldeck.example.org", proxy.url), SSL_CERT_FILE=str(certificate))
        assert api.wait(run_id)["worker"].startswith("rldeck-")
    api.http.delete(f"/workers/tokens/{token_id}")


def test_a_server_on_the_login_node(start, tmp_path):
    port = str(free_port())
    # This address is this machine's too, but a server on 127.0.0.1 alone would not answer at it.
    up, keep_jobs = (
        example.text.replace("8765", port).replace("$(hostname)", "127.0.0.2")
        for example in examples(ON_LOGIN_NODE)
    )
    log = start(up).log
    wait_for(lambda: "Sign in" in log.read_text(), "rldeck up")
    api = Api(f"http://127.0.0.1:{port}", (tmp_path / "data/token").read_text())
    save_worker_token(api, tmp_path)
    run_id = api.submit(tiny_spec())
    start(keep_jobs)
    assert api.wait(run_id)["worker"].startswith("rldeck-")


def test_a_job_array_with_no_network(slurm, stack, api, deck, hold, environment, tmp_path):
    spec_file, script, sbatch, bring_in = examples(NO_NETWORK)
    pages_spec = text.parse(spec_file.text.encode(), "yaml")
    deck.check(pages_spec)
    # In its place goes a spec that cannot end before its signal.
    spec = hold.spec(seeds=pages_spec["seeds"])
    (tmp_path / spec_file.file).write_text(json.dumps(spec))
    reader = Reader(tmp_path, environment | {"RLDECK_URL": stack.url, "RLDECK_TOKEN": api.token})
    reader.follow(script)
    reader.follow(sbatch)

    def tasks():
        listing = ["--noheader", "--array", "--states=all", f"--name={script.file}"]
        rows = slurm.run("squeue", *listing, "--Format=JobArrayID,State,RestartCnt").splitlines()
        return {task: (state, int(restarts)) for task, state, restarts in map(str.split, rows)}

    wait_for(lambda: len({file.parent for file in tmp_path.glob("seeds/**/*.zip")}) == 3, "snapshots")
    # The last task has the job id of the whole array, and its requeue must leave the others alone.
    *others, last = sorted(tasks())
    for warned in ([last], others):
        slurm.run("scancel", "--batch", "--signal=USR1", *warned)
        wait_for(lambda warned=warned: all(tasks()[task][1] for task in warned), "the requeue")
    hold.release()
    wait_for(lambda: set(tasks().values()) == {("COMPLETED", 1)}, "the tasks to finish")
    outputs = [file.read_text() for file in tmp_path.glob("slurm-*.out")]
    assert [output.count("Saved and stopped") for output in outputs] == [1, 1, 1]

    reader.follow(bring_in)
    imported = sorted(deck.runs(limit=3), key=lambda run: run.seed)
    twins = api.submit_seeds(spec | {"env_args": {}})
    assert [api.outcome(run.id) for run in imported] == list(map(api.outcome, twins))
    assert {run.resume for run in imported} == {"exact"}
