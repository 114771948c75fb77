import pytest

from tests.webapp.browsers import messages_after, post
from webapp.benchmarks.models import Benchmark
from webapp.metrics import series
from webapp.metrics.points import Points
from webapp.runs import trash
from webapp.runs.models import Experiment, Run
from webapp.scheduler import queue

MATRIX = {
    "algorithms": ["ppo", "dqn"],
    "variants": {"PPO, myopic": {"algorithm": "ppo", "params": {"gamma": 0.5}}},
    "envs": ["CartPole-v1", {"env": "Pendulum-v1", "steps": 2000}],
}
SPEC = {"name": "control", "steps": 1000, "seeds": [0, 2], "benchmark": MATRIX}


@pytest.fixture
def made(client):
    reply = post(client, "/benchmarks", SPEC)
    assert reply.status_code == 201, reply.text
    return reply.json()


def runs_of(cell):
    return Run.objects.filter(experiment=cell["experiment"]).order_by("seed")


def test_each_cell_is_an_experiment_with_its_own_preset(client, made):
    specs = {
        (cell["variant"], cell["env"]): runs_of(cell)[0].spec for cell in made["cells"] if cell["experiment"]
    }
    for algorithm, env, steps in [
        ("ppo", "CartPole-v1", 1000),
        ("dqn", "CartPole-v1", 1000),
        ("ppo", "Pendulum-v1", 2000),
    ]:
        alone = post(
            client, "/experiments/check", {"algorithm": algorithm, "env": env, "steps": steps}
        ).json()
        assert (specs[algorithm, env]["params"], specs[algorithm, env]["steps"]) == (
            alone["spec"]["params"],
            steps,
        )
    assert specs["PPO, myopic", "Pendulum-v1"]["params"] == specs["ppo", "Pendulum-v1"]["params"] | {
        "gamma": 0.5
    }
    (left_out,) = (cell for cell in made["cells"] if cell["skipped"])
    assert (left_out["variant"], left_out["env"], made["counts"]) == ("dqn", "Pendulum-v1", {"queued": 10})
    assert [run.seed for run in queue.waiting()] == [0] * 5 + [2] * 5


def test_a_check_launches_nothing_and_a_repeat_launches_once(client):
    size = post(client, "/benchmarks/check", SPEC).json()
    assert (size["cells"], size["runs"], size["steps"], Run.objects.count()) == (5, 10, 14_000, 0)
    assert size["warnings"][0].startswith("dqn is left out on Pendulum-v1.")
    for _ in range(2):
        client.post("/api/v1/benchmarks", SPEC, "application/json", headers={"Idempotency-Key": "one"})
    assert (Benchmark.objects.count(), Run.objects.count()) == (1, 10)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"envs": ["CartPol-v1"]}, "Did you mean CartPole-v1?"),
        ({"envs": ["CartPole-v1"] * 2}, "listed twice"),
        ({"envs": [{"steps": 5}]}, "Each needs an id"),
        ({"envs": ["Pendulum-v1"]}, "For dqn on Pendulum-v1"),
        ({"algorithms": ["ppo", "PPO"]}, "Two rows would be named ppo"),
        ({"algorithms": [], "variants": {}}, "Give 1 to 16"),
        (
            {"variants": {"x": {"algorithm": "ppo", "params": {"gama": 1}}}},
            "For x on CartPole-v1: Unknown key",
        ),
        ({"variants": {"x": {"algorithm": "ppo", "Env_Args": {"g": 1}}}}, "another task"),
        ({"variants": {"x": {"algorithm": "ppo", "seeds": [9]}}}, "for the whole benchmark"),
        ({"bounds": {"Cartpole-v1": [0, 1]}}, "Did you mean CartPole-v1?"),
        ({"bounds": "published"}, "not for CartPole-v1"),
    ],
)
def test_a_fault_is_named_and_launches_nothing(client, change, cause):
    reply = post(client, "/benchmarks", SPEC | {"benchmark": MATRIX | change})
    assert (reply.status_code, cause in reply.json()["detail"], Run.objects.count()) == (422, True, 0), (
        reply.text
    )


