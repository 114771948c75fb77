"""From a literal grid of final scores to the reported statistics."""

import pytest

from rlcore.core.errors import SpecError
from webapp.analysis import scores
from webapp.analysis.estimates import TOO_NARROW
from webapp.analysis.scores import Cell, Grid
from webapp.analysis.statistics import StatisticsRequest, statistics

NO_INTERVAL = "An aggregate has an interval only with 5 runs, and 2 on each environment."


@pytest.fixture
def report(monkeypatch):
    """Takes each method's cells by environment. A cell may be just its scores. The lowest values are 0."""

    def report(methods, lowest=None, **options):
        cells = {
            method: {env: cell if isinstance(cell, Cell) else Cell(list(cell)) for env, cell in row.items()}
            for method, row in methods.items()
        }
        lowest = {env: 0 for row in cells.values() for env in row} if lowest is None else lowest
        grid = Grid("eval/return", 1, cells, dict.fromkeys(cells, 0), lowest, [])
        monkeypatch.setattr(scores, "grid", lambda runs, options: grid)
        return statistics([], StatisticsRequest(**options))

    return report


def test_scores_are_normalised_from_the_lowest_value_to_the_best_score_of_any_method(report):
    result = report(
        {
            "ppo": {"b": [-100, -60], "a": [20, 60], "c": [8, 8]},
            "sac": {"b": [-20, 0], "a": [110, 110], "c": [10, 10]},
        },
        lowest={"a": 10, "b": -200, "c": 0},
    )
    bounds = [(env.name, env.low, env.high, env.aggregated) for env in result.environments]
    assert bounds == [("a", 10, 110, True), ("b", -200, 0, True), ("c", 0, 10, True)]
    # ppo's normalised scores are 0.1 and 0.5, 0.5 and 0.7, and 0.8 twice.
    ppo = result.methods[0]
    values = [estimate.value for estimate in (ppo.iqm, ppo.median, ppo.mean, ppo.optimality_gap)]
    assert values == pytest.approx([0.625, 0.6, 3.4 / 6, 2.6 / 6])
    assert result.thresholds == pytest.approx([step / 100 for step in range(101)])
    assert [ppo.profile[step].value for step in (5, 30, 60, 75, 95)] == pytest.approx(
        [1, 5 / 6, 3 / 6, 2 / 6, 0]
    )
    (improvement,) = result.improvements
    assert (improvement.method, improvement.over, improvement.probability.value) == ("sac", "ppo", 1)


@pytest.mark.parametrize(
    ("bounds", "mean", "ends"), [([20, 30], 0.5, [-1, 2]), ([0, 100], 0.25, [0, 1]), ([100, 0], 0.75, [0, 1])]
)
def test_given_bounds_replace_the_default_and_the_profile_spans_every_score(report, bounds, mean, ends):
    result = report({"ppo": {"a": [10, 40]}}, bounds=f'{{"a": {bounds}}}')
    assert result.methods[0].mean.value == pytest.approx(mean)
    assert [result.thresholds[0], result.thresholds[-1]] == ends


def test_where_every_value_is_the_same_each_score_counts_as_1(report):
    assert report({"ppo": {"a": [7, 7]}}, lowest={"a": 7}).methods[0].mean.value == 1


@pytest.mark.parametrize(
    ("bounds", "score", "message"),
    [
        ("0, 1", 1, 'Give two numbers for each environment, as in {"CartPole-v1": [20, 500]}.'),
        ('{"z": [0, 1]}', 1, "No chosen run is on z."),
        ('{"a": [1, 1]}', 1, "The two scores of a must be finite and differ."),
        ('{"a": [-1e308, 1e308]}', 1, "The two scores of a must be finite and differ."),
        ('{"a": [0, 1]}', -1e100, "Some scores are too far outside their environment's bounds to compare."),
        ('{"a": [0, 1e-9]}', 1e308, "Some scores are too far outside their environment's bounds to compare."),
    ],
)
@pytest.mark.filterwarnings("error")
def test_bad_bounds_are_refused(report, bounds, score, message):
    with pytest.raises(SpecError) as error:
        report({"ppo": {"a": [0, score]}}, bounds=bounds)
    assert str(error.value) == f"bounds: {message}"


