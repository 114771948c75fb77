"""What the launch form begins with: a link, a run to clone, or a snapshot's or a dataset's environment."""

import json
from collections.abc import Mapping
from typing import Any

from django.shortcuts import get_object_or_404

from rlcore.core.references import is_reference
from rlcore.envs import catalog
from rlcore.envs.recorded import DATASET_ONLY_ENV
from rlcore.spec.experiment import EnvConfig
from webapp.accounts.models import User
from webapp.datasets.models import Dataset
from webapp.jobs.models import State
from webapp.pages.fields import as_text
from webapp.pages.launch_form import SCRIPT_LABELS, UNCHANGED_SCRIPT, LaunchForm, as_typed
from webapp.projects import access
from webapp.publishing.models import Version
from webapp.runs import listing, validation
from webapp.runs.models import Kind, Playback, Run, Snapshot

NOT_FROM_LINKS = (
    *("code", "own_algorithm", "wrappers", "train_wrappers", "env_args", "params.encoder_args", "command"),
    *(*UNCHANGED_SCRIPT, "sweep.space", "evaluation.env", "evaluation.env_args"),
)
MAY_NAME_CODE = ("algorithm", "env", "params.encoder", "params.optimizer", "extensions")
_NEVER_DERIVED = {
    "algorithm",
    "own_algorithm",
    "env",
    "code",
    "command",
    "dataset",
    "start_from",
    *SCRIPT_LABELS,
}
# In turn, as the values of each stage decide what later ones derive.
_STAGES = (
    (*EnvConfig.model_fields, "steps", "extensions", "evaluation.env", "evaluation.env_args"),
    ("params.optimizer", "params.replay", "snapshots.keep"),
    None,
    None,
)
_ONLINE = {"bc": "ppo", "gail": "ppo", "td3+bc": "td3", "cql": "sac"}


def first_values(user: User, query: Mapping[str, Any]) -> dict[str, str]:
    if clone := query.get("clone"):
        return cloned(user, get_object_or_404(listing.runs(user).exclude(kind=Kind.EXTERNAL), pk=clone))
    typed = linked(query)
    return typed if "env" in typed else _of_inputs(user, typed) | typed


def cloned(user: User, run: Run) -> dict[str, str]:
    """What was typed for it, as far as that is known, under its present name, budget, tags and project."""
    experiment, first_budget = run.experiment, run.plan.get("horizon") or run.experiment.spec["steps"]
    stored = as_typed(run.spec | {"steps": first_budget, "project": None, "returns": None})
    given = as_typed(json.loads(experiment.given or "{}"))
    typed = {name: stored[name] for name in _NEVER_DERIVED & stored.keys()}
    # A dataset that was named with no size means all that it has now.
    typed |= {name: given[name] for name in given.keys() & stored if name not in typed or name == "dataset"}
    typed = _with_what_is_not_derived(user, typed, stored, bool(given))
    is_elsewhere = run.project in access.changeable(user) and run.project.name != access.default_project(user)
    now = {
        "name": experiment.name if experiment.name != run.spec["name"] else "",
        "steps": str(run.steps) if run.steps != first_budget else "",
        "first_seed": str(run.seed or ""),
        "project": run.project.name if is_elsewhere else "",
    }
    typed |= {
        "tags": as_text([tag.name for tag in run.tags.all()], "tags"),
        "priority": str(run.priority or ""),
    }
    return {name: value for name, value in typed.items() if value} | {
        name: value for name, value in now.items() if value
    }


def _with_what_is_not_derived(
    user: User, typed: dict[str, str], stored: dict[str, str], is_recorded: bool
) -> dict[str, str]:
    """Adds each stored value that would otherwise come out differently."""
    for stage in _STAGES:
        form = LaunchForm(user, typed, validation.TIMEOUT_SECONDS)
        form.check()
        if form.pending:
            # With no worker to ask, what was typed must do. Without that record, all is kept.
            return typed if is_recorded else stored
        derived = as_typed(form.validation_result.spec) if form.validation_result else {}
        missing = [name for name in stored.keys() - typed.keys() if derived.get(name, "") != stored[name]]
        typed = typed | {name: stored[name] for name in missing if stage is None or name in stage}
        if not missing:
            break
    return typed


def _of_inputs(user: User, typed: dict[str, str]) -> dict[str, str]:
    """The environment on which a snapshot was trained, or a dataset recorded."""
    snapshots = Snapshot.objects.visible().filter(access.within(user))
    if (start := snapshots.filter(pk=typed.get("start_from", "")).first()) and not start.of_script:
        spec = start.plan["spec"]
        return _environment_of(spec) | as_typed(
            {"algorithm": _ONLINE.get(spec["algorithm"], spec["algorithm"])}
        )
    if not (dataset := Dataset.objects.filter(access.within(user), name=typed.get("dataset", "")).first()):
        return {}
    recordings = Playback.objects.filter(dataset=dataset.name, state=State.SUCCEEDED).order_by("-created")
    sources = [
        *recordings.filter(snapshot__project=dataset.project).values_list("snapshot__plan__spec", flat=True)[
            :1
        ],
        *recordings.filter(run__experiment__project=dataset.project).values_list(
            "run__plan__spec", flat=True
        )[:1],
        *Version.objects.filter(publication__dataset=dataset).values_list("spec", flat=True)[:1],
    ]
    is_installed = catalog.is_among(dataset.env, catalog.installed_envs())
    return (
        _environment_of(sources[0]) if sources else {"env": dataset.env if is_installed else DATASET_ONLY_ENV}
    )


def _environment_of(spec: dict[str, Any]) -> dict[str, str]:
    typed = as_typed({name: spec.get(name) for name in (*EnvConfig.model_fields, "code")})
    return {name: value for name, value in typed.items() if value and name != "action_masks"}


def linked(query: Mapping[str, Any]) -> dict[str, str]:
    """A link's query as form values, less all that names code or a file, since anyone can send a link."""
    typed = {name: str(query[name]) for name in query if name not in NOT_FROM_LINKS}
    plain = {name: value for name, value in typed.items() if not _may_name_code(name, value)}
    return plain | ({"command": ""} if "command" in query else {})


def _may_name_code(field: str, typed: str) -> bool:
    """YAML can spell a colon with a backslash."""
    return is_reference(field) or (
        field.strip().lower() in MAY_NAME_CODE and (is_reference(typed) or "\\" in typed)
    )
