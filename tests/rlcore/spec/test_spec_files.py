import sys

import pytest

from rlcore import SpecError
from rlcore.envs import catalog
from rlcore.planning.resolve import resolve
from rlcore.spec import text

CLEAN = "algorithm: ppo\nenv: CartPole-v1\nsteps: 20000\nparams:\n  learning_rate: 0.0001\n"


def read(content, *overrides, syntax="yaml"):
    data = text.parse(content if isinstance(content, bytes) else content.encode(), syntax)
    text.apply_overrides(data, overrides)
    return resolve(data)


def problems(content, *overrides, syntax="yaml"):
    with pytest.raises(SpecError) as refusal:
        read(content, *overrides, syntax=syntax)
    return dict(refusal.value.problems)


@pytest.mark.parametrize(
    ("syntax", "content"),
    [
        ("yaml", CLEAN.replace("0.0001", "1e-4")),
        ("yaml", CLEAN.replace("0.0001", "'1E-4'")),
        ("yaml", "\ufeff# mine\n---\n\n" + CLEAN.replace("\n", "  # why \r\n\r\n")),
        ("yaml", CLEAN.replace("ppo", "PPO").replace("CartPole", "cartpole").replace("steps", "Steps")),
        ("yaml", CLEAN.replace("CartPole-v1", "cartpole") + "tags:\nseeds:\n"),
        (
            "json",
            '\ufeff{"algorithm": "ppo", "env": "CartPole-v1", "steps": 2e4,\n'
            '"params": {"learning_rate": 1e-4}}',
        ),
        (
            "toml",
            'algorithm = "ppo"\r\nenv = "CartPole-v1"\r\nsteps = 20_000\r\n[params]\r\nlearning_rate = 1e-4',
        ),
    ],
)
def test_files_as_people_type_them_mean_the_clean_file(syntax, content):
    assert read(content, syntax=syntax) == read(CLEAN)
    assert read(CLEAN).params["learning_rate"] == 0.0001


def test_set_reads_values_as_the_file_would():
    spec = read(
        CLEAN, "params.learning_rate=2e-4", "name=1e-4", "seeds=[3, 4]", "evaluation.episodes = 7", "tags=1"
    )
    assert (spec.params["learning_rate"], spec.name, spec.seeds) == (0.0002, "1e-4", (3, 4))
    assert (spec.evaluation.episodes, spec.tags) == (7, ("1",))


@pytest.mark.parametrize("name", ["1e-4", "010", "off", "true", "2026-01-02"])
def test_a_name_stays_text(name):
    spec = read(f"{CLEAN}name: {name}\ntags: [{name}]")
    assert (spec.name, spec.tags) == (name, (name,))


@pytest.mark.parametrize("steps", ["1e6", "1.0e6", "!!float 1e6", "1_000_000", "'1e6'"])
def test_a_million_steps(steps):
    assert read(CLEAN.replace("20000", steps)).steps == 1_000_000


@pytest.mark.parametrize("steps", ["1.5", "true", ".inf", ".nan", "-1", "0", "1e999999", "many", "[1]"])
def test_steps_that_are_no_count(steps):
    assert list(problems(CLEAN.replace("20000", steps))) == ["steps"]


@pytest.mark.parametrize("rate", ["cos_1e-3", "lin_", "0", "-1e-3", ".nan", "true", "1e-3 * 2", "exit(1)"])
def test_rates_that_are_refused(rate):
    assert list(problems(CLEAN.replace("0.0001", rate))) == ["params.learning_rate"]


@pytest.mark.parametrize(
    ("override", "field", "hint"),
    [
        ("algorithm=pp0", "algorithm", "Did you mean ppo?"),
        ("env=CartPol-v1", "env", "Did you mean CartPole-v1?"),
        ("env=LunarLander-v2", "env", "Use LunarLander-v3."),
        ("params.learning_rte=1", "params.learning_rte", "Did you mean learning_rate?"),
        ("sedes=[1]", "sedes", "Did you mean seeds?"),
        ("evaluation.episode=1", "evaluation.episode", "Did you mean episodes?"),
        ("gamma=0.9", "gamma", "as params.gamma"),
        ("params.gamma=1.5", "params.gamma", "less than or equal to 1"),
        ("algorithm=sac", "algorithm", "Discrete(2), and only Box can be handled. Use ppo, or one of"),
        ("seeds=[1, 1]", "seeds", "listed twice"),
        ("seeds=3", "seeds", "Must be a list"),
        ("snapshots.keep=some", "snapshots.keep", "'all', 'last' or 'none'"),
        ("env_args.gravity=1", "env_args", "unexpected keyword argument 'gravity'"),
    ],
)
def test_a_refusal_names_the_field_and_a_hint(override, field, hint):
    assert hint in problems(CLEAN, override)[field]


def test_every_problem_is_reported_at_once():
    assert problems(CLEAN, "steps=0", "env=x", "params.gamma=2").keys() == {"steps", "env", "params.gamma"}


def test_an_environment_id_imports_nothing():
    assert "is not loaded here" in problems(CLEAN, "env=this:CartPole-v1")["env"]
    assert "this" not in sys.modules


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "mujoco", None)
    catalog._inspect.cache_clear()
    assert 'pip install "gymnasium[mujoco]"' in problems(CLEAN, "env=Hopper-v5")["env"]


BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("syntax", "content", "cause"),
    [
        ("yaml", CLEAN + "steps: 5", 'Line 6: found duplicate key "steps"'),
        ("yaml", CLEAN + "STEPS: 5", "given twice"),
        ("json", '{"steps": 1, "steps": 2}', "given twice"),
        ("toml", "steps = 1\nsteps = 2", "line 2|end of document"),
        (
            "yaml",
            CLEAN + "name: x\nseeds: !!python/object/apply:os.getpid []",
            "Line 7: a tag names a Python object",
        ),
        ("yaml", "steps: [1\n", "Not valid YAML"),
        ("yaml", CLEAN.replace("env: ", "env:\xa0"), "Line 2 has a no-break space"),
        ("yaml", CLEAN + "env_args: {[1]: 2}", "A key must be text"),
        ("yaml", CLEAN + "env_args: {max_episode_steps: 1000000000000000000}", "max_length: Is too large"),
        ("yaml", "", "Expected a mapping"),
        ("yaml", CLEAN.encode("utf-16"), "not UTF-8"),
        ("yaml", "#" * 70_000, "64 KiB"),
        ("yaml", BOMB, "20,000 values"),
        ("yaml", "a: &a [*a]", "20 levels"),
        ("json", "[" * 30_000 + "]" * 30_000, "20 levels"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_file_that_cannot_be_read_says_why(syntax, content, cause):
    with pytest.raises(SpecError, match=cause):
        read(content, syntax=syntax)


def test_a_stored_spec_reads_back_as_itself():
    spec = read(CLEAN, "name=1e-4", "tags=[no, 'a: b']", "params.clip_range=lin_0.2")
    assert read(text.to_yaml(spec.model_dump(mode="json"))) == spec
