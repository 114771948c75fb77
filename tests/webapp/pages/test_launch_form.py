import numpy as np
import pytest
from gymnasium import spaces

from rlcore.envs.space_json import space_in_words, to_json
from rlcore.spec import text
from tests.webapp.browsers import messages_after
from webapp.code import permissions
from webapp.pages.launch_form import LaunchForm
from webapp.pages.launch_sources import cloned, first_values
from webapp.runs import launch, lifecycle
from webapp.runs.models import Experiment, Run, Snapshot
from webapp.worker_interface.payloads import AttemptResult, Outcome


@pytest.mark.parametrize(
    ("env", "first", "fit", "unfit"),
    [
        ("cartpole", "ppo", {"dqn", "acer", "discrete-sac", "cma-es"}, {"sac", "td3"}),
        ("Pendulum-v1", "sac", {"ppo", "tqc", "cem"}, {"dqn", "acer", "discrete-sac"}),
        pytest.param("LunarLander-v3", "ppo", {"dqn"}, {"sac"}, marks=pytest.mark.extra("box2d")),
        pytest.param("HalfCheetah-v5", "sac", {"redq"}, {"dqn"}, marks=pytest.mark.extra("mujoco")),
        pytest.param("ALE/Pong-v5", "ppo", {"rainbow"}, {"sac", "cma-es"}, marks=pytest.mark.extra("atari")),
        ("rldeck/BitFlipping-v0", "dqn", {"ppo"}, {"sac"}),
        ("rldeck/CartPoleNoVel-v1", "recurrent-ppo", {"ppo"}, {"sac"}),
    ],
)
def test_the_form_offers_what_fits_with_the_recommended_one_first_and_chosen(user, env, first, fit, unfit):
    form = LaunchForm(user, {"env": env}, 0)
    assert form.offer.names[0] == form.data["algorithm"] == first
    assert (fit | unfit) & set(form.offer.names) == fit
    assert form.algorithm.preset_env
    for name in form.offer.names:
        chosen = LaunchForm(user, {"env": env, "algorithm": name}, 0)
        chosen.check()
        # Only the user can say these.
        asked = {
            key for key in {"dataset", "params.cost_key"} & chosen.fields.keys() if chosen.fields[key].basic
        }
        assert {problem.field for problem in chosen.problems} == asked, name


@pytest.mark.extra("box2d")
def test_the_environments_arguments_count(user):
    form = LaunchForm(user, {"env": "LunarLander-v3", "env_args": "{continuous: true}"}, 0)
    assert form.offer.recommended == "sac"


def read(user, typed):
    form = LaunchForm(user, typed, 0)
    assert form.check(), form.problems
    return form


def clone(user, run, **changes):
    return read(user, cloned(user, Run.objects.get(pk=run.pk)) | changes).validation_result.spec


def test_an_algorithm_that_was_chosen_is_never_swapped_and_one_that_was_ticked_is(user):
    typed = {"env": "Pendulum-v1", "algorithm": "dqn"}
    form = LaunchForm(user, typed, 0)
    assert (form.check(), "dqn" in form.offer.names) == (False, True)
    assert "dqn cannot train on Pendulum-v1" in form.fields["algorithm"].error
    assert read(user, typed | {"derived_algorithm": "dqn"}).data["algorithm"] == "sac"


def test_a_half_typed_environment_leaves_the_offer_alone(user):
    typed = {"env": "Pendu", "algorithm": "dqn", "derived_algorithm": "dqn", "offered": "ppo dqn"}
    form = LaunchForm(user, typed, 0)
    assert (form.offer.names, form.data["algorithm"]) == (["ppo", "dqn"], "dqn")


def test_the_form_reads_what_people_type(user):
    typed = {"steps": "1,000,000", "name": "1e-4", "params.net_arch": "32, 32", "evaluation.episodes": "3"}
    assert read(user, typed).data == {
        "name": "1e-4",
        "algorithm": "ppo",
        "env": "CartPole-v1",
        "steps": 1_000_000,
        "seeds": [0],
        "params": {"net_arch": "32, 32"},
        "evaluation": {"episodes": 3},
    }


