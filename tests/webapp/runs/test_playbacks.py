from datetime import timedelta

import pytest
from django.utils import timezone

from webapp.core.errors import LeaseLost
from webapp.runs import playbacks
from webapp.runs.models import Playback
from webapp.runs.playbacks import PlaybackLease, PlaybackRequest


def test_a_lost_workers_playback_is_played_again_and_its_late_result_ignored(user, run, start, save):
    playback = playbacks.queue(save(start(run), run, 16).id, PlaybackRequest(episodes=2), False, user)
    playbacks.place()
    lost = PlaybackLease(playback.id, 1)
    lost.claim("first")
    with pytest.raises(LeaseLost):
        PlaybackLease(playback.id, 1).claim("second")
    Playback.objects.update(heartbeat=timezone.now() - timedelta(hours=1))
    playbacks.requeue_expired()
    playbacks.place()
    lost.succeed(returns=[1, 1])
    PlaybackLease(playback.id, 2).succeed(returns=[2, 2])
    assert list(Playback.objects.values_list("state", "returns")) == [("succeeded", [2, 2])]


def test_periodic_videos_hold_their_snapshots_only_until_they_are_made(submit, start, save):
    run = submit(videos={"every": 40}, snapshots={"keep": "none"})
    job = start(run)
    for step in (20, 48, 64, 80, 100, 110):
        save(job, run, step)
    assert [playback.step for playback in run.playbacks.all()] == [48, 80]
    assert [snapshot.step for snapshot in run.snapshots.all()] == [48, 80, 100, 110]
    playbacks.place()
    assert list(Playback.objects.values_list("state", flat=True)) == ["running", "queued"]
    PlaybackLease(run.playbacks.first().id, 1).succeed(returns=[9])
    assert [snapshot.step for snapshot in run.snapshots.all()] == [80, 100, 110]


def test_a_playback_that_no_worker_can_play_says_so(user, submit, start, save):
    run = submit(env="Acrobot-v1")
    playbacks.queue(save(start(run), run, 16).id, PlaybackRequest(), True, user)
    playbacks.place()
    assert Playback.objects.get().reason == "No worker that takes jobs has ppo and Acrobot-v1."
