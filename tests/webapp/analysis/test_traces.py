from importlib import import_module

import numpy as np
import pytest
from django.apps import apps

from webapp.analysis import traces
from webapp.analysis.traces import TraceOptions, Wanted
from webapp.metrics import series
from webapp.metrics.models import Series
from webapp.metrics.points import Points

COUNT = 5 * series.FULL_CHUNK + 77


@pytest.fixture
def long_run(reported):
    values = np.random.default_rng(0).normal(size=COUNT).cumsum()
    values[[3, 20_000]], values[17_001] = np.nan, 10**6
    return reported({"loss": values}, "running")


@pytest.fixture
def both_ways(long_run, monkeypatch):
    def both_ways(wanted, **options):
        whole = traces.trace(long_run, "loss", COUNT, TraceOptions(**options), wanted)
        monkeypatch.setattr(traces, "CHUNKS_IN_MEMORY", 1)
        monkeypatch.setattr(traces, "POINTS_IN_MEMORY", series.FULL_CHUNK)
        read, sizes = series.read, []
        monkeypatch.setattr(series, "read", lambda *given: sizes.append(len(got := read(*given))) or got)
        in_pieces = traces.trace(long_run, "loss", COUNT, TraceOptions(**options), wanted)
        assert max(sizes) <= series.FULL_CHUNK
        return whole, in_pieces

    return both_ways


@pytest.mark.parametrize("smoothing", [0, 0.999])
@pytest.mark.parametrize(
    "zoom", [{}, {"left": 100_005, "right": 333_333}, {"left": 170_000, "right": 171_000}, {"left": 10**9}]
)
def test_a_long_series_read_in_pieces_has_the_same_means(both_ways, smoothing, zoom):
    whole, in_pieces = both_ways(Wanted(0, means=True), smoothing=smoothing, **zoom)
    np.testing.assert_allclose(in_pieces.drawn.means, whole.drawn.means)
    np.testing.assert_allclose(in_pieces.unsmoothed.means, whole.unsmoothed.means)
    np.testing.assert_equal(in_pieces.non_finite, whole.non_finite)


@pytest.mark.parametrize("smoothing", [0, 0.9])
def test_and_the_same_ends_and_spikes(both_ways, smoothing):
    outlines = [
        trace.drawn.outline
        for trace in both_ways(Wanted(500, False), smoothing=smoothing, left=55, right=4e5)
    ]
    whole, in_pieces = ([x[0], x[-1], y[-1], np.nanmax(y), np.nanmin(y)] for x, y in outlines)
    assert in_pieces == pytest.approx(whole)
    assert len(outlines[1].x) < 1000
    assert (np.diff(outlines[1].x) > 0).all()


def test_a_series_is_known_to_be_in_order_until_a_step_goes_back(run):
    def ordered_after(steps):
        series.append(run.id, {"loss": Points.of(steps, steps, steps)})
        return series.is_ordered(run.id, "loss")

    assert ordered_after([5, 5, 9])
    series.cut(run.id, {"loss": 1})
    assert [ordered_after(steps) for steps in ([6], [5], [100])] == [True, False, False]
    series.cut(run.id, {})
    assert [ordered_after(steps) for steps in ([1], [3, 2])] == [True, False]


def test_the_upgrade_marks_the_long_series_that_are_in_order(run, monkeypatch):
    steps = np.arange(series.FULL_CHUNK + 2)
    backwards = np.where(steps == series.FULL_CHUNK, 0, steps)
    series.append(
        run.id, {"ordered": Points.of(steps, steps, steps), "not": Points.of(backwards, steps, steps)}
    )
    Series.objects.update(ordered_to=None)
    migration = import_module("webapp.metrics.migrations.0005_mark_long_ordered_series")
    monkeypatch.setattr(migration, "LONG", 1)
    migration.mark(apps, None)
    assert dict(Series.objects.values_list("name", "ordered_to")) == {"ordered": steps[-1], "not": None}
