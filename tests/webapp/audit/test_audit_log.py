from tests.training import tiny_spec
from tests.webapp.browsers import post, with_token
from webapp.accounts.credentials import issue_token
from webapp.accounts.models import Role
from webapp.audit.models import AuditEntry


def test_the_audit_log_says_who_did_what_and_what_was_refused(
    user, project, project_page, person, signed_in, admin
):
    viewer, script = person("viewer", project, Role.VIEWER), with_token(issue_token(user, "laptop"))
    AuditEntry.objects.all().delete()
    made = post(script, "/experiments", tiny_spec(project=project.name, name="walk")).json()
    run = made["runs"][0]["id"]
    script.get(f"/api/v1/runs/{run}")
    post(script, "/experiments", {"steps": "many"})
    viewer.post(f"/runs/{run}/cancel")
    signed_in.post(f"/runs/{run}/resume")
    script.delete(f"/api/v1/runs/{run}")
    signed_in.post(f"/trash/{run}/purge")
    signed_in.post(f"{project_page}/set-role", {"name": "viewer", "role": Role.MEMBER})
    by_token, subject = "researcher (token: laptop)", f"walk, seed 0 ({run})"
    assert list(
        AuditEntry.objects.filter(project=project)
        .reverse()
        .values_list("who", "action", "subject", "refused")
    ) == [
        (by_token, "create experiment", f"walk ({made['id']})", False),
        ("viewer", "cancel run", subject, True),
        ("researcher", "resume run", subject, True),
        (by_token, "delete run", subject, False),
        ("researcher", "purge run", subject, False),
        ("researcher", "set role", "walking; viewer as member", False),
    ]
    assert AuditEntry.objects.count() == 6
    assert [run in browser.get("/audit-log?q=purge").text for browser in (signed_in, admin, viewer)] == [
        True,
        True,
        False,
    ]
