from collections import defaultdict

from hypothesis import given, settings
from hypothesis import strategies as st

from webapp.worker_interface.payloads import PointColumns, RunProgress, WriteBatch
from worker.batch_writer import LOG_CHARACTERS_PER_WRITE, POINTS_PER_WRITE, split

LENGTHS = st.sampled_from([1, 7, POINTS_PER_WRITE - 1, POINTS_PER_WRITE, 2 * POINTS_PER_WRITE + 3])


@settings(max_examples=25, deadline=None)
@given(st.lists(LENGTHS, max_size=3), st.sampled_from([0, 5, 2 * LOG_CHARACTERS_PER_WRITE + 1]))
def test_a_backlog_goes_in_bounded_writes_with_all_its_points_in_order(lengths, log_length):
    steps = {str(name): list(range(length)) for name, length in enumerate(lengths)}
    points = {name: PointColumns(steps=column, values=column, times=column) for name, column in steps.items()}
    batch = WriteBatch(points=points, log="abc" * (log_length // 3), progress=RunProgress(step=1))
    parts, joined = list(split(batch)), defaultdict(list)
    for part in parts:
        assert sum(len(columns.steps) for columns in part.points.values()) <= POINTS_PER_WRITE
        assert len(part.log) <= LOG_CHARACTERS_PER_WRITE
        for name, columns in part.points.items():
            joined[name] += columns.steps
    assert (joined, "".join(part.log for part in parts)) == (steps, batch.log)
    assert [bool(part.progress) for part in parts] == [False] * (len(parts) - 1) + [True]