def test_a_field_holds_only_what_was_typed_and_shows_what_is_derived(user):
    fields = read(user, {"env": "Pendulum-v1", "steps": "3000"}).fields
    assert {name: field.value for name, field in fields.items() if field.value} == {
        "env": "Pendulum-v1",
        "steps": "3000",
    }
    derived = ("name", "evaluation.every", "evaluation.max_length", "params.learning_rate")
    assert [fields[name].default for name in derived] == ["sac-pendulum-v1", "300", "200", "0.001"]


def test_what_was_typed_for_another_algorithm_or_tab_is_kept_and_not_launched(user):
    typed = {"tab": "algorithm", "algorithm": "dqn", "params.n_epochs": "3", "params.gamma": "0.5"}
    form = read(user, typed | {"command": "python a.py", "sweep.space": "gamma: [1]", "elements": "x"})
    assert (form.data["params"], form.data.keys() & {"command", "sweep"}) == ({"gamma": 0.5}, set())
    assert [(field.name, field.value) for field in form.unused] == [("params.n_epochs", "3")]
    assert form.of_other_tabs == {"command": "python a.py", "sweep.space": "gamma: [1]"}


def test_the_fields_of_an_extension_that_was_removed_do_not_bring_it_back(user):
    form = read(user, {"extensions": "icm", "extensions.rnd.scale": "0.5"})
    assert [entry["name"] for entry in form.validation_result.spec["extensions"]] == ["icm"]


@pytest.fixture(params=["recorded", "older"])
def launched(request, user):
    """Release 0.2.0 kept no record of what was typed."""

    def launched(spec):
        experiment = launch.submit(user, spec)
        if request.param == "older":
            Experiment.objects.update(given="")
        return experiment.runs.get()

    return launched


@pytest.mark.parametrize(
    "rest",
    [
        {"algorithm": "cem", "params": {"net_arch": []}, "frame_stack": 2, "stopping": {"patience": 3}},
        {
            "params": {"net_arch": {"pi": [4], "vf": [8, 8]}, "optimizer": "adamw", "Activation": "ReLU"}
            | {"optimizer_args": {"eps": 0.1}, "target_kl": 0.1, "ortho_init": False, "weight_decay": 0},
            "extensions": [{"rnd": {"scale": 0.5}}, "icm"],
        },
        {"name": "mine", "project": "other", "tags": ["a", "b"], "priority": 3, "seeds": [7]},
    ],
    ids=["linear policy", "extensions", "labels"],
)
def test_a_clone_with_nothing_changed_has_the_same_spec(user, launched, rest):
    run = launched({"algorithm": "ppo", "env": "Acrobot-v1", "steps": 5000} | rest)
    assert clone(user, run) == run.spec


def test_a_clone_derives_afresh_and_keeps_what_was_typed(user, launched):
    typed = {"params": {"gamma": 0.5}, "snapshots": {"every": 7}}
    run = launched({"algorithm": "ppo", "env": "Pendulum-v1", "steps": 20_000} | typed)
    fresh = {"algorithm": "ppo", "env": "CartPole-v1", "steps": 1_000_000}
    spec = clone(user, run, env="CartPole-v1", steps="1e6")
    assert spec == launch.submit(user, fresh | typed).spec
    assert (spec["evaluation"]["max_length"], spec["evaluation"]["every"]) == (500, 100_000)


def test_a_value_that_was_typed_stays_though_it_equals_the_derived_one(user, signed_in):
    signed_in.post("/launch", {"env": "Pendulum-v1", "algorithm": "ppo", "evaluation.max_length": "200"})
    spec = clone(user, Run.objects.get(), env="CartPole-v1")
    assert spec["evaluation"]["max_length"] == 200
    assert spec["steps"] == int(read(user, {}).fields["steps"].default)


def test_a_clone_a_fork_and_the_spec_panel_have_the_present_name_and_budget(
    user, signed_in, run, start, save
):
    snapshot = save(job := start(run), run, 16)
    job.finish_attempt(AttemptResult(outcome=Outcome.STOPPED))
    lifecycle.pause(run.id, user)
    lifecycle.resume(run.id, user, 999)
    lifecycle.set_priority(run.id, user, 4)
    Experiment.objects.update(name="renamed")
    now = {"name": "renamed", "steps": 999, "priority": 4}
    assert now.items() <= clone(user, run).items()
    for path in (run.get_absolute_url(), run.experiment.get_absolute_url()):
        assert now.items() <= text.parse(signed_in.get(path).context["spec"].encode(), "yaml").items()
    assert launch.fork(user, Snapshot.objects.get(pk=snapshot.pk), {}).name == "renamed from 16"


