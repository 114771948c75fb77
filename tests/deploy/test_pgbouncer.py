import os
import subprocess
from contextlib import closing

import pytest

from tests.rig.api import Listener
from tests.rig.backends import HOST, Cluster
from tests.rig.processes import Process, accepts, base_environment, free_port, wait_for
from tests.rig.stack import Stack
from tests.training import tiny_spec
from webapp.api.metrics import STREAMED_FROM

pytestmark = pytest.mark.deploy


class PooledCluster(Cluster):
    def __init__(self, folder):
        super().__init__(folder)
        password, port = (self.secrets / "postgres-password").read_text(), free_port()
        (folder / "users.txt").write_text(f'"rldeck" "{password}"\n')
        # In turn, and reset after each transaction, so that nothing that a session leaves behind can help.
        (folder / "pgbouncer.ini").write_text(f"""
[databases]
rldeck = host={HOST} port={self.ports["postgres"]}
[pgbouncer]
listen_addr = {HOST}
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = {folder}/users.txt
pool_mode = transaction
server_round_robin = 1
server_reset_query_always = 1
""")
        user = ["--user=nobody"] if os.geteuid() == 0 else []
        command = ["pgbouncer", *user, folder / "pgbouncer.ini"]
        self.pgbouncer = Process(command, base_environment(), folder / "pgbouncer.log")
        wait_for(lambda: accepts(HOST, port), "PgBouncer")
        (self.secrets / "database-url").write_text(f"postgres://rldeck:{password}@{HOST}:{port}/rldeck\n")

    def close(self):
        self.pgbouncer.destroy()
        super().close()


@pytest.fixture(scope="module")
def pooled():
    with closing(Stack(backend=PooledCluster)) as stack:
        yield stack


def test_a_run_streams_pauses_and_resumes_exactly(pooled, hold):
    api = pooled.api
    run_id = api.submit(hold.spec())
    listener = Listener(api, run_id)
    pooled.start_worker("main", 1)
    api.wait(run_id, "running", step=1000)
    api.post(f"/runs/{run_id}/pause")
    api.wait(run_id, "paused")
    hold.release()
    api.post(f"/runs/{run_id}/resume")
    assert api.outcome(run_id) == api.outcome(api.submit(hold.spec()))
    assert listener.curves() == api.curves(run_id)


def test_a_long_series_is_read_whole(pooled):
    api, batch = pooled.api, 50_000
    run_id, steps = api.post("/runs", {"name": "long"})["id"], list(range(STREAMED_FROM + 3 * batch))
    for start in range(0, len(steps), batch):
        part = steps[start : start + batch]
        api.post(f"/runs/{run_id}/metrics", {"name": "loss", "steps": part, "values": part})
    assert api.get(f"/runs/{run_id}/metrics", name="loss")["steps"] == steps


def test_only_a_backup_may_idle_in_a_transaction(pooled):
    program = """
from django.db import connection, transaction
from webapp.core.database import allow_long_transactions
for _ in range(2):
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SHOW idle_in_transaction_session_timeout")
        print(*cursor.fetchone())
    allow_long_transactions()
"""
    assert pooled.manage("shell", "--no-imports", "-c", program).split() == ["8s", "0"]


def test_a_backup_is_made_and_restored(pooled, tmp_path):
    run_id = pooled.api.submit(tiny_spec())
    subprocess.run(["rldeck", "backup", tmp_path / "backup"], env=pooled.environment("web"), check=True)
    with closing(Stack(backend=PooledCluster, backup=tmp_path / "backup")) as restored:
        assert restored.api.run(run_id)["spec"] == pooled.api.run(run_id)["spec"]
