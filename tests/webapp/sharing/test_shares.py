from datetime import timedelta

import pytest
from django.db.models import F
from django.test import Client

from tests.webapp.browsers import messages_after
from webapp.accounts.models import Role
from webapp.runs.models import Experiment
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


def test_a_link_has_own_metrics_and_the_notes_that_its_maker_agreed_to(signed_in, reported):
    reported({"my_score": [1, 2]})
    Experiment.objects.update(notes="Tried <b>twice")
    (link,) = messages_after(signed_in, "/compare/share", {"title": "Walk"})
    shown = Client().get(link).text
    assert ('"name": "my_score"' in shown, "Tried &lt;b&gt;twice" in shown) == (True, True)
    # As release 0.2.0 stored it.
    Share.objects.update(view="")
    assert "twice" not in Client().get(link).text
