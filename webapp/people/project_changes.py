"""Renames projects, and archives them."""

from django.db import transaction

from rlcore.core.errors import spec_error
from webapp.audit import audit_log
from webapp.core.errors import Conflict
from webapp.jobs.models import ACTIVE
from webapp.projects import access
from webapp.projects.models import Project


def check_name_is_free(name: str, but_for: Project | None = None) -> None:
    rows = Project.objects.exclude(pk=but_for.pk if but_for else "").values_list("name", "former_names")
    for present, former in rows:
        if name.casefold() == present.casefold():
            raise spec_error("name", f"There is already a project named {present}.")
        if name.casefold() in map(str.casefold, former):
            raise spec_error("name", "Another project had that name, and scripts may still use it for that.")


def _locked(project: Project, verb: str) -> Project:
    if project.name == access.DEFAULT_PROJECT:
        raise Conflict(f"A spec that names no project goes here, so this one cannot be {verb}.")
    return Project.objects.select_for_update().get(pk=project.pk)


@transaction.atomic
def rename(project: Project, name: str) -> None:
    project = _locked(project, "renamed")
    if name == project.name:
        return
    if name.casefold() == access.DEFAULT_PROJECT:
        raise spec_error("name", "That name is for the project which the whole lab shares.")
    check_name_is_free(name, project)
    audit_log.add_subject(project, f"{project} as {name}")
    former = [one for one in (*project.former_names, project.name) if one != name]
    Project.objects.filter(pk=project.pk).update(name=name, former_names=former)


@transaction.atomic
def set_archived(project: Project, archived: bool) -> None:
    project = _locked(project, "archived")
    if archived and project.experiments.filter(runs__state__in=ACTIVE, runs__deleted=None).exists():
        raise Conflict("It has runs that are queued or running. Pause or cancel them first.")
    Project.objects.filter(pk=project.pk).update(archived=archived)
