"""Success rates, the chosen score and launch warnings, as the server stores and shows them."""

from importlib import import_module

import pytest
from django.apps import apps

from rlcore.spec import own_code
from tests.training import tiny_spec
from webapp.analysis.scores import ScoreOptions, grid
from webapp.core.errors import Forbidden
from webapp.metrics import series
from webapp.metrics.points import Points
from webapp.pages.launch_form import LaunchForm, as_typed
from webapp.runs import playbacks, retention
from webapp.runs.models import Run
from webapp.sweeps import control, preflight

BY_SUCCESS = {"env": "Informative-v0", "evaluation": {"score": "success", "every": 16}}


def test_the_best_snapshot_goes_by_the_score(submit, start, save):
    job = start(run := submit(**BY_SUCCESS))
    saved = [save(job, run, 16, eval_return=1, score=0.9), save(job, run, 32, eval_return=5, score=0.2)]
    assert retention.best(saved) == saved[0]


def test_sweeps_and_statistics_default_to_it(user, submit):
    swept = tiny_spec(**BY_SUCCESS) | {"sweep": {"space": {"gamma": [0.9, 0.99]}}}
    assert preflight.check(user, swept).sweep.search.metric == "eval/success"
    swept["sweep"]["metric"] = "eval/return"
    assert preflight.check(user, swept).sweep.search.metric == "eval/return"
    run = submit(**BY_SUCCESS)
    assert [grid(runs, ScoreOptions()).metric for runs in ([run], [run, submit()])] == [
        "eval/success",
        "eval/return",
    ]


def test_lists_show_and_sort_by_success_only_where_a_run_has_it(submit, client, signed_in):
    runs = [submit(name=name) for name in ("low", "none", "high")]
    assert ">Success<" not in signed_in.get("/runs").text
    for run, rate in ((runs[0], 0.25), (runs[2], 0.75)):
        series.append(run.id, {"eval/success": Points.of([16], [rate], [1])})
    listed = client.get("/api/v1/runs", {"order": "-eval/success"}).json()["items"]
    assert [run["eval_success"] for run in listed] == [0.75, 0.25, None]
    assert signed_in.get("/runs", {"order": "-eval/success"}).text.count('id="by-evalsuccess"') == 1


def test_a_warning_is_in_the_preview_the_reply_and_on_the_runs_page(user, client, signed_in):
    warning = "illegal actions will be played: cem cannot honour them"
    preview = signed_in.post("/launch/preview", {"env": "Taxi-v4", "algorithm": "cem", "offered": "cem"})
    reply = client.post("/api/v1/experiments", tiny_spec("cem", "Taxi-v4"), "application/json").json()
    assert warning in preview.text
    assert warning in reply["warnings"][0]
    assert warning in signed_in.get(f"/runs/{reply['runs'][0]['id']}").text


def test_a_clone_keeps_the_new_keys(user, submit):
    evaluation = {"score": "height", "env_args": {"level": 2}, "deterministic": False, "every": 16}
    rest = {"log_info": {"height": "max"}, "evaluation": evaluation, "stopping": {"target_score": 3}}
    run = submit(env="Informative-v0", **rest)
    form = LaunchForm(user, as_typed(run.spec), 0)
    assert form.check()
    assert form.validation_result.spec == run.spec


@pytest.mark.parametrize(
    "spec",
    [
        {"train_wrappers": ["a:B"]},
        {"Evaluation": {"Env": "a:B"}},
        {"wrappers": [{"minigrid.wrappers:ImgObsWrapper": {"file": "x"}}]},
        {"wrappers": ["minigrid.wrappers:ImgObsWrapper", "a:B"]},
        {"evaluation": {"env_args": {"xml_file": "a"}}},
    ],
)
def test_the_new_keys_need_the_permission_to_run_code(spec, submit):
    with pytest.raises(Forbidden):
        submit(**spec)
    assert not own_code.field_with_code(
        {"wrappers": [{"name": "minigrid.wrappers:ImgObsWrapper", "args": {}}]}
    )


def test_so_does_a_file_in_the_env_args_of_a_later_evaluation(user, run, start, save):
    snapshot = save(start(run), run, 16)
    with pytest.raises(Forbidden):
        playbacks.queue(snapshot.id, playbacks.PlaybackRequest(env_args={"path": "a.xml"}), False, user)


def test_a_stored_run_with_wrappers_says_so_and_is_not_pooled_with_a_new_one(submit, signed_in):
    old, new = submit(), submit(seeds=[1])
    for run, meaning in ((old, {}), (new, {"returns": "own"})):
        run.plan["spec"] |= {"wrappers": [{"name": "a:B", "args": {}}]} | meaning
        Run.objects.filter(pk=run.pk).update(plan=run.plan)
    assert ['id="wrapped-returns"' in signed_in.get(run.get_absolute_url()).text for run in (old, new)] == [
        True,
        False,
    ]
    scores = grid([old, new], ScoreOptions())
    assert len(scores.cells["ppo"]) == 2
    assert "1 of the runs log returns as their wrappers give them" in scores.notes[0]


def test_a_stored_sweep_goes_on_making_trials_as_it_did(user):
    sweeps = [
        control.create(user, tiny_spec(env=env, evaluation={}) | {"sweep": {"space": {"gamma": [0.9, 0.99]}}})
        for env in ("Taxi-v4", "CartPole-v1")
    ]
    import_module("webapp.sweeps.migrations.0005_trials_stay_alike").pin_older_defaults(apps, None)
    for sweep in sweeps:
        sweep.refresh_from_db()
    assert [sweep.experiment.get("action_masks") for sweep in sweeps] == [False, None]


def test_the_statistics_name_an_extension_and_say_where_a_method_is_not_its_papers(submit):
    dqn = {"algorithm": "dqn", "params": {"n_steps": 5}}
    runs = [submit(**dqn), submit(**dqn, extensions=["rnd"]), submit(algorithm="ppo")]
    scores = grid(runs, ScoreOptions())
    assert set(scores.cells) == {"dqn", "dqn + rnd", "ppo"}
    assert [note for note in scores.notes if " on CartPole-v1 has " in note] == [
        "dqn on CartPole-v1 has double Q-learning and 5-step returns."
    ]
