import json
from contextlib import closing
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import resolve
from django.utils import timezone
from standardwebhooks import Webhook as Verifier

from rlcore.core.errors import SpecError
from tests.rig.processes import wait_for
from tests.rig.receivers import Hooks, Mailbox
from tests.training import tiny_spec
from tests.webapp.series import batch_of
from webapp.benchmarks import control as benchmarks
from webapp.metrics.points import Points
from webapp.notifications import outbox, webhooks
from webapp.notifications.delivery import RETRY_DELAYS, NotificationSender
from webapp.notifications.models import AllowedWebhookPrefix, Notification, Webhook
from webapp.runs import lifecycle
from webapp.runs.models import Event, Run
from webapp.sweeps import control, engine
from webapp.sweeps.models import Sweep
from webapp.worker_interface.payloads import AttemptResult, Outcome

# The senders' threads must see the rows.
sends = pytest.mark.django_db(transaction=True)


@pytest.fixture
def hooks(db):
    with closing(Hooks()) as hooks:
        webhooks.allow(hooks.url)
        yield hooks


@pytest.fixture
def hook(hooks, project):
    return webhooks.add(project, f"{hooks.url}/200")


@pytest.fixture
def seeds(submit, project):
    return lambda count, name="walk": list(
        submit(project=project.name, name=name, seeds=list(range(count))).experiment.runs.order_by("seed")
    )


def written():
    """The new messages."""
    outbox.write_due()
    contents = [notification.content for notification in Notification.objects.all()]
    Notification.objects.all().delete()
    return [
        (
            content["title"],
            content["causes"],
            resolve(content["url"].removeprefix("http://127.0.0.1:8000")).url_name,
        )
        for content in contents
    ]


def send():
    outbox.write_due()
    (post := NotificationSender()).send_due()
    for thread in post.sending.values():
        thread.join()


def test_seeds_that_fail_together_make_one_message_and_the_end_another(hook, seeds, start, settings):
    first, second, third, last = seeds(4)
    start(first).finish_attempt(AttemptResult(outcome=Outcome.SUCCEEDED))
    for run in (second, third):
        start(run).finish_attempt(AttemptResult(outcome=Outcome.FAILED, message="The weights are NaN."))
    settings.NOTIFICATION_SECONDS = 3600
    assert written() == []
    settings.NOTIFICATION_SECONDS = 0
    cause = ["seed 1 and 1 more: The weights are NaN."]
    assert written() == [("2 runs of walk have failed", cause, "experiment")]
    assert written() == []
    lifecycle.cancel(last.id, "someone")
    assert written() == [("walk has ended: 1 succeeded, 2 failed, 1 cancelled", cause, "experiment")]
    assert written() == []


def test_a_failure_that_ends_the_experiment_is_one_message_and_a_retry_none(hook, seeds, start):
    (run,) = seeds(1)
    start(run).finish_attempt(AttemptResult(outcome=Outcome.FAULT, message="The trainer was killed."))
    assert written() == []
    start(run).finish_attempt(AttemptResult(outcome=Outcome.FAILED, message="It raised."))
    assert written() == [("walk has ended: 1 failed", ["seed 0: It raised."], "experiment")]


def test_a_sweep_notifies_of_a_failure_and_of_its_end_but_not_of_each_trial(
    hook, user, project, start, settings
):
    settings.NOTIFICATION_SECONDS = 0
    search = {"sweep": {"space": {"gamma": [0.8, 0.9]}, "concurrency": 2}, "evaluation": {"episodes": 1}}
    control.create(user, tiny_spec(project=project.name, name="gammas", **search))
    engine.advance_all()
    first, second = Run.objects.order_by("experiment__name")
    (job := start(first)).write(batch_of({"eval/return": Points.of([1], [1], [1])}))
    job.finish_attempt(AttemptResult(outcome=Outcome.SUCCEEDED))
    assert written() == []
    start(second).finish_attempt(AttemptResult(outcome=Outcome.FAILED, message="It raised."))
    assert written() == [(f"{second} has failed", ["seed 0: It raised."], "run")]
    engine.advance_all()
    assert Sweep.objects.get().state == "finished"
    assert written() == [("gammas has ended: 1 succeeded, 1 failed", ["seed 0: It raised."], "sweep")]


def test_a_benchmark_notifies_once_and_not_of_each_cell(hook, user, project, start):
    matrix = {"algorithms": ["ppo", "a2c"], "envs": "CartPole-v1"}
    benchmarks.create(user, {"project": project.name, "name": "both", "steps": 16, "benchmark": matrix})
    for run, expected in zip(
        Run.objects.all(), ([], [("both has ended: 2 succeeded", [], "benchmark")]), strict=True
    ):
        start(run).finish_attempt(AttemptResult(outcome=Outcome.SUCCEEDED))
        assert written() == expected


def test_imported_logs_make_no_notification(hook, client, project):
    file = SimpleUploadedFile("progress.csv", b"time/total_timesteps,rollout/ep_rew_mean\n1,2\n")
    assert client.post("/api/v1/imports", {"files": file, "project": project.name}).status_code == 201
    assert written() == []


