"""`rldeck check` on the examples, and on copies of them with one fault each."""

import json
import sys
import uuid

import pytest
from typer.testing import CliRunner

from rlcore.envs.task_families import POINT_NAVIGATION
from rlcore.planning import requirements
from rlcore.planning.resolve import resolve
from rlcore.training.check.algorithm import check_algorithm
from rldeck.cli import app
from tests.probes import ALGORITHMS, case, simplest_actions
from tests.rig.processes import ROOT
from tests.training import known_params, tiny_spec

EXAMPLES = ROOT / "examples/own_code"


def check(*words):
    result = CliRunner().invoke(app, ["check", *words, "--json"], catch_exceptions=False)
    failures = {
        check["claim"]: check["detail"] for check in json.loads(result.stdout) if check["outcome"] == "failed"
    }
    assert result.exit_code == bool(failures)
    return failures


@pytest.fixture
def faulty(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = f"own_{uuid.uuid4().hex}"

    def faulty(reference, changes):
        source = (EXAMPLES / f"{reference.partition(':')[0]}.py").read_text()
        for old, new in changes.items():
            assert old in source
            source = source.replace(old, new, 1)
        (tmp_path / f"{module}.py").write_text(source)
        return f"{module}:{reference.partition(':')[2]}"

    yield faulty
    sys.modules.pop(module, None)


def test_the_examples_pass(monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    assert not check("experiment.yaml")


@pytest.mark.slow
@pytest.mark.parametrize("name", [case(name, in_ci=name in ("maml-vpg", "bc")) for name in ALGORITHMS])
def test_each_registered_algorithm_passes(name):
    env = "Pendulum-v1" if simplest_actions(name) == "box" else "CartPole-v1"
    if requirements.needs_tasks(ALGORITHMS[name]) or requirements.observes_task(ALGORITHMS[name]):
        env = POINT_NAVIGATION
    spec = resolve(tiny_spec(name, env, params=known_params(name, {"n_envs": 4})))
    assert [result for result in check_algorithm(spec) if result.outcome != "passed"] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"optimizer=self._optimizer, ": ""}, "does not bring back self._optimizer."),
        ({", rng=self._rng)": ")"}, "does not bring back self._rng"),
        (
            {
                "        self._rng = context": "        self.decay = 1.0\n        self._rng = context",
                "        loss.backward()": "        self.decay /= 2\n        (loss * self.decay).backward()",
            },
            "self.decay (1, not 0.",
        ),
        ({'context.generator("actions")': "np.random.default_rng()"}, "Two runs differ in"),
        (
            {"return Actor(self.networks)": "return Actor(self.networks, self._rng)"},
            "policy() or saving changes",
        ),
        ({"loss.item()": "loss.itme()"}, "in iterate"),
    ],
)
def test_it_names_what_an_algorithm_does_not_save(faulty, changes, message):
    failures = check(faulty("reinforce:Reinforce", changes), "--set", "params.n_steps=100")
    assert message in next(iter(failures.values()))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"super().reset(seed=seed)": "pass"}, "Two instances differ"),
        (
            {
                "        free = [": "        vars(self).setdefault('ids', (n for n in ''))\n        free = [",
            },
            "Maze.ids cannot be saved or checked",
        ),
        ({"-0.01": "np.nan"}, "Step 1 of an episode gave the reward nan"),
    ],
)
def test_it_names_what_keeps_an_environment_from_being_replayed(faulty, changes, message):
    assert message in next(iter(check(faulty("maze:Maze", changes)).values()))


def test_the_global_generators_are_saved_for_an_algorithm(faulty):
    noisy = {
        "self._rng.gumbel(": "np.random.gumbel(",
        "        loss.backward()": "        (loss * torch.rand(())).backward()",
    }
    assert not check(faulty("reinforce:Reinforce", noisy), "--set", "params.n_steps=100")


def test_gymnasiums_normalizers_pass_and_masks_are_honoured():
    assert not check("CartPole-v1", "--set", "wrappers=[gymnasium.wrappers:NormalizeObservation]")
    assert not check("Masked-v0", "--set", "log_info={cost: sum}")


@pytest.mark.slow
@pytest.mark.parametrize("target", ["attention:Attention", "counts:CountBonus", "dynamics.yaml"])
def test_the_examples_of_changing_an_algorithm_pass(target, monkeypatch):
    monkeypatch.chdir(ROOT / "examples/change_an_algorithm")
    assert not check(target)


def test_an_extensions_state_that_cannot_be_saved_is_named():
    assert "self.numbers" in " ".join(check("tests.own_parts:Unsaveable").values())
