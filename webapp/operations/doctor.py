"""Checks each part that an install depends on, and says how to fix it."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from django.conf import settings
from django.core import checks, mail
from django.db import connection
from redis import RedisError

from webapp.cleanup.files import referenced_keys
from webapp.core import broker, release, schema
from webapp.core.ids import new_id
from webapp.core.retry import first_line
from webapp.core.storage import store
from webapp.notifications.models import Notification
from webapp.workers.inventory import Inventory
from webapp.workers.models import Worker

LOW_BYTES = 2 * 2**30

Verdict = Literal["ok", "warning", "broken"]
Verdicts = Iterator[tuple[Verdict, str]]


class Finding(NamedTuple):
    part: str
    verdict: Verdict
    message: str


def examine() -> Iterator[Finding]:
    yield from (database := list(_run_check("database", _database)))
    parts = {"redis": _redis, "storage": _storage, "scratch": _scratch, "plugins": _plugins, "web": _web}
    if database[-1].verdict != "broken":
        # Programs read these names in `rldeck doctor --json`.
        parts |= {"files": _files, "workers": _workers, "notices": _notifications}
    for part, check in parts.items():
        yield from _run_check(part, check)


def _run_check(part: str, check: Callable[[], Verdicts]) -> Iterator[Finding]:
    try:
        for verdict, message in check():
            yield Finding(part, verdict, message)
    except Exception as error:
        # Whatever goes wrong is the finding, and the other parts are still worth a look.
        yield Finding(part, "broken", first_line(error) or type(error).__name__)


def _database() -> Verdicts:
    schema.check_database()
    yield "ok", f"{connection.display_name}, set up for rldeck {release.name()}."


def _redis() -> Verdicts:
    try:
        scheduled = broker.scheduler_is_alive()
    except RedisError as error:
        yield "broken", f"{first_line(error)} Start `rldeck up`, or check RLDECK_REDIS_URL."
        return
    if scheduled:
        yield "ok", "It answers, and a scheduler is using it."
    else:
        yield "broken", "It answers, but no scheduler is using it. Start one: rldeck manage schedule"


def _storage() -> Verdicts:
    key = f"doctor-{new_id()}.zip"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, key).write_text(key)
        store().put(key, Path(folder, key))
    try:
        whole = b"".join(store().read(key, 0, len(key))) == key.encode()
    finally:
        store().delete(key)
    if not whole:
        yield "broken", "A file came back changed. Check RLDECK_STORAGE_URL."
    elif (free := store().free_bytes()) is None:
        yield "ok", "A file was written, read and deleted."
    else:
        yield _disk_space(free, "for snapshots")


def _scratch() -> Verdicts:
    yield _disk_space(shutil.disk_usage(settings.DATA.path).free, f"in {settings.DATA.path}")


def _disk_space(free: int, where: str) -> tuple[Verdict, str]:
    message = f"{free / 2**30:,.1f} GB free {where}."
    return (
        ("warning", f"Only {message} Runs wait while there is no room to save.")
        if free < LOW_BYTES
        else ("ok", message)
    )


def _plugins() -> Verdicts:
    # Only now, as it loads torch.
    from rlcore.algorithms import registry

    yield "ok", f"{len(registry.algorithms())} algorithms load here."


def _web() -> Verdicts:
    if not settings.PUBLIC_URL:
        yield "ok", "It answers only on this machine. Set RLDECK_PUBLIC_URL to serve a lab."
    elif not settings.PUBLIC_URL.startswith("https:"):
        yield (
            "warning",
            "RLDECK_PUBLIC_URL is not https, so passwords and tokens cross the network in the clear.",
        )
    elif faults := checks.run_checks(tags=[checks.Tags.security], include_deployment_checks=True):
        yield from (("warning", fault.msg) for fault in faults)
    else:
        yield "ok", f"Set up for {settings.PUBLIC_URL}."


def _files() -> Verdicts:
    keys = referenced_keys()
    stored = {key for top in {key.partition("/")[0] for key in keys} for key in store().keys(f"{top}/")}
    # Asked again, as a live install deletes files all the time.
    if missing := sorted((keys - stored) & referenced_keys()):
        yield "broken", f"{len(missing):,} of {len(keys):,} are missing from storage, such as {missing[0]}."
    else:
        yield "ok", f"All {len(keys):,} that the database names are in storage."


def _workers() -> Verdicts:
    workers = list(Worker.objects.online().order_by("name"))
    for worker in workers:
        inventory = Inventory.model_validate(worker.inventory)
        yield from (("warning", f"{worker}: {problem}") for problem in inventory.gpu_problems)
        if worker.release_mismatch:
            yield "warning", worker.release_mismatch
        elif not worker.usage.get("redis_reachable", True):
            yield "warning", f"{worker} cannot reach Redis, so it gets no runs."
        elif not inventory.compiler:
            yield "warning", f"{worker} has no C++ compiler, so it trains more slowly. Install g++ there."
        else:
            yield (
                "ok",
                f"{worker}: {worker.slots} slots, "
                f"{len(inventory.gpus)} GPUs{', draining' * worker.draining}.",
            )
    if all(worker.release_mismatch or worker.draining for worker in workers):
        yield "broken", "None takes runs. Start one: rldeck worker"


def _notifications() -> Verdicts:
    if undelivered := Notification.objects.filter(tries__gt=1).count():
        yield "warning", f"{undelivered:,} could not be delivered yet. The scheduler's log says why."
    if not settings.EMAIL_URL:
        yield "ok", "No e-mail is sent, as RLDECK_EMAIL_URL is not set."
        return
    try:
        with mail.get_connection():
            yield "ok", "The mail server answers."
    except OSError as error:
        yield "warning", f"The mail server at RLDECK_EMAIL_URL does not take us: {first_line(error)}"
