"""What an action on many runs does, and that it says just that."""

import pytest

from tests.webapp.browsers import messages_after
from webapp.runs import lifecycle, listing, playbacks
from webapp.runs.models import Playback, Run
from webapp.runs.playbacks import PlaybackRequest
from webapp.runs.selection import Selection
from webapp.workers.models import Worker


def test_tags_are_removed_in_any_letter_case_and_counted_truly(signed_in, reported):
    for tags in (["Paper"], ["paper", "other"], []):
        reported({}, tags=tags)
    assert messages_after(signed_in, "/chosen/untag", {"all": 1, "tags": "PAPER"}) == [
        "Untagged 2 runs.",
        "1 left as it was. It has no such tag.",
    ]
    assert list(Run.objects.exclude(tags=None).values_list("tags__name", flat=True)) == ["other"]


def test_all_but_these(user, submit):
    first, second = (list(submit(seeds=[0, 1, 2]).experiment.runs.order_by("seed")) for _ in range(2))

    def chosen(**selection):
        return set(Selection(**selection).queryset(user))

    assert chosen(all=True, without=first[0].id) == {*first[1:], *second}
    assert chosen(all=True, without=first[0].experiment_id, runs=first[1].id) == {first[1], *second}
    assert chosen(experiments=second[0].experiment_id, without=second[2].id) == set(second[:2])


def test_resume_all_leaves_a_cancelled_seed_and_says_so(user, signed_in, submit):
    paused, cancelled = (experiment := submit(seeds=[0, 1]).experiment).runs.order_by("seed")
    lifecycle.pause(paused.id, user)
    lifecycle.cancel(cancelled.id, user)
    assert messages_after(signed_in, f"/experiments/{experiment.id}/resume") == [
        "Resumed 1 run.",
        "1 left as it was. A cancelled run is resumed from its own page.",
    ]
    assert list(experiment.runs.order_by("seed").values_list("state", flat=True)) == ["queued", "cancelled"]


def test_a_queued_run_comes_back_from_the_trash_paused_and_that_is_said(signed_in, run):
    messages_after(signed_in, f"/runs/{run.id}/delete")
    assert "1 is paused" in messages_after(signed_in, f"/trash/{run.id}/restore")[0]
    assert Run.objects.get().state == "paused"


@pytest.mark.parametrize(
    ("q", "seeds"),
    [
        ("seed=1.5", []),
        ("seed!=1.5", [1, 2]),
        ("seed>1.5", [2]),
        ("seed<=1.5", [1]),
        ("priority>-0.5", [1, 2]),
    ],
)
def test_a_fraction_is_not_cut_off_in_a_filter(user, submit, q, seeds):
    submit(seeds=[1, 2])
    assert sorted(run.seed for run in listing.runs(user, q=q)) == seeds


def test_an_evaluation_says_that_its_worker_is_drained(user, run, start, save):
    playbacks.queue(save(start(run), run, 16).id, PlaybackRequest(), False, user)
    Worker.objects.update(draining=True)
    playbacks.place()
    assert Playback.objects.get().reason == "Every worker that could play it is drained."


def test_the_audit_log_says_who_deleted_each_of_many_runs(signed_in, reported, project):
    runs = [reported({}, project=project.name) for _ in range(12)]
    signed_in.post("/chosen/delete", {"all": 1})
    for run in runs:
        ((entry, shown, _),) = signed_in.get("/audit-log", {"q": f"delete {run.id}"}).context["rows"]
        assert (entry.who, run.id in shown) == ("researcher", True)
