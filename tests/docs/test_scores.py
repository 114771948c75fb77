"""The thresholds and the tables of `make scores`."""

import re

import pytest

from benchmarks.baselines import table as baselines_table
from benchmarks.baselines.marks import MARKS
from benchmarks.scores import results, seeds, table
from benchmarks.scores.datasets import ReferenceScores
from benchmarks.scores.results import Result
from benchmarks.scores.rows import CARTPOLE, ROWS, TABLES, Row
from rlcore.envs.benchmarks import benchmark_of
from rlcore.spec.plan import plans
from tests.probes import ALGORITHMS
from tests.rig.processes import ROOT
from tests.training import plan_for, tiny_spec


def scored(*values):
    return [seeds.Scores(best=value, final=20, seconds=3) for value in values]


@pytest.mark.extra("box2d", "mujoco")
def test_every_algorithm_has_a_row_with_a_threshold_and_every_row_a_valid_spec():
    judged = [row for row in ROWS if row.threshold or row.baseline or row.normalized_threshold]
    # `make test-envs` tries the presets of the benchmarks that are extras.
    judged = [row for row in judged if not benchmark_of(row.env)]
    marked = {mark.variant for marks in MARKS.values() for mark in marks if mark.is_met}
    assert {row.spec().algorithm for row in judged} | marked == set(ALGORITHMS)


def test_the_page_has_every_row_in_its_table():
    page = (ROOT / "docs/reference/scores.md").read_text()
    for name, rows in TABLES.items():
        written = page.split(table.START.format(name))[1].partition(table.END)[0]
        assert re.findall(r"^\| (`.*?) \| (.*?) \|", written, re.MULTILINE) == [
            (row.label, row.env) for row in rows
        ]


def test_the_baselines_page_has_every_mark_with_its_verdict():
    page = (ROOT / "docs/reference/baselines.md").read_text()
    assert set(MARKS) == {spec.stem for spec in ROOT.glob("benchmarks/baselines/specs/*.yaml")}
    for name, marks in MARKS.items():
        written = page.split(f"make baselines: {name} -->")[1].partition(table.END)[0]
        assert re.findall(r"\| ([^|]+): (?:met|\*\*missed\*\*) \|", written) == [
            mark.words for mark in marks if mark.words
        ]


def test_a_baseline_has_its_t_interval_and_a_miss_is_printed():
    scores = {("iql", "Pendulum-v1"): [1, 2, 6], ("bc", "Pendulum-v1"): [0, 0, 1]}
    # 4.303 times a standard error of 1.528.
    assert baselines_table.markdown(MARKS["iql"], {"": scores}, "").splitlines()[2] == (
        "| iql | Pendulum-v1 | 3 | 3.0 (-3.6 to 9.6) | 1.0 to 6.0 | worst seed above bc's best: **missed** |"
    )


def test_a_threshold_goes_by_the_median_and_a_baseline_by_the_worst_seed():
    row = Row("ppo", CARTPOLE, 475)
    assert not Result(row, scored(500, 100, 475)).miss()
    assert Result(row, scored(500, 474, 474)).miss()
    ablation = Row("dqn", CARTPOLE, baseline=row)
    assert Result(ablation, scored(500, 500, 90), scored(20, 90)).miss()
    assert not Result(ablation, scored(500, 500, 91), scored(20, 90)).miss()


def test_meta_rl_must_beat_the_task_agnostic_policy_its_unadapted_self_and_standing_still():
    row = next(row for row in ROWS if row.algorithm == "pearl")
    still = seeds.standing_still(plans(row.baseline.spec())[0])
    assert still == pytest.approx(-20, abs=0.2)

    def miss(adapted, unadapted, agnostic):
        scores = [seeds.Scores(best=adapted, final=0, seconds=1, unadapted=unadapted)]
        return Result(row, scores, scored(agnostic)).miss()

    assert miss(-5, -30, -30) is None
    assert "standing still" in miss(still, -30, -30)
    assert "before adaptation" in miss(-5, -5, -30)
    assert "task-agnostic" in miss(-5, -30, -5)


def test_imitation_goes_by_the_final_snapshot_normalized_between_random_and_expert():
    row = next(row for row in ROWS if row.normalized_threshold)
    assert not Result(row, scored(500), reference=ReferenceScores(random=2, expert=22)).miss()
    assert Result(row, scored(500), reference=ReferenceScores(random=2, expert=23)).miss()


def test_a_table_is_replaced_whole_and_says_its_misses_in_words(tmp_path):
    page, other = tmp_path / "page.md", f"{table.START.format('other')}\nKept\n{table.END}"
    page.write_text(f"Before\n{table.START.format('ours')}\n| `a2c` | old |\n{table.END}\n{other}")
    rows = [Row("ppo", CARTPOLE, 475, "500 (100k)"), Row("dqn", CARTPOLE, 475)]
    table.write(page, "ours", [Result(rows[0], scored(500, 100, 475)), Result(rows[1], scored(7))], "Here.")
    assert page.read_text().split("\n\n") == [
        f"Before\n{table.START.format('ours')}",
        "| Algorithm | Environment | Steps | Best snapshot | Final snapshot | Published | Seconds "
        "| Departures |\n"
        "|---|---|--:|--:|--:|--:|--:|---|\n"
        "| `ppo` | CartPole-v1 | 100,000 | 475 (100 to 500) | 20 (20 to 20) | 500 (100k) | 3 |  |\n"
        "| `dqn` | CartPole-v1 | 50,000 | 7.00 | 20 |  | 3 | double Q-learning and 5-step returns |",
        "`dqn` on CartPole-v1 falls short. Its median, 7, is under 475.",
        "Here.",
        f"{table.END}\n{other}",
    ]


def test_a_row_has_no_result_until_all_its_seeds_and_its_baselines_are_scored(tmp_path, monkeypatch):
    row, done = Row("dqn", CARTPOLE, baseline=Row("ppo", CARTPOLE), seeds=(0, 1)), {}
    monkeypatch.setattr(seeds, "stored", lambda root, plan: done.get((plan.spec.algorithm, plan.seed)))
    for seed in [("dqn", 0), ("ppo", 0), ("ppo", 1), ("dqn", 1), ("ppo", 2)]:
        assert results.stored(tmp_path, row) is None
        (done[seed],) = scored(500)
    assert results.stored(tmp_path, row) == Result(row, scored(500, 500), scored(500, 500, 500))


def test_a_seeds_scores_are_kept_for_its_spec_and_its_machine(tmp_path, monkeypatch):
    spec = tiny_spec(env="Counting-v0", steps=32, evaluation={"every": 16}, snapshots={"every": 16})
    seeds.score(tmp_path, plan_for(spec))
    assert seeds.stored(tmp_path, plan_for(spec)).best == 3
    assert seeds.stored(tmp_path, plan_for(spec | {"steps": 48})) is None
    monkeypatch.setattr(seeds, "describe_machine", lambda: "another")
    assert seeds.stored(tmp_path, plan_for(spec)) is None
