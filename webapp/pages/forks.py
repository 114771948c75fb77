"""The fork form. An empty field keeps its parent's value."""

import json
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from rlcore.core.errors import SpecError
from rlcore.planning.forks import Fork
from rlcore.spec import extensions
from rlcore.spec.experiment import Resources
from webapp.accounts.models import User
from webapp.http.authentication import user_of
from webapp.pages.actions import go_on
from webapp.pages.algorithm_fields import known_algorithm
from webapp.pages.extension_fields import ExtensionGroup, group_of, known_extensions
from webapp.pages.fields import Field, as_text, collect, field_of, model_fields
from webapp.pages.launch import page_of
from webapp.pages.launch_form import GROUPS, as_typed
from webapp.runs import launch, validation
from webapp.runs.models import Snapshot

A_TENTH = "a tenth of the steps"


def fork(request: HttpRequest, snapshot_id: str) -> HttpResponse:
    snapshot, user = get_object_or_404(Snapshot.objects.visible(), pk=snapshot_id), user_of(request)
    name, steps = model_fields(Fork, only=("name", "steps"))
    budget = snapshot.plan["spec"]["steps"]
    name.default = launch.fork_name(snapshot)
    steps.default = str(budget if budget > snapshot.step else 2 * snapshot.step) if budget else ""
    params, groups = _changeable_params(user, snapshot), _extension_groups(user, snapshot)
    resources, cadences = _resources(snapshot), _cadences(snapshot)
    fields = [
        name,
        steps,
        *params,
        *(field for group in groups for field in group.fields),
        *resources,
        *cadences,
    ]

    def launched() -> str:
        for field in fields:
            field.value = request.POST.get(field.name, "").strip()
        data, problems = collect(field for field in fields if field.value or (field is steps and budget))
        if problems:
            raise SpecError(*problems)
        if isinstance(total := data.get("steps"), int | float) and 1 <= total < 1e18 and total != budget:
            for field in cadences:
                if field.default == A_TENTH:
                    data.setdefault(field.name.partition(".")[0], {"every": max(int(total) // 10, 1)})
        if rule := snapshot.plan["spec"].get("stopping"):
            data["stopping"] = rule if "stops_early" in request.POST else {}
        return page_of(launch.fork(user, snapshot, data))

    if request.method == "POST":
        return go_on(request, launched, request.path)
    rule = {
        key: value for key, value in snapshot.plan["spec"].get("stopping", {}).items() if value is not None
    }
    context = {
        "snapshot": snapshot,
        "top": (name, steps),
        "params": params,
        "groups": groups,
        "advanced": [*resources, *cadences],
        "stopping": ", ".join(f"{key} {as_text(value)}" for key, value in rule.items()),
        "has_met_rule": launch.has_met_stopping_rule(snapshot),
    }
    return render(request, "fork.html", context)


def _changeable_params(user: User, snapshot: Snapshot) -> list[Field]:
    spec = snapshot.plan["spec"]
    if snapshot.of_script:
        return [
            Field(f"params.{name}", "", as_text(value), name, basic=True)
            for name, value in spec["params"].items()
        ]
    # If its plugin is gone or no worker answers, sending the form says so.
    description = known_algorithm(user, spec["algorithm"], spec.get("code"), validation.TIMEOUT_SECONDS)
    described = description.hyperparameters if description else []
    return _with_defaults(
        [field_of(one, "params") for one in described if not one.shapes_state], spec["params"]
    )


def _extension_groups(user: User, snapshot: Snapshot) -> list[ExtensionGroup]:
    spec = snapshot.plan["spec"]
    known = known_extensions(user, spec.get("extensions"), spec.get("code"), validation.TIMEOUT_SECONDS)
    args = extensions.args_by_short_name(spec.get("extensions"))
    return [group_of(description, args[description.name], for_a_fork=True) for description in known]


def _resources(snapshot: Snapshot) -> list[Field]:
    return _with_defaults(
        model_fields(Resources, "resources"), launch.inherited_resources(snapshot).model_dump()
    )


def _cadences(snapshot: Snapshot) -> list[Field]:
    """How often it evaluates and saves. Where the parent's followed from its budget, so does the fork's."""
    if snapshot.of_script:
        return []
    spec, fields = snapshot.plan["spec"], []
    given = as_typed(json.loads((snapshot.run and snapshot.run.experiment.given) or "{}"))
    tenths = {max(budget // 10, 1) for budget in (spec["steps"], snapshot.plan["horizon"])}
    for group in ("evaluation", "snapshots"):
        (field,) = model_fields(GROUPS[group], group, ["every"])
        is_derived = field.name not in given and spec[group]["every"] in tenths
        field.label, field.default = field.name, A_TENTH if is_derived else str(spec[group]["every"])
        fields.append(field)
    return fields


def _with_defaults(fields: list[Field], values: dict[str, Any]) -> list[Field]:
    for field in fields:
        field.default = as_text(values[field.label]) if field.label in values else field.default
    return fields
