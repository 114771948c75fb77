import uuid
from contextlib import ExitStack
from itertools import islice

import httpx
import pytest

from tests.rig.processes import TIMEOUT_SECONDS
from tests.training import tiny_spec

# An idle stream says this once after each check.
IDLE = ": still here"
ADD_USERS = """
from webapp.accounts import credentials
for name in {names}:
    user = User.objects.create_user(name)
    Project.objects.get(name="{project}").memberships.create(user=user, role=1)
    print(credentials.issue_token(user, "test"), credentials.issue_link(user))
"""
REVOKE_ACCESS = """
Token.objects.filter(user__username="{0}").delete()
Membership.objects.filter(user__username="{1}").delete()
"""


@pytest.mark.slow
def test_an_open_stream_ends_with_its_readers_token_role_or_session(stack, api):
    project = uuid.uuid4().hex
    run_id = api.submit(tiny_spec(project=project))
    names = [f"{fate}-{project}" for fate in ("revoked", "removed", "leaves", "stays")]
    printed = stack.manage("shell", "-v0", "-c", ADD_USERS.format(names=names, project=project))
    with ExitStack() as opened:
        clients, streams = [], []
        for name, line in zip(names, printed.splitlines(), strict=True):
            token, link = line.split()
            client = opened.enter_context(
                httpx.Client(base_url=stack.url, timeout=TIMEOUT_SECONDS, trust_env=False)
            )
            if name.startswith(("revoked", "removed")):
                client.headers["Authorization"] = f"Bearer {token}"
            else:
                client.get(link, follow_redirects=True)
            reply = opened.enter_context(client.stream("GET", f"/api/v1/runs/{run_id}/stream"))
            clients.append(client)
            streams.append(reply.raise_for_status().iter_lines())
        stack.manage("shell", "-c", REVOKE_ACCESS.format(*names))
        (csrf,) = (value for name, value in clients[2].cookies.items() if "csrf" in name)
        assert clients[2].post("/sign-out", headers={"X-CSRFToken": csrf}).is_redirect

        *revoked, kept = streams
        for stream in revoked:
            assert len(list(islice(filter(IDLE.__eq__, stream), 4))) < 4
        assert IDLE in kept
