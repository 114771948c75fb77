"""The services on a clock that steps, by libfaketime."""

import subprocess
from contextlib import closing
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

import pytest

from tests.rig.processes import wait_for
from tests.rig.stack import SHORT_TIMEOUTS, Stack

pytestmark = pytest.mark.deploy
HOUR, DAY = 3600, 86_400
# libfaketime 0.9.10 shifts a sleep's monotonic deadline by the wall clock, which makes Python's sleep fail.
REAL_SLEEP = """
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>
int clock_nanosleep(int clock, int flags, const void *until, void *left) {
    return syscall(SYS_clock_nanosleep, clock, flags, until, left) ? errno : 0;
}
"""


@pytest.fixture
def set_clock(tmp_path):
    def set_clock(seconds):
        # In one step, as every process reads the file all the time.
        (tmp_path / "next").write_text(f"{seconds:+}")
        (tmp_path / "next").replace(tmp_path / "clock")

    set_clock(0)
    return set_clock


@pytest.fixture
def faked(set_clock, tmp_path):
    library = subprocess.check_output(["faketime", "-m", "-f", "+0", "printenv", "LD_PRELOAD"], text=True)
    shim = tmp_path / "sleep.so"
    subprocess.run(
        ["gcc", "-shared", "-fPIC", "-xc", "-o", shim, "-"], input=REAL_SLEEP, text=True, check=True
    )
    variables = {
        "LD_PRELOAD": f"{shim} {library.strip()}",
        "FAKETIME_TIMESTAMP_FILE": str(tmp_path / "clock"),
        "FAKETIME_CACHE_DURATION": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "RLDECK_TRAINER_ENV": "LD_PRELOAD,FAKETIME_*",
    }
    with closing(Stack(variables=SHORT_TIMEOUTS | variables)) as stack:
        yield stack
        print(stack.logs())


def wait_for_offset(stack, seconds):
    def is_there():
        theirs = parsedate_to_datetime(stack.api.http.get("/workers").headers["Date"])
        return abs(theirs - datetime.now(UTC) - timedelta(seconds=seconds)) < timedelta(minutes=5)

    wait_for(is_there, "the server's clock to step")


def test_steps_during_training_interrupt_nothing(faked, set_clock, hold):
    api = faked.api
    faked.start_worker("main", 1)
    run_id = api.submit(hold.spec())
    step = api.wait(run_id, "running", step=1000)["step"]
    for offset in (-HOUR, 2 * DAY):
        set_clock(offset)
        wait_for_offset(faked, offset)
        # A held run makes 33 steps a second, so this outlasts the time after which a worker is lost.
        step = api.wait(run_id, "running", step=step + 500)["step"]
    hold.release()
    assert api.outcome(run_id) == api.outcome(api.submit(hold.spec()))
    assert api.run(run_id)["attempt"] == 1


@pytest.mark.parametrize("offset", [-HOUR, 2 * DAY])
def test_a_step_between_restarts_strands_no_run(faked, set_clock, hold, offset):
    api = faked.api
    worker = faked.start_worker("before", 1)
    run_id = api.submit(hold.spec())
    api.wait(run_id, "running", step=1000)
    for process in (worker, faked.scheduler, faked.web):
        process.destroy()
    set_clock(offset)
    hold.release()
    faked.web.start()
    faked.scheduler.start()
    wait_for_offset(faked, offset)
    assert not faked.online("before")
    faked.start_worker("after", 1)
    assert api.outcome(run_id) == api.outcome(api.submit(hold.spec()))
    assert api.run(run_id)["attempt"] == 2
