"""The judging and the table of `make scores`."""

from benchmarks.scores import seeds, table
from benchmarks.scores.rows import CARTPOLE, ROWS, Row
from tests.probes import ALGORITHMS
from tests.training import plan_for, tiny_spec


def scored(*values):
    return [seeds.Scores(best=value, final=20, seconds=3) for value in values]


def test_every_algorithm_has_a_row_with_a_mark_and_every_row_a_valid_spec():
    assert {row.spec().algorithm for row in ROWS if row.mark or row.beats} == set(ALGORITHMS)


def test_a_mark_goes_by_the_median_and_a_feature_by_its_worst_seed():
    row = Row("ppo", CARTPOLE, 475)
    assert table.line(row, scored(500, 100, 475), []).endswith(
        "| 475 (100 to 500) | 20 (20 to 20) | 3 |  | 475 | Met |"
    )
    assert table.MISS in table.line(row, scored(500, 474, 474), [])
    feature = Row("dqn", CARTPOLE, beats=row)
    verdicts = [
        table.MISS in table.line(feature, scored(500, 500, worst), scored(20, 90)) for worst in (90, 91)
    ]
    assert verdicts == [True, False]


def test_rows_that_were_not_trained_keep_their_lines(tmp_path):
    page, rows = tmp_path / "page.md", [Row("ppo", CARTPOLE), Row("dqn", CARTPOLE)]
    page.write_text(f"Before\n{table.START}{table.END}\nAfter")
    old, new = ([table.line(row, scored(value), []) for row in rows] for value in (100, 200))
    table.write(page, rows, old)
    table.write(page, rows, new[1:])
    assert page.read_text().split("\n") == [
        "Before",
        table.START.strip(),
        "",
        *table.HEAD,
        old[0],
        new[1],
        "",
        table.END,
        "After",
    ]


def test_a_seed_is_scored_once_for_its_settings(tmp_path):
    spec = tiny_spec(env="Counting-v0", steps=32, evaluation={"every": 16}, snapshots={"every": 16})
    seeds.score(tmp_path, plan_for(spec))
    assert seeds.stored(tmp_path, plan_for(spec)).best == 3
    assert seeds.stored(tmp_path, plan_for(spec | {"steps": 48})) is None
