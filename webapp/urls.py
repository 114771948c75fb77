from django.contrib.auth.views import LogoutView
from django.urls import path
from django.views.generic import RedirectView

from webapp.api import health
from webapp.api.health import metrics
from webapp.api.root import api
from webapp.http import error_pages
from webapp.pages import (
    account,
    audit,
    code,
    compare,
    curves,
    datasets,
    experiments,
    figure,
    forks,
    imports,
    lab,
    launch,
    playbacks,
    policies,
    projects,
    report,
    run_list,
    runs,
    sign_in,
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
    path("compare/figure", figure.figure_page, name="figure"),
    path("compare/report", report.report, name="report"),
    path("compare/share", report.share, name="share"),
    path("shared/<slug:secret>", report.shared, name="shared"),
    path("curves", curves.curves_json, name="curves"),
    path("curves.csv", curves.curves_csv),
    path("import", imports.import_page, name="import"),
    path("trash", trash.trash_page, name="trash"),
    path("trash/undo", trash.undo, name="undo"),
    path("trash/<slug:run_id>/<slug:action>", trash.act, name="trash-action"),
    path("launch", launch.launch, name="launch"),
    path("launch/preview", launch.preview, name="launch-preview"),
    # An address that release 0.2.0 left in browsers' histories.
    path("launch/code", RedirectView.as_view(pattern_name="launch")),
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
    path("snapshots/<slug:snapshot_id>/fork", forks.fork, name="fork"),
    path("snapshots/<slug:snapshot_id>/<slug:action>", snapshots.act, name="snapshot-action"),
    path("datasets", datasets.dataset_list, name="datasets"),
    path("datasets/<slug:name>", datasets.dataset_page, name="dataset"),
    path("datasets/<slug:name>/<slug:action>", datasets.act, name="dataset-action"),
    path("policies", policies.policy_list, name="policies"),
    path("policies/publish", policies.publish, name="publish"),
    path("policies/<slug:group>/<slug:label>", policies.policy_page, name="policy"),
    path("policies/<slug:group>/<slug:label>/<slug:action>", policies.act, name="policy-action"),
    path("playbacks/<slug:playback_id>/delete", playbacks.delete, name="delete-playback"),
    path("workers", workers.workers_page, name="workers"),
    path("workers/tokens/<slug:action>", workers.act_on_tokens, name="worker-token-action"),
    path("workers/<slug:worker_id>/<slug:action>", workers.act, name="worker-action"),
    path("projects", projects.project_list, name="projects"),
    path("projects/new", projects.make, name="make-project"),
    path("projects/<slug:project_id>", projects.project_page, name="project"),
    path("projects/<slug:project_id>/<slug:action>", projects.act, name="project-action"),
    path("lab", lab.lab_page, name="lab"),
    path("lab/<slug:action>", lab.act, name="lab-action"),
    path("audit-log", audit.audit_log_page, name="audit-log"),
    # Its deprecated address.
    path("record", audit.audit_log_page),
    path("account", account.account, name="account"),
    path("account/<slug:action>", account.act, name="account-action"),
    path("sign-in", sign_in.by_password, name="sign-in"),
    path("sign-in/<str:secret>", sign_in.by_link),
    path("invitation/<slug:secret>", sign_in.by_invitation, name="invitation"),
    # django-allauth finds these two by their names.
    path("sso/<slug:provider_id>", sign_in.to_provider, name="openid_connect_login"),
    path("sso/<slug:provider_id>/callback", sign_in.from_provider, name="openid_connect_callback"),
    path("sign-out", LogoutView.as_view(), name="sign-out"),
    path("api/v1/", api.urls),
    path("healthz", health.healthz),
    path("metrics", metrics),
]

handler400 = error_pages.bad_request
handler403 = error_pages.permission_denied
handler404 = error_pages.not_found
handler500 = error_pages.server_error
