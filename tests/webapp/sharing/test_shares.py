from datetime import timedelta

import pytest
from django.db.models import F
from django.test import Client

from tests.webapp.browsers import messages_after
from webapp.accounts.models import Role
from webapp.sharing.models import Share


@pytest.mark.parametrize("end", ["revoked", "revoked by an admin", "expired", "owner gone", "deleted"])
def test_a_link_shows_just_the_runs_that_were_shared_until_it_ends(
    project, project_page, person, signed_in, reported, end
):
    shared = reported({"episode/return": [1, 2]}, name="<b>first", project=project.name)
    member = person("member", project, Role.MEMBER)
    (link,) = messages_after(
        member, "/compare/share?q=project:walking&smoothing=0.5", {"title": "<i>Walk", "days": 7}
    )
    later = reported({"episode/return": [3]}, project=project.name)
    shown = Client().get(link)
    assert (shared.id in shown.text, later.id in shown.text) == (True, False)
    assert "&lt;i&gt;Walk" in shown.text
    assert "<b>first" not in shown.text
    assert "weight of 0.5" in shown.text
    assert Client().post(link).status_code == 405
    if end == "revoked":
        member.post("/account/revoke-link", {"share": Share.objects.get().pk})
    elif end == "revoked by an admin":
        signed_in.post(f"{project_page}/revoke-link", {"share": Share.objects.get().pk})
    elif end == "expired":
        Share.objects.update(expires=F("expires") - timedelta(days=7))
    elif end == "owner gone":
        member.user.memberships.all().delete()
    else:
        member.post(f"/runs/{shared.id}/delete")
    assert Client().get(link).status_code == 404
