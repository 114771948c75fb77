import httpx
import numpy as np
import pytest

from rldeck import Client, ClientError, Refused
from tests.training import tiny_spec

pytestmark = pytest.mark.local


@pytest.fixture
def lossy(stack, monkeypatch):
    """A client whose requests all reach the server, and whose first reply to each is cut short."""
    handle_request, truncated = httpx.HTTPTransport.handle_request, {}

    class TruncatedStream(httpx.SyncByteStream):
        def __init__(self, reply):
            self.reply = reply

        def __iter__(self):
            content = b"".join(self.reply.stream)
            yield content[: len(content) // 2]
            raise httpx.ReadError("Connection reset.")

    def truncate_first_reply(transport, request):
        reply = handle_request(transport, request)
        if transport is client._session.connection._http._transport:
            truncated[request.url] = not truncated.get(request.url)
            client.ranges += request.headers.get_list("Range")
            if truncated[request.url]:
                return httpx.Response(200, headers=reply.headers, stream=TruncatedStream(reply))
        return reply

    client = Client(stack.url, stack.api.token)
    client.ranges = []
    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", truncate_first_reply)
    monkeypatch.setattr("rldeck.session.FIRST_DELAY_SECONDS", 0)
    return client


def test_each_action_takes_effect_once_though_its_reply_is_lost(stack, api, lossy, tmp_path):
    stack.drain("main")
    (run,) = lossy.submit(tiny_spec(name="lost replies", evaluation={"episodes": 1})).runs
    assert lossy.pause(run).state == "paused"
    assert lossy.cancel(run).state == "cancelled"
    lossy.delete(run)
    lossy.restore(run)
    assert lossy.resume(run).state == "queued"
    stack.drain("main", False)
    assert lossy.wait(run)[0].state == "succeeded"
    (snapshot,) = lossy.snapshots(run)
    lossy.fork(snapshot, steps=200, name="lost replies")
    assert len(lossy.evaluate(snapshot, 3).returns) == 3
    assert len(lossy.runs('"lost replies"')) == 2
    assert api.get(f"/runs/{run.id}/playbacks")["count"] == 1
    assert lossy.download(snapshot, tmp_path).read_bytes() == api.download(snapshot.model_dump())
    assert lossy.ranges == [f"bytes={snapshot.size // 2}-"]

    assert lossy.edit_experiment(lossy.run(run).experiment, name="renamed").name == "renamed"
    lossy.delete_snapshot(snapshot)
    assert lossy.snapshots(run) == []
    lossy.delete(run)
    assert run.id in [trashed.id for trashed in lossy.trash()]
    lossy.purge(run)
    assert run.id not in [trashed.id for trashed in lossy.trash()]


def test_a_download_with_another_hash_is_not_kept(stack, deck, tmp_path):
    (run,) = deck.wait(deck.submit(tiny_spec()))
    (file,) = stack.folder.rglob(f"runs/{run.id}/*/*.zip")
    file.write_bytes(file.read_bytes()[::-1])
    with pytest.raises(ClientError, match="SHA-256"):
        deck.download(deck.snapshots(run)[0], tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_dataframe_can_hold_hyperparameters(deck, api):
    runs = [
        api.post("/runs", {"name": name, "env": "Maze", "params": params})["id"]
        for name, params in {"one": {"gamma": 0.5, "net": [8, 8]}, "two": {"gamma": 0.9}}.items()
    ]
    for run in runs:
        api.post(f"/runs/{run}/metrics", {"name": "loss", "steps": [1, 2], "values": [1, 2]})
    frame = deck.dataframe(*runs, hyperparameters=True)
    assert frame.groupby("experiment")["params.gamma"].agg(list).to_dict() == {
        "one": [0.5] * 2,
        "two": [0.9] * 2,
    }
    assert frame.groupby("params.net").size().to_dict() == {"[8, 8]": 2}
    assert frame[deck.dataframe(*runs).columns].equals(deck.dataframe(*runs))


def test_metrics_come_as_arrays_and_as_a_dataframe(deck, api):
    run_id = api.post("/runs", {"name": "external", "seed": 4})["id"]
    api.post(
        f"/runs/{run_id}/metrics", {"name": "loss", "steps": [1, 2, 3], "values": [1, "NaN", "-Infinity"]}
    )
    steps, values, _ = deck.metric(run_id, "loss")
    np.testing.assert_equal([steps, values], [[1, 2, 3], [1, np.nan, -np.inf]])
    np.testing.assert_equal(
        deck.dataframe(run_id)[["seed", "step", "value"]].values.T, [[4] * 3, steps, values]
    )
    with pytest.raises(Refused) as refusal:
        deck.submit(tiny_spec(steps=0))
    assert refusal.value.problem["errors"][0]["field"] == "steps"


def test_a_benchmark_from_the_list_gives_the_statistics_of_the_whole_one(deck):
    spec = tiny_spec(steps=16, evaluation={"episodes": 2})
    cells = {"algorithms": [spec.pop("algorithm")], "envs": [spec.pop("env")], "metric": "eval/length"}
    whole = deck.benchmarks.wait(deck.benchmarks.submit(spec | {"benchmark": cells}))
    (listed,) = (one for one in deck.benchmarks.all() if one.id == whole.id)
    result = deck.statistics(listed)
    assert (result["metric"], [method["name"] for method in result["methods"]]) == ("eval/length", ["ppo"])
    assert result == deck.statistics(whole)
