import pytest

from webapp.pages.launch_form import LaunchForm, as_typed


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
        assert {problem.field for problem in chosen.problems} == {"dataset"} & chosen.fields.keys(), name


@pytest.mark.extra("box2d")
def test_the_environments_arguments_count(user):
    form = LaunchForm(user, {"env": "LunarLander-v3", "env_args": "{continuous: true}"}, 0)
    assert form.offer.recommended == "sac"


def test_a_launch_never_swaps_the_algorithm_that_was_sent(user):
    form = LaunchForm(user, {"env": "Pendulum-v1", "algorithm": "dqn", "offered": "ppo dqn"}, 0)
    assert not form.check()
    assert "dqn cannot train on Pendulum-v1" in form.fields["algorithm"].error


def test_a_half_typed_environment_leaves_the_offer_alone(user):
    form = LaunchForm(user, {"env": "Pendu", "algorithm": "dqn", "offered": "ppo dqn"}, 0, refit=True)
    assert (form.offer.changed, form.data["algorithm"]) == (False, "dqn")


def test_a_clone_keeps_a_linear_policy_stacked_frames_and_its_stopping_rule(user, submit):
    rest = {"frame_stack": 2, "stopping": {"patience": 3}, "evaluation": {}}
    run = submit(algorithm="cem", env="Acrobot-v1", params={"net_arch": []}, **rest)
    form = LaunchForm(user, as_typed(run.spec), 0)
    assert form.check()
    assert form.validation_result.spec == run.spec


def test_the_form_reads_what_people_type(user):
    form = LaunchForm(
        user,
        {"steps": "1,000,000", "name": "1e-4", "params.net_arch": "32, 32", "evaluation.episodes": "3"},
        0,
    )
    assert form.check()
    assert form.data == {
        "name": "1e-4",
        "algorithm": "ppo",
        "env": "CartPole-v1",
        "steps": 1_000_000,
        "seeds": [0],
        "params": {"net_arch": "32, 32"},
        "evaluation": {"episodes": 3},
    }


def test_another_environment_swaps_the_preset_and_keeps_what_was_typed(user):
    typed = {name: field.value for name, field in LaunchForm(user, {}, 0).fields.items()} | {
        "shown": "ppo CartPole-v1"
    }
    form = LaunchForm(user, typed | {"env": "FrozenLake-v1", "params.n_epochs": "3"}, 0)
    assert (form.data["params"], form.fields["params.n_envs"].value) == ({"n_epochs": 3}, "1")
    assert "params" not in LaunchForm(user, typed | {"algorithm": "dqn", "params.n_steps": "3"}, 0).data


def test_a_clone_keeps_its_extensions_networks_and_optimizer(user, submit):
    params = {"net_arch": {"pi": [4], "vf": [8, 8]}, "optimizer": "adamw", "optimizer_args": {"eps": 0.1}}
    rest = {"extensions": [{"rnd": {"scale": 0.5}}, "icm"], "evaluation": {}}
    run = submit(params=params | {"target_kl": 0.1, "ortho_init": False, "weight_decay": 0}, **rest)
    form = LaunchForm(user, as_typed(run.spec), 0)
    assert form.check()
    assert form.validation_result.spec == run.spec


def test_the_fields_of_an_extension_that_was_removed_do_not_bring_it_back(user):
    form = LaunchForm(user, {"extensions": "icm", "extensions.rnd.scale": "0.5"}, 0)
    assert form.check()
    assert [entry["name"] for entry in form.validation_result.spec["extensions"]] == ["icm"]
