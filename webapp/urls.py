from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path

from webapp import health
from webapp.accounts import views as accounts
from webapp.api.root import api
from webapp.pages import (
    code,
    compare,
    curves,
    datasets,
    experiments,
    failures,
    imports,
    launch,
    playbacks,
    policies,
    run_list,
    runs,
    snapshots,
    sweeps,
    trash,
    workers,
)

urlpatterns = [
    path("", run_list.run_list, name="runs"),
    path("chosen/<slug:action>", run_list.act, name="chosen-action"),
    path("compare", compare.curves_page, name="compare"),
    path("compare/statistics", compare.statistics_page, name="statistics"),
    path("compare/report", compare.report, name="report"),
    path("curves", curves.curves_json, name="curves"),
    path("curves.csv", curves.curves_csv),
    path("import", imports.import_page, name="import"),
    path("trash", trash.trash_page, name="trash"),
    path("trash/undo", trash.undo, name="undo"),
    path("trash/<slug:run_id>/<slug:action>", trash.act, name="trash-action"),
    path("launch", launch.launch, name="launch"),
    path("launch/preview", launch.preview, name="launch-preview"),
    path("launch/code", launch.take_code, name="launch-code"),
    path("code/<slug:sha256>", code.code_page, name="code"),
    path("sweeps", sweeps.sweep_list, name="sweeps"),
    path("sweeps/<slug:sweep_id>", sweeps.sweep_page, name="sweep"),
    path("sweeps/<slug:sweep_id>/<slug:action>", sweeps.act, name="sweep-action"),
    path("launch/example", launch.example, name="launch-example"),
    path("experiments/<slug:experiment_id>", experiments.experiment_page, name="experiment"),
    path("experiments/<slug:experiment_id>/edit", experiments.edit, name="edit-experiment"),
    path("experiments/<slug:experiment_id>/<slug:action>", experiments.act, name="experiment-action"),
    path("runs/<slug:run_id>", runs.run_page, name="run"),
    path("runs/<slug:run_id>/<slug:action>", runs.act, name="run-action"),
    path("snapshots", snapshots.storage_page, name="snapshots"),
    path("snapshots/<slug:snapshot_id>", snapshots.snapshot_page, name="snapshot"),
    path("snapshots/<slug:snapshot_id>/fork", snapshots.fork, name="fork"),
    path("snapshots/<slug:snapshot_id>/<slug:action>", snapshots.act, name="snapshot-action"),
    path("datasets", datasets.dataset_list, name="datasets"),
    path("datasets/<slug:name>", datasets.dataset_page, name="dataset"),
    path("datasets/<slug:name>/delete", datasets.delete, name="delete-dataset"),
    path("policies", policies.policy_list, name="policies"),
    path("policies/publish", policies.publish, name="publish"),
    path("policies/<slug:group>/<slug:label>", policies.policy_page, name="policy"),
    path("policies/<slug:group>/<slug:label>/<slug:action>", policies.act, name="policy-action"),
    path("playbacks/<slug:playback_id>/delete", playbacks.delete, name="delete-playback"),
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
