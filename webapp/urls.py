from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path

from webapp import health
from webapp.accounts import views as accounts
from webapp.api.root import api
from webapp.pages import experiments, failures, launch, runs, snapshots, workers

urlpatterns = [
    path("", runs.run_list, name="runs"),
    path("launch", launch.launch, name="launch"),
    path("launch/preview", launch.preview, name="launch-preview"),
    path("launch/example", launch.example, name="launch-example"),
    path("experiments/<slug:experiment_id>", experiments.experiment_page, name="experiment"),
    path("experiments/<slug:experiment_id>/<slug:action>", experiments.act, name="experiment-action"),
    path("runs/<slug:run_id>", runs.run_page, name="run"),
    path("runs/<slug:run_id>/<slug:action>", runs.act, name="run-action"),
    path("snapshots", snapshots.storage_page, name="snapshots"),
    path("snapshots/<slug:snapshot_id>/fork", snapshots.fork, name="fork"),
    path("snapshots/<slug:snapshot_id>/<slug:action>", snapshots.act, name="snapshot-action"),
    path("workers", workers.workers_page, name="workers"),
    path("workers/<slug:worker_id>/<slug:action>", workers.act, name="worker-action"),
    path("account", accounts.account, name="account"),
    path("account/tokens", accounts.create_token, name="create-token"),
    path("account/tokens/<int:token_id>/revoke", accounts.revoke_token, name="revoke-token"),
    path("sign-in", LoginView.as_view(template_name="sign_in.html"), name="sign-in"),
    path("sign-in/<str:secret>", accounts.sign_in_by_link),
    path("sign-out", LogoutView.as_view(), name="sign-out"),
    path("api/v1/", api.urls),
    path("healthz", health.healthz),
]

handler400 = failures.bad_request
handler404 = failures.not_found
handler500 = failures.server_error