def test_seeds_are_added_to_every_cell_as_seeds_of_the_same_method(client, made):
    before = {run.config_hash for run in Run.objects.all()}
    grown = post(client, f"/benchmarks/{made['id']}/seeds", {"seeds": 2}).json()
    assert (grown["seeds"], Experiment.objects.count()) == ([0, 2, 1, 3], 5)
    assert {run.config_hash for run in Run.objects.all()} == before
    first, added, *_ = runs_of(grown["cells"][0])
    assert added.plan == first.plan | {"spec": first.spec | {"seeds": [1]}}
    assert "1,000 at most" in post(client, f"/benchmarks/{made['id']}/seeds", {"seeds": 200}).text


def test_one_action_reruns_what_failed_was_cancelled_or_was_deleted(client, signed_in, user, made):
    path, (first, second, *_) = f"/benchmarks/{made['id']}", made["cells"]
    assert "None of its runs has failed" in post(client, f"{path}/rerun").text
    assert messages_after(signed_in, f"{path}/cancel") == ["Cancelled 10 runs."]
    Run.objects.filter(seed=0).update(state="failed")
    trash.delete(runs_of(first)[0].id, user)
    for run in runs_of(second):
        trash.delete(run.id, user)
        trash.purge(run.id)
    assert [cell["missing"] for cell in client.get(f"/api/v1{path}").json()["cells"][:3]] == [[0], [0, 2], []]
    assert "Rerun 10 failed or missing" in signed_in.get(path).text
    assert messages_after(signed_in, f"{path}/rerun") == ["Queued 10 runs."]
    again = client.get(f"/api/v1{path}").json()
    assert (again["counts"], [run.seed for run in runs_of(again["cells"][1])]) == ({"queued": 10}, [0, 2])


def test_its_matrix_aggregates_and_differences_are_of_its_scores(client, signed_in):
    matrix = {
        "algorithms": ["ppo", "a2c"],
        "envs": ["CartPole-v1", "Acrobot-v1"],
        "bounds": {"CartPole-v1": [0, 100]},
    }
    made = post(client, "/benchmarks", {"steps": 1000, "seeds": [0, 1, 2], "benchmark": matrix}).json()
    for run in Run.objects.all():
        score = run.seed + 10 * (run.spec["algorithm"] == "a2c")
        series.append(run.id, {"eval/return": Points.of([1000], [score], [1])})
    Run.objects.update(state="succeeded")
    Experiment.objects.filter(pk=made["cells"][0]["experiment"]).update(name="renamed")
    done = client.get(f"/api/v1/benchmarks/{made['id']}").json()
    assert [cell["result"]["scores"] for cell in done["cells"]] == [[0, 1, 2]] * 2 + [[10, 11, 12]] * 2
    assert [(env["low"], env["high"]) for env in done["statistics"]["environments"]] == [(0, 12), (0, 100)]
    assert [(pair["method"], pair["over"], pair["supported"]) for pair in done["differences"]] == [
        ("a2c", "ppo", True)
    ]
    assert ">supported<" in signed_in.get(f"/benchmarks/{made['id']}").text
    assert client.delete(f"/api/v1/benchmarks/{made['id']}").status_code == 204
    assert Run.objects.count() == 12


def test_one_environment_with_two_sets_of_arguments_is_two_columns(client):
    envs = [{"env": "Pendulum-v1", "env_args": {"g": g}} for g in (5, 10)]
    made = post(
        client, "/benchmarks", {"steps": 1000, "benchmark": {"algorithms": "sac", "envs": envs}}
    ).json()
    assert made["envs"] == ["Pendulum-v1, env_args.g=5", "Pendulum-v1, env_args.g=10"]
    assert sorted(env["name"] for env in made["statistics"]["environments"]) == sorted(made["envs"])
