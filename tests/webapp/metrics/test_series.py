import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.webapp.series import points
from webapp.exchange import export
from webapp.metrics import columns, series
from webapp.metrics.downsampling import downsample
from webapp.metrics.live import Slice
from webapp.metrics.models import Chunk, Series
from webapp.metrics.points import Points

repeatable = settings(derandomize=True, deadline=None, database=None)


@repeatable
@given(st.lists(st.tuples(st.integers(0, 10**15), st.floats(), st.integers(0, 2**32)), min_size=1))
def test_every_bit_survives_storing(rows):
    original = Points.of(*zip(*rows, strict=True))
    loaded = Points.decode(original.encode())
    assert loaded.values.tobytes() == original.values.tobytes()
    assert (loaded.steps.tolist(), loaded.times()) == ([row[0] for row in rows], [row[2] for row in rows])


@repeatable
@given(st.lists(st.floats(), min_size=1, max_size=200), st.integers(1, 50))
def test_downsampling_keeps_its_limit_the_ends_and_the_extremes(values, limit):
    kept = downsample(points(values), limit)
    assert 0 < len(kept) <= limit
    assert (np.diff(kept.steps) > 0).all()
    if limit >= 5:
        finite = [value for value in values if math.isfinite(value)]
        assert {0, len(values) - 1} <= set(kept.steps.tolist())
        assert not finite or {min(finite), max(finite)} <= set(kept.values.tolist())
        assert bool(kept.non_finite) == (len(finite) < len(values))


def test_any_appends_and_cuts_read_back_as_a_list_would(run, monkeypatch):
    monkeypatch.setattr(series, "FULL_CHUNK", 16)
    monkeypatch.setattr(series, "MERGE_AT", 3)
    chance, expected = np.random.default_rng(0), []
    for _ in range(150):
        if chance.random() < 0.15:
            del expected[chance.integers(len(expected) + 1) :]
            series.cut(run.id, {"a": len(expected)})
        else:
            added = chance.choice([1.0, 2.0, np.inf], chance.choice([1, 2, 16, 40])).tolist()
            series.append(run.id, {"a": points(added, len(expected))})
            expected += added
        start, stop = sorted(chance.integers(len(expected) + 1, size=2).tolist())
        assert series.read(run.id, "a").values.tolist() == expected
        assert series.read(run.id, "a", start, stop).steps.tolist() == list(range(start, stop))
        summary = Series.objects.get()
        assert (summary.count, summary.non_finite) == (len(expected), expected.count(np.inf))
        assert Chunk.objects.count() <= len(expected) // 16 + 3


def test_a_whole_series_is_sent_as_it_was_when_it_was_asked_for(run):
    values = np.random.default_rng(0).normal(size=100_000)
    values[50_000] = math.inf
    series.append(run.id, {"a": points(values)})
    pieces = columns.whole(run.id, "a")
    first = next(pieces)
    series.cut(run.id, {"a": 10})
    sent = json.loads(b"".join([first, *pieces]), parse_constant=pytest.fail)
    assert len(first) < 2 * columns.PIECE_BYTES
    assert [float(value) for value in sent["values"]] == values.tolist()
    assert (sent["steps"], len(sent["times"]), sent["count"]) == (list(range(100_000)), 100_000, 100_000)


@pytest.mark.parametrize("limit", [500, 5000, 49_000], ids=["outlines", "fine outlines", "all points"])
def test_a_chart_of_a_million_points_keeps_both_spikes_and_both_ends(client, run, limit):
    values = np.zeros(10**6)
    values[[123_456, 999_990]] = 1000, -1000
    series.append(run.id, {"a": points(values)})
    first, second = (
        client.get(f"/api/v1/runs/{run.id}/metrics?name=a&points={limit}").json() for _ in range(2)
    )
    assert first == second
    assert (len(first["steps"]) <= limit, first["count"]) == (True, 10**6)
    assert {(0, 0), (123_456, 1000), (999_990, -1000), (999_999, 0)} <= set(
        zip(first["steps"], first["values"], strict=True)
    )


def test_an_export_has_every_point_of_many_chunks(run):
    series.append(run.id, {"a": points(np.zeros(100_000))})
    assert sum(piece.count(b"\n") for piece in export.csv_pieces([run])) == 1 + 100_000


def test_non_finite_values_stay_strict_json_and_never_rank_first(client, submit):
    odd, plain = submit(name="odd"), submit(name="plain")
    series.append(odd.id, {"eval/return": points([1, math.nan, math.inf, -math.inf, 2])})
    series.append(plain.id, {"eval/return": points([-5])})

    def strict(path):
        return json.loads(client.get(f"/api/v1{path}").content, parse_constant=pytest.fail)

    spelled = [1, "NaN", "Infinity", "-Infinity", 2]
    assert strict(f"/runs/{odd.id}/metrics?name=eval/return")["values"] == spelled
    assert Slice.of("", 1, 0, series.read(odd.id, "eval/return")).values == spelled
    assert [(run["id"], run["eval_return"]) for run in strict("/runs?order=-return")["items"]] == [
        (plain.id, -5),
        (odd.id, None),
    ]
    listed = client.get("/runs?order=-return").text
    assert listed.index(plain.id) < listed.index(odd.id)
    assert client.get(f"/runs/{odd.id}").status_code == 200
    rows = b"".join(export.csv_pieces([odd], about_runs=False)).decode().splitlines()[1:]
    assert [row.split(",")[2] for row in rows] == ["1.0", "NaN", "Infinity", "-Infinity", "2.0"]


def test_a_name_like_a_formula_stays_text_in_the_export(run):
    series.append(run.id, {"=1+1,\n": points([1])})
    assert b"".join(export.csv_pieces([run])).endswith(b'"\'=1+1,\n",0,1.0,0.0\r\n')