def test_a_run_from_a_snapshot_shows_its_networks_and_has_its_environment(user, submit, start, save):
    run = submit(params={"net_arch": [32, 32]}, frame_stack=2)
    form = read(user, first_values(user, {"start_from": save(start(run), run, 16).id}))
    assert (form.fields["params.net_arch"].default, form.data["frame_stack"]) == ("[32, 32]", 2)


def test_a_fork_derives_how_often_it_saves_and_does_not_stop_again_at_once(user, signed_in, start, save):
    spec = {"algorithm": "ppo", "env": "CartPole-v1", "steps": 2000, "evaluation": {"every": 100}}
    run = launch.submit(user, spec | {"stopping": {"target_return": 5}}).runs.get()
    snapshot = save(job := start(run), run, 100)
    job.finish_attempt(AttemptResult(outcome=Outcome.SUCCEEDED, message="It reached its target."))
    path = f"/snapshots/{snapshot.id}/fork"
    assert "target_return 5" in signed_in.get(path).text
    for typed in ({}, {"stops_early": "on"}):
        signed_in.post(path, {"steps": "1,000,000", "params.learning_rate": "1e-3"} | typed)
    lifted, kept = (fork.spec for fork in Run.objects.exclude(origin=None).order_by("created"))
    assert ("stopping" in lifted, kept["stopping"]["target_return"]) == (False, 5)
    assert (lifted["snapshots"]["every"], lifted["evaluation"]["every"]) == (100_000, 100)


def test_a_misspelt_placeholder_is_refused_by_the_form_and_warned_of_elsewhere(user):
    permissions.grant(user, True)
    command = "python a.py --lr={lrr} --seed {seed} --format 'x{y}'"
    form = LaunchForm(user, {"command": command, "params": "lr: 0.1"}, 0)
    assert (form.check(), form.fields["command"].error[-16:]) == (False, "Did you mean lr?")
    assert launch.submit(user, form.data).warnings == [form.fields["command"].error]


def test_the_preview_has_the_work_the_time_and_a_budget_that_is_a_slip(user, signed_in, submit):
    def preview(steps):
        return signed_in.post("/launch/preview", {"steps": steps, "seed_count": "3"}).context["form"]

    assert (preview("3000").workload[:3], preview("3000").times_the_preset) == ((3, 9000, None), None)
    for env, seconds in [("CartPole-v1", 10), ("Acrobot-v1", 999)]:
        finished = {"state": "succeeded", "attempt": 1, "step": 1000, "running_seconds": seconds}
        Run.objects.filter(pk=submit(env=env).pk).update(**finished)
    assert preview("3000").workload == (3, 9000, 30, 90, 1)
    assert preview("3000100000").times_the_preset == 30_001


def test_what_was_not_previewed_is_not_launched(signed_in):
    previewed = signed_in.post("/launch/preview", {"steps": "3000"}).context["form"].previewed
    assert "out of date" in messages_after(signed_in, "/launch", {"steps": "3001", "previewed": previewed})[0]
    signed_in.post("/launch", {"steps": "3000", "previewed": previewed})
    assert Run.objects.get().steps == 3000


@pytest.mark.parametrize(
    ("space", "words"),
    [
        (spaces.Box(-2, 2, (1,)), "1 number from -2 to 2"),
        (spaces.Box(-np.inf, np.inf, (17,)), "17 numbers"),
        (spaces.Box(0, 255, (4, 84, 84), np.uint8), "4 by 84 by 84 bytes"),
        (spaces.Dict(goal=spaces.MultiBinary(3), cell=spaces.Discrete(25)), "cell: one of 25; goal: 3 flags"),
    ],
)
def test_spaces_are_shown_in_words(space, words):
    assert sorted(space_in_words(to_json(space)).split("; ")) == words.split("; ")
