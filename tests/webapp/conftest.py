import numpy as np
import pytest
from django.test import Client

from tests.training import tiny_spec
from tests.webapp.world import snapshot_file, world  # noqa: F401
from webapp.accounts.credentials import issue_token
from webapp.accounts.models import User
from webapp.core.ids import new_id
from webapp.metrics.points import Points
from webapp.people.members import get_or_create_project
from webapp.projects.models import Membership
from webapp.runs import external, launch, lifecycle
from webapp.runs.models import Snapshot
from webapp.worker_backend.server import DirectServer
from webapp.worker_interface.payloads import RunProgress, SnapshotInfo, WriteBatch
from webapp.workers.inventory import Inventory
from webapp.workers.models import Worker
from worker.job_client import JobClient


@pytest.fixture
def user(db):
    return User.objects.create_user("researcher")


@pytest.fixture
def client(user):
    return Client(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {issue_token(user, 'test')}"})


@pytest.fixture
def person(db):
    """A new user's browser, with the user as `user`."""

    def person(name, project=None, role=None, **fields):
        browser = Client()
        browser.user = User.objects.create_user(name, **fields)
        browser.force_login(browser.user)
        if project:
            Membership.objects.create(project=project, user=browser.user, role=role)
        return browser

    return person


@pytest.fixture
def project(user):
    """A private one, of which `user` is the admin."""
    return get_or_create_project(user, "walking")


@pytest.fixture
def project_page(project):
    return project.get_absolute_url()


@pytest.fixture
def admin(person):
    return person("boss", is_superuser=True)


@pytest.fixture
def signed_in(user):
    browser = Client()
    browser.force_login(user)
    return browser


@pytest.fixture
def worker(db):
    inventory = Inventory(cpus=2, memory=2**34, algorithms=["ppo"], envs=["CartPole-v1"])
    return Worker.objects.create(name="one", slots=2, inventory=inventory.model_dump())


@pytest.fixture
def submit(user):
    return lambda **spec: launch.submit(user, tiny_spec(**spec)).runs.first()


@pytest.fixture
def run(submit):
    return submit()


@pytest.fixture
def start(worker):
    """Opens and claims a run's next attempt, as the scheduler and a worker would."""

    def start(run):
        lifecycle.open_attempts({run.id: (worker, "")})
        run.refresh_from_db()
        job = JobClient(DirectServer(), "run", run.id, run.attempt)
        snapshots = job.call(job.server.claim_run).snapshots
        job.call(job.server.begin_attempt, next(iter(snapshots), None), {})
        return job

    return start


@pytest.fixture
def save():
    """Registers a snapshot that has no file."""

    def save(job, run, step, **fields):
        file = {"file_name": new_id(), "size": 1, "sha256": "", "weights_sha256": "", "format_version": 1}
        info = SnapshotInfo(**file, plan=run.plan, runtime={}, step=step, **fields)
        job.write(WriteBatch(snapshots=[info], progress=RunProgress(step=step)))
        return Snapshot.objects.get(key__endswith=info.file_name)

    return save


@pytest.fixture
def reported(user):
    """An external run with these values of each metric, ten steps and one second apart."""

    def reported(metrics, state="succeeded", name="run", **described):
        run = external.create(user, external.ExternalRun(name=name, **described))
        counts = {metric: np.arange(1, len(values) + 1) for metric, values in metrics.items()}
        run.began = 1e9
        external.store(
            run,
            {
                metric: Points.of(10 * indices, metrics[metric], 1e9 + indices)
                for metric, indices in counts.items()
            },
        )
        if state != "running":
            external.finish(run.id, external.RunFinish(state=state), user)
        run.refresh_from_db()
        return run

    return reported
