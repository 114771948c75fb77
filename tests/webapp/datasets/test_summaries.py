import pytest

from webapp.datasets import summaries
from webapp.datasets.models import Dataset, DatasetPart, Episode


@pytest.fixture
def episodes(user, project):
    dataset = Dataset.objects.create(name="d", project=project, owner=user, spaces=[])
    part = DatasetPart.objects.create(
        dataset=dataset, user=user, size=0, episode_count=0, steps=0, episodes_so_far=0
    )

    def episodes(*returns, policy=""):
        Episode.objects.bulk_create(
            Episode(part=part, length=1, total_reward=value, policy_sha256=policy, evaluation=False)
            for value in returns
        )
        return summaries.episodes_of(dataset)

    return episodes


def test_returns_have_a_t_interval_and_come_in_the_order_of_first_appearance(episodes):
    episodes(1, policy="z")
    episodes(0.1, 0.1, 0.1, policy="constant")
    episodes(5, policy="one")
    episodes(0, 1, policy="two")
    by_policy = summaries.returns_by(episodes(2, 9, policy="z"), "policy_sha256")
    assert list(by_policy) == [("z",), ("constant",), ("one",), ("two",)]
    # The sample variances are 19 and 0.5. Student's t at 97.5% is 4.302653 for 2 degrees, and 12.7062 for 1.
    assert by_policy["z",] == pytest.approx((3, 4, 1, 9, 4.302653 * (19 / 3) ** 0.5))
    assert by_policy["two",] == pytest.approx((2, 0.5, 0, 1, 12.706205 * 0.5))
    assert by_policy["one",] == (1, 5, 5, 5, None)
    assert by_policy["constant",].margin == 0


def test_equal_returns_have_no_margin_whatever_the_rounding(episodes):
    for tenths in range(1, 10):
        rows = episodes(*[tenths / 10] * 3, policy=str(tenths))
    assert [returns.margin for returns in summaries.returns_by(rows, "policy_sha256").values()] == [0] * 9


def test_a_histogram_has_thirty_bins_of_which_the_last_includes_the_highest_return(episodes):
    assert summaries.histogram(episodes()) is None
    assert summaries.histogram(episodes(10, 10)) == {"x": [10], "y": [2], "width": 1}
    assert summaries.histogram(episodes(11.9, 12, 69, 70)) == {"x": [11, 13, 69], "y": [3, 1, 2], "width": 2}
