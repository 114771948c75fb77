"""The episodes that actors send for a name."""

from typing import Any, NamedTuple

from django.core.files.uploadedfile import UploadedFile
from django.db.models import QuerySet

from rlcore.core.errors import DatasetError
from webapp.accounts.models import User
from webapp.datasets import storing, summaries
from webapp.datasets.models import DatasetPart, Episode
from webapp.datasets.reader import DatasetSummary
from webapp.datasets.summaries import Returns
from webapp.publishing.models import Publication, Version


class VersionReturns(NamedTuple):
    version: Version
    evaluation: Returns | None
    exploring: Returns | None


def upload(publication: Publication, user: User, actor: str, sent: "UploadedFile[Any]") -> DatasetPart:
    def check_policies(summary: DatasetSummary) -> None:
        known = set(publication.versions.values_list("sha256", flat=True))
        for number, episode in enumerate(summary.episodes):
            if episode.policy_sha256 not in known:
                raise DatasetError(
                    f"Episode {number} is refused: its policy_sha256 is no version of {publication}."
                )

    return storing.upload(user, publication.project, publication.dataset_name, sent, actor, check_policies)


def episodes_of(publication: Publication) -> QuerySet[Episode]:
    hashes = publication.versions.values("sha256")
    return Episode.objects.filter(part__dataset=publication.dataset_id or "", policy_sha256__in=hashes)


def by_version(publication: Publication) -> list[VersionReturns]:
    returns = summaries.returns_by(episodes_of(publication), "policy_sha256", "evaluation")
    return [
        VersionReturns(version, returns.get((version.sha256, True)), returns.get((version.sha256, False)))
        for version in publication.versions.defer("spec")
    ]
