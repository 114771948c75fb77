"""Before there were roles, every user could change every run and drain any worker. Those users still can."""

from typing import Any

from django.db import migrations

MEMBER = 2


def fill(apps: Any, editor: Any) -> None:
    projects = apps.get_model("runs.Project").objects

    def named(name: object) -> Any:
        return projects.get_or_create(name=str(name or "default").strip())[0]

    snapshots = apps.get_model("runs.Snapshot").objects
    for project in projects.all():
        snapshots.filter(run__experiment__project=project).update(project=project)
    for snapshot in list(snapshots.filter(project=None)):
        snapshots.filter(pk=snapshot.pk).update(project=named(snapshot.plan["spec"].get("project")))
    sweeps = apps.get_model("sweeps.Sweep").objects
    for sweep in list(sweeps.all()):
        sweeps.filter(pk=sweep.pk).update(project=named(sweep.experiment.get("project")))
    for label in ("datasets.Dataset", "publishing.Publication"):
        if (rows := apps.get_model(label).objects).exists():
            rows.update(project=named("default"))
    projects.update(everyone=MEMBER)
    apps.get_model("accounts.User").objects.update(may_drain=True)


class Migration(migrations.Migration):
    dependencies = [
        ("people", "0001_initial"),
        ("accounts", "0003_roles"),
        ("runs", "0004_roles"),
        ("sweeps", "0002_project"),
        ("datasets", "0002_project"),
        ("publishing", "0002_project"),
    ]
    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
