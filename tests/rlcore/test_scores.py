"""The judging and the table of `make scores`."""

import pytest

from benchmarks.scores import seeds, table
from benchmarks.scores.datasets import Ends
from benchmarks.scores.rows import CARTPOLE, ROWS, Row
from rlcore.spec.plan import plans
from tests.probes import ALGORITHMS
from tests.training import plan_for, tiny_spec


def scored(*values):
    return [seeds.Scores(best=value, final=20, seconds=3) for value in values]


def test_every_algorithm_has_a_row_with_a_mark_and_every_row_a_valid_spec():
    assert {row.spec().algorithm for row in ROWS if row.mark or row.beats or row.of_the_expert} == set(
        ALGORITHMS
    )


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


def test_meta_rl_must_beat_the_blind_policy_its_unadapted_self_and_standing_still():
    row = next(row for row in ROWS if row.algorithm == "pearl")
    still = seeds.standing_still(plans(row.beats.spec())[0])
    assert still == pytest.approx(-20, abs=0.2)

    def misses(after, unadapted, blind):
        own = [seeds.Scores(best=after, final=0, seconds=1, unadapted=unadapted)]
        return table.MISS in table.line(row, own, scored(blind))

    assert [misses(-5, -30, -30), misses(still, -30, -30), misses(-5, -5, -30), misses(-5, -30, -5)] == [
        False,
        True,
        True,
        True,
    ]


def test_imitation_goes_by_the_final_snapshot_on_the_way_from_random_to_expert():
    row = next(row for row in ROWS if row.of_the_expert)
    verdicts = [
        table.MISS in table.line(row, scored(500), [], Ends(random=2, expert=own)) for own in (22, 23)
    ]
    assert verdicts == [False, True]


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
