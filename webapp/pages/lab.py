"""The Lab page, for the lab's admins: its people, and where webhooks may go."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from rlcore.core.errors import spec_error
from rlcore.core.fields import whole_number
from webapp.accounts import credentials
from webapp.accounts.models import User
from webapp.audit import audit_log
from webapp.http.authentication import user_of
from webapp.notifications import webhooks
from webapp.notifications.models import AllowedWebhookPrefix
from webapp.pages.actions import address, perform, show_once
from webapp.pages.projects import invite
from webapp.people import invitations, members
from webapp.projects import access


@require_safe
def lab_page(request: HttpRequest) -> HttpResponse:
    access.require_lab_admin(user_of(request))
    coders = set(User.objects.filter(user_permissions__codename="run_code"))
    context = {
        "people": [
            (user, members.lab_role(user), user in coders) for user in User.objects.order_by("username")
        ],
        "lab_roles": members.LAB_ROLES,
        "invitations": invitations.pending().filter(project=None),
        "webhook_prefixes": AllowedWebhookPrefix.objects.all(),
    }
    return render(request, "lab.html", context)


@require_POST
def act(request: HttpRequest, action: str) -> HttpResponse:
    access.require_lab_admin(user := user_of(request))
    typed = request.POST

    def chosen(field: str) -> int:
        return whole_number(typed.get(field), field)

    def set_lab_role() -> str:
        lab_role = typed.get("lab_role") or typed.get("standing", "").replace("shut out", "deactivated")
        if lab_role not in members.LAB_ROLES:
            raise spec_error("lab_role", f"Choose one of {', '.join(members.LAB_ROLES)}.")
        person = User.objects.get(pk=chosen("user"))
        members.set_lab_role(person, lab_role, "code" in typed, "drain" in typed)
        if person.is_active:
            return f"{person}'s role in the lab is {lab_role}."
        return f"{person} is deactivated. Their sessions, tokens, invitations and links have ended for good."

    def make_link() -> None:
        audit_log.add_subject(None, person := User.objects.get(pk=chosen("user")))
        link = address(request) + credentials.issue_link(person, needs_click=True)
        show_once(request, f"The link that signs {person} in, once, within a day", link)

    def forbid_webhooks() -> None:
        audit_log.add_subject(None, prefix := AllowedWebhookPrefix.objects.get(pk=chosen("allowance")))
        prefix.delete()

    actions = {
        "set-lab-role": set_lab_role,
        # The deprecated name, whose form says `standing` and `shut out`.
        "set-standing": set_lab_role,
        "make-sign-in-link": make_link,
        "invite": lambda: invite(request, None),
        "withdraw-invitation": lambda: invitations.withdraw(
            invitations.pending().get(pk=chosen("invitation"))
        ),
        "allow-webhooks": lambda: webhooks.allow(typed.get("url", "")),
        "forbid-webhooks": forbid_webhooks,
    }
    audit_log.set_action(action)
    perform(request, actions, action)
    user.refresh_from_db()
    return redirect("lab" if user.is_superuser else "workspace")