@pytest.mark.parametrize(
    ("values", "iqm", "spread"),
    [
        ([], None, ""),
        ([3], {"value": 3, "low": None, "high": None}, ""),
        ([3, 1], {"value": 2, "low": 1, "high": 3}, "range"),
        ([100, 1, 4, 2], {"value": 3, "low": 1, "high": 100}, "range"),
        ([6] * 5, {"value": 6, "low": 6, "high": 6}, "95% CI"),
    ],
)
def test_a_cell_has_its_iqm_and_says_what_its_spread_is(report, values, iqm, spread):
    (cell,) = report({"ppo": {"a": Cell(values, failed=2, unfinished=3, lacking=4)}}).methods[0].cells
    assert cell.model_dump() == {
        "scores": values,
        "failed": 2,
        "unfinished": 3,
        "lacking": 4,
        "iqm": iqm,
        "spread": spread,
    }


def test_only_environments_on_which_every_scored_method_has_a_score_are_aggregated(report):
    result = report(
        {
            "ppo": {"a": [5, 10], "b": [1], "c": [1], "d": Cell(unfinished=1)},
            "sac": {"a": [0, 5], "c": Cell(unfinished=1)},
            "td3": {"a": Cell(unfinished=2), "e": Cell(unfinished=1)},
        },
        lowest={"a": 0, "b": 0, "c": 0, "d": -4},
    )
    assert [env.aggregated for env in result.environments] == [True, False, False, False, False]
    assert [(env.low, env.high) for env in result.environments[3:]] == [(-4, -4), (None, None)]
    assert [method.mean and method.mean.value for method in result.methods] == [0.75, 0.25, None]
    assert result.methods[1].cells[1] is None
    assert result.notes == [
        "Not every method has a score on b, c, d, e, so the aggregates leave that out.",
        NO_INTERVAL,
    ]


@pytest.mark.parametrize("methods", [{"ppo": {"a": [1]}, "sac": {"b": [1]}}, {"ppo": {"a": []}}])
def test_with_no_common_environment_nothing_is_aggregated(report, methods):
    result = report(methods)
    assert not any(env.aggregated for env in result.environments)
    assert (result.methods[0].iqm, result.thresholds, result.improvements, result.notes) == (None, [], [], [])


@pytest.mark.parametrize(
    ("failed", "values", "note"),
    [
        ("omit", [30], "Failed seeds (6) are left out, which flatters their methods."),
        ("lowest", [30, -10, -10], "Failed seeds (6) get the lowest score."),
    ],
)
def test_failed_seeds_are_left_out_or_get_the_lowest_score(report, failed, values, note):
    row = {"a": Cell([30], failed=2), "b": Cell(failed=4)}
    result = report({"ppo": row}, lowest={"a": -10}, failed=failed)
    assert [cell.scores for cell in result.methods[0].cells] == [values, []]
    assert result.notes[0] == note


@pytest.mark.parametrize(
    ("sizes", "notes"),
    [
        ([4], [NO_INTERVAL]),
        ([2, 2], [NO_INTERVAL]),
        ([1, 4], [NO_INTERVAL]),
        ([1, 10], [NO_INTERVAL]),
        ([1, 5], [NO_INTERVAL, TOO_NARROW]),
        ([2, 3], [TOO_NARROW]),
        ([2, 10], [TOO_NARROW]),
        ([9], [TOO_NARROW]),
        ([10, 10], []),
    ],
)
def test_few_seeds_get_a_warning(report, sizes, notes):
    assert report({"ppo": {f"env {index}": range(size) for index, size in enumerate(sizes)}}).notes == notes


@pytest.mark.parametrize("count", [6, 7])
def test_improvement_is_given_among_the_six_methods_of_highest_iqm(report, count):
    result = report({str(score): {"a": [score]} for score in range(count)})
    leaders = [str(score) for score in range(count)][:-7:-1]
    assert [(pair.method, pair.over) for pair in result.improvements] == [
        (better, worse) for index, better in enumerate(leaders) for worse in leaders[index + 1 :]
    ]
    note = "The probability of improvement is given among the 6 methods of highest IQM."
    assert result.notes[1:] == [note] * (count > 6)


def test_more_than_a_hundred_methods_are_refused(report):
    assert len(report({str(number): {"a": []} for number in range(100)}).methods) == 100
    with pytest.raises(SpecError, match=r"^q: These runs make 101 rows, and 100 is the most"):
        report({str(number): {"a": []} for number in range(101)})
