"""Names, notes and tags: what users may change without changing a run. Its spec keeps the original ones."""

from collections.abc import Sequence
from typing import Annotated

from django.db import transaction
from pydantic import Field, StringConstraints

from rlcore.core.errors import spec_error
from rlcore.core.fields import NO_NUL, StrictModel
from rlcore.spec.experiment import MAX_TAGS, Label
from webapp.core.errors import Conflict
from webapp.runs import lifecycle
from webapp.runs.models import Experiment, Run, Tag

Notes = Annotated[str, StringConstraints(strip_whitespace=True, max_length=20_000), NO_NUL]
OptionalLabel = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200), NO_NUL]


class ExperimentLabels(StrictModel):
    name: Label | None = None
    notes: Notes | None = None


class RunLabels(StrictModel):
    name: OptionalLabel | None = Field(None, description="Run name. If empty, the run is named by its seed.")
    notes: Notes | None = None
    tags: tuple[Label, ...] | None = Field(
        None, max_length=MAX_TAGS, description="Tags, which replace the present ones."
    )


def change_experiment(experiment_id: str, labels: ExperimentLabels) -> None:
    Experiment.objects.visible().get(pk=experiment_id)
    Experiment.objects.filter(pk=experiment_id).update(**labels.model_dump(exclude_none=True))


@transaction.atomic
def change_run(run_id: str, labels: RunLabels) -> None:
    run = lifecycle.locked(run_id)
    if labels.name == "" and run.seed is None:
        raise spec_error("name", "The run has no seed to be named by, so it needs a name.")
    Run.objects.filter(pk=run_id).update(**labels.model_dump(include={"name", "notes"}, exclude_none=True))
    if labels.tags is not None:
        run.tags.all().delete()
        Tag.objects.bulk_create(Tag(run=run, name=name) for name in dict.fromkeys(labels.tags))


@transaction.atomic
def add_tags(run_id: str, names: Sequence[str]) -> None:
    """A filter takes tags in any letter case, and so does this."""
    run = lifecycle.locked(run_id)
    held = {tag.name.casefold() for tag in run.tags.all()}
    if not (new := {name.casefold(): name for name in names if name.casefold() not in held}):
        raise Conflict("It has that tag already.")
    Tag.objects.bulk_create(Tag(run=run, name=name) for name in new.values())
    if run.tags.count() > MAX_TAGS:
        raise spec_error("tags", f"A run may have {MAX_TAGS} tags at most.")


def remove_tags(run_id: str, names: Sequence[str]) -> None:
    unwanted = {name.casefold() for name in names}
    if not (held := [tag.pk for tag in Tag.objects.filter(run=run_id) if tag.name.casefold() in unwanted]):
        raise Conflict("It has no such tag.")
    Tag.objects.filter(pk__in=held).delete()