@sends
def test_a_webhook_is_signed_and_keeps_names_as_text(hooks, hook, seeds, start):
    start(run := seeds(1, "<!channel> & co")[0]).finish_attempt(
        AttemptResult(outcome=Outcome.FAILED, message="It raised.")
    )
    send()
    ((_, headers, body),) = hooks.got
    link = f"http://127.0.0.1:8000/experiments/{run.experiment_id}"
    text = Verifier(hook.secret).verify(body, dict(headers))["text"]
    assert text == f"&lt;!channel&gt; &amp; co has ended: 1 failed\nseed 0: It raised.\n<{link}>"
    assert not Notification.objects.exists()


@sends
def test_the_owner_gets_an_e_mail_unless_they_said_no(signed_in, seeds, start, settings):
    with closing(Mailbox()) as mailbox:
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        settings.EMAIL_URL, settings.EMAIL_HOST, settings.EMAIL_PORT = "smtp://", "127.0.0.1", mailbox.port
        for choice in ({"wants_notifications": "on"}, {}):
            signed_in.post("/account/set-notifications", {"email": "ada@example.org"} | choice)
            start(seeds(1, "行走\nBcc: x@example.org")[0]).finish_attempt(
                AttemptResult(outcome=Outcome.FAILED, message="It raised.")
            )
            send()
        (mail,) = mailbox.got
    assert (mail["To"], mail["Bcc"]) == ("ada@example.org", None)
    assert mail["Subject"].strip() == "[rldeck] 行走 Bcc: x@example.org has ended: 1 failed"
    assert "seed 0: It raised." in mail.get_content()
    assert "http://127.0.0.1:8000/experiments/" in mail.get_content()


@sends
def test_a_clock_that_goes_back_holds_up_no_notification(hooks, hook, seeds, start):
    start(seeds(2)[0]).finish_attempt(AttemptResult(outcome=Outcome.FAILED, message="It raised."))
    an_hour_on = timezone.now() + timedelta(hours=1)
    Event.objects.update(time=an_hour_on)
    outbox.write_due()
    Notification.objects.update(due=an_hour_on)
    send()
    assert len(hooks.got) == 1


@sends
def test_a_receiver_that_hangs_holds_up_no_other(hooks, project, seeds, start):
    for path in ("hang", "200"):
        webhooks.add(project, f"{hooks.url}/{path}")
    post = NotificationSender()
    for number in (1, 2):
        start(seeds(1)[0]).finish_attempt(AttemptResult(outcome=Outcome.SUCCEEDED))
        outbox.write_due()
        wait_for(
            lambda n=number: post.send_due() or [request[0] for request in hooks.got].count("/200") == n,
            "the message",
        )
    assert [request[0] for request in hooks.got].count("/hang") <= 1
    hooks.closing.set()
    wait_for(lambda: post.send_due() or not (Notification.objects.exists() or post.sending), "the rest")


@sends
@pytest.mark.parametrize("status", [500, 307])
def test_a_refusal_is_tried_again_under_one_id_and_then_given_up(hooks, project, user, status):
    webhooks.send_test(webhooks.add(project, f"{hooks.url}/{status}"), user)
    send()
    send()
    assert len(hooks.got) == 1
    while Notification.objects.update(due=timezone.now()):
        send()
    assert [request[0] for request in hooks.got] == [f"/{status}"] * (len(RETRY_DELAYS) + 1)
    assert len({request[1]["webhook-id"] for request in hooks.got}) == 1
    assert json.loads(hooks.got[0][2])["type"] == "test"
    assert f"it answered {status}. Given up" in Webhook.objects.get().outcome


@sends
def test_nothing_is_sent_to_an_address_that_is_no_longer_allowed(hooks, hook, user):
    AllowedWebhookPrefix.objects.all().delete()
    webhooks.send_test(hook, user)
    send()
    assert not hooks.got
    assert "may no longer go there" in Webhook.objects.get().outcome


@pytest.mark.parametrize(
    "url",
    [
        "https://hooks.example.org.example.net/team/a",
        "https://hooks.example.org@example.net/team/a",
        "https://hooks.example.org:8443/team/a",
        "http://hooks.example.org/team/a",
        "https://hooks.example.org/teammate",
        "https://hooks.example.org/team/../a",
        "https://hooks.example.org/team/%2e%2e/a",
        "hooks.example.org/team/a",
        "https://hooks.example.org/team/\0",
    ],
)
def test_a_webhook_must_be_under_an_allowed_address(project, url):
    webhooks.allow("https://hooks.example.org/team")
    assert webhooks.add(project, " https://HOOKS.example.org:443/team/a ")
    with pytest.raises(SpecError):
        webhooks.add(project, url)


def test_seeds_that_are_tracked_one_after_another_end_once(hook, reported, project):
    for seed in range(3):
        reported({}, experiment="walk", seed=seed, project=project.name)
        assert written() == []
    Event.objects.update(time=timezone.now() - timedelta(minutes=6))
    ((title, _, _),) = written()
    assert "3 succeeded" in title
