import pytest

import rlcore
from rlcore.planning.resolve import resolve
from rlcore.spec.experiment import Stopping
from rlcore.training.early_stopping import EarlyStopping
from tests.training import tiny_spec, train

# Every episode returns 3.
SPEC = tiny_spec(env="Counting-v0", evaluation={"every": 16, "episodes": 1}, snapshots={"every": 32})


@pytest.mark.parametrize(
    ("rule", "returns", "reason"),
    [
        ({"target_return": -5}, [-9, -6, -5], "Its evaluation reached -5, and the target was -5."),
        ({"target_return": 0}, [-1, 2], "Its evaluation reached 2, and the target was 0."),
        ({"patience": 2}, [1, 0, 2, 2, 1], "Its last 2 evaluations did not improve on 2."),
        (
            {"patience": 2, "min_delta": 1},
            [0, 0.6, 1.2, 1.8, 2.2],
            "Its last 2 evaluations did not improve on 1.2.",
        ),
    ],
)
def test_a_rule_holds_first_at_the_last_of_these(rule, returns, reason):
    early_stopping, reasons = EarlyStopping(Stopping(**rule)), []
    for value in returns:
        early_stopping.update(value, score=value)
        reasons.append(early_stopping.reason)
    assert reasons == [""] * (len(returns) - 1) + [reason]


def test_it_ends_with_a_snapshot_and_a_resume_keeps_the_count(tmp_path):
    spec = SPEC | {"stopping": {"patience": 4}}
    reference = train(spec, tmp_path)
    assert list(reference.snapshots) == [32, 64, 80]
    resumed = train(spec, tmp_path / "resumed", reference.snapshots[32])
    assert (list(resumed.snapshots), resumed.weights) == ([64, 80], reference.weights)


def test_without_its_rule_it_goes_on_as_a_run_that_never_had_one(tmp_path):
    stopped = train(SPEC | {"stopping": {"target_return": 3}}, tmp_path)
    assert train(SPEC, tmp_path, stopped.snapshots[16]).weights == train(SPEC, tmp_path).weights


def test_a_folder_stays_stopped_and_notices_another_rule(tmp_path):
    for _ in range(2):
        assert [path.name for path in rlcore.train(SPEC | {"stopping": {"target_return": 3}}, tmp_path)] == [
            "step-16.zip"
        ]
    with pytest.raises(rlcore.RLCoreError, match=r"stopping.target_return is 3.0 there and null here"):
        rlcore.train(SPEC, tmp_path)


def test_it_needs_evaluations():
    with pytest.raises(rlcore.SpecError, match="stopping: Needs evaluations"):
        resolve(tiny_spec(stopping={"patience": 1}))
