"""Snapshots outside a run's page: use of storage, uploads, a snapshot's own page and the fork form."""

from urllib.parse import urlencode

from django.db.models import Count, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from rlcore.core.errors import Problem, SnapshotError, SpecError
from rlcore.core.fields import validate
from rlcore.planning.forks import Fork
from rlcore.spec import extensions
from rlcore.spec.experiment import Resources
from rlcore.spec.text import parse_value
from webapp.accounts.models import User
from webapp.core.errors import Conflict, Pending
from webapp.http.authentication import user_of
from webapp.pages.actions import back, perform
from webapp.pages.algorithm_fields import known_algorithm
from webapp.pages.extension_fields import ExtensionGroup, group_of, known_extensions
from webapp.pages.fields import Field, as_text, collect, field_of, model_fields, place_errors, plain_number
from webapp.pages.launch import form_key, go_to
from webapp.pages.playbacks import played
from webapp.pages.queries import ProjectChoice, parse_query
from webapp.projects import access
from webapp.runs import launch, playbacks, retention, snapshots, validation
from webapp.runs.models import Experiment, Snapshot

ROWS_SHOWN = 50


def storage_page(request: HttpRequest) -> HttpResponse:
    user, error = user_of(request), ""
    if request.method == "POST":
        try:
            sent, project = request.FILES.getlist("file")[0], parse_query(ProjectChoice, request.POST).project
            env, spec = (request.POST.get(name, "").strip() for name in ("env", "spec"))
            snapshot = snapshots.upload(user, sent, project, env=env, spec=spec)
            return redirect("snapshot" if snapshot.imported_from else "fork", snapshot.id)
        except IndexError:
            error = "Choose a snapshot file first."
        except (SnapshotError, SpecError, Pending) as refusal:
            error = str(refusal)
    sized = (
        Experiment.objects.visible()
        .filter(access.within(user))
        .annotate(size=Sum("runs__snapshots__size"), files=Count("runs__snapshots"))
    )
    context = {
        "error": error,
        "usage": snapshots.usage(user),
        "largest": sized.filter(files__gt=0).select_related("owner").order_by("-size")[:ROWS_SHOWN],
        "uploads": Snapshot.objects.filter(access.within(user), uploader__isnull=False).order_by("-created")[
            :ROWS_SHOWN
        ],
    }
    return render(request, "snapshots.html", context, status=422 if error else 200)


@require_safe
def snapshot_page(request: HttpRequest, snapshot_id: str) -> HttpResponse:
    snapshot = get_object_or_404(Snapshot.objects.visible(), pk=snapshot_id)
    context = {"snapshot": snapshot, "start": "" if snapshot.of_script else _start_link(snapshot)}
    return render(request, "snapshot.html", context | played(snapshot.playbacks.all()))


def _start_link(snapshot: Snapshot) -> str:
    spec = snapshot.plan["spec"]
    online = {"bc": "ppo", "gail": "ppo", "td3+bc": "td3", "cql": "sac"}.get(
        spec["algorithm"], spec["algorithm"]
    )
    return urlencode({"algorithm": online, "env": spec["env"], "start_from": snapshot.id})


def fork(request: HttpRequest, snapshot_id: str) -> HttpResponse:
    snapshot = get_object_or_404(Snapshot.objects.visible(), pk=snapshot_id)
    name, steps = model_fields(Fork, only=("name", "steps"))
    budget = snapshot.plan["spec"]["steps"]
    steps.default = str(budget if budget > snapshot.step else 2 * snapshot.step) if budget else ""
    params, resources = _changeable_params(user_of(request), snapshot), _resources(snapshot)
    groups = _extension_groups(user_of(request), snapshot)
    of_extensions = [field for group in groups for field in group.fields]
    fields = {field.name: field for field in (name, steps, *params, *of_extensions, *resources)}
    for field in fields.values():
        field.value = request.POST.get(field.name, field.default).strip()

    problems: list[Problem] = []
    if request.method == "POST":
        given = (field for field in fields.values() if field.changed or field in (steps, *resources))
        data, problems = collect(given)
        try:
            if not problems:
                return go_to(launch.fork(user_of(request), snapshot, data, form_key(request)))
        except SpecError as error:
            problems = list(error.problems)
        except (Conflict, Pending) as error:
            problems = [Problem("", str(error))]
        place_errors(fields, problems)
    context = {
        "snapshot": snapshot,
        "top": (name, steps),
        "params": params,
        "groups": groups,
        "resources": resources,
        "problems": problems,
    }
    return render(request, "fork.html", context, status=422 if problems else 200)


def _changeable_params(user: User, snapshot: Snapshot) -> list[Field]:
    spec = snapshot.plan["spec"]
    if snapshot.of_script:
        return [
            Field(f"params.{name}", "", as_text(value), name, basic=True)
            for name, value in spec["params"].items()
        ]
    # If its plugin is gone or no worker answers, sending the form says so.
    description = known_algorithm(user, spec["algorithm"], spec.get("code"), validation.TIMEOUT_SECONDS)
    free = (
        [described for described in description.hyperparameters if not described.shapes_state]
        if description
        else []
    )
    return _with_defaults([field_of(described, "params") for described in free], spec["params"])


def _extension_groups(user: User, snapshot: Snapshot) -> list[ExtensionGroup]:
    spec = snapshot.plan["spec"]
    known = known_extensions(user, spec.get("extensions"), spec.get("code"), validation.TIMEOUT_SECONDS)
    args = extensions.args_by_short_name(spec.get("extensions"))
    return [group_of(description, args[description.name], for_a_fork=True) for description in known]


def _resources(snapshot: Snapshot) -> list[Field]:
    return _with_defaults(
        model_fields(Resources, "resources"), launch.inherited_resources(snapshot).model_dump()
    )


def _with_defaults(fields: list[Field], values: dict[str, object]) -> list[Field]:
    for field in fields:
        field.default = as_text(values[field.label]) if field.label in values else field.default
    return fields


@require_POST
def act(request: HttpRequest, snapshot_id: str, action: str) -> HttpResponse:
    snapshot = get_object_or_404(Snapshot.objects.visible(), pk=snapshot_id)
    typed = {name: plain_number(request.POST.get(name, "")) or None for name in ("episodes", "seed")}
    user, dataset_fields = (
        user_of(request),
        {name: request.POST.get(name) or None for name in ("dataset", "noise")},
    )

    def play(records_video: bool) -> None:
        env_args = parse_value(request.POST.get("env_args", "").strip() or "{}", "env_args")
        asked = validate(playbacks.PlaybackRequest, typed | {"env_args": env_args})
        playbacks.queue(snapshot_id, asked, records_video, user)

    actions = {
        "evaluate": lambda: play(records_video=False),
        "video": lambda: play(records_video=True),
        "record": lambda: playbacks.record(
            snapshot_id, validate(playbacks.DatasetRequest, typed | dataset_fields), user
        ),
        "pin": lambda: retention.pin(snapshot_id, True),
        "unpin": lambda: retention.pin(snapshot_id, False),
        "delete": lambda: retention.delete_snapshot(snapshot),
    }
    # The deprecated name.
    actions["film"] = actions["video"]
    if perform(request, actions, action) and action == "delete":
        return redirect(snapshot.run or "snapshots")
    return back(request, "snapshots")
