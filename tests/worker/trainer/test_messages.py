import json
import math

import pytest

from worker.trainer import messages, script_messages


def test_messages_with_the_same_fields_are_told_apart_by_their_type():
    sent = [messages.Stop(), messages.Stopped(), messages.Succeeded(), messages.Failed(error="a\nb \ud800")]
    lines = b"".join(message.encode() for message in sent).splitlines()
    assert list(map(messages.decode, lines)) == sent


def test_points_that_are_not_finite_arrive():
    progress = messages.Progress(step=2, points={"a": ([1, 2], [math.nan, -math.inf], [0, 0])}, gpu_memory=0)
    _, (first, second), _ = messages.decode(progress.encode()).points["a"]
    assert (math.isnan(first), second) == (True, -math.inf)


@pytest.mark.parametrize(
    ("extra", "following"),
    [
        ({}, []),
        ({"saved": True}, [{"type": "saved"}]),
        ({"error": ""}, [{"type": "finished", "error": ""}]),
        ({"error": "It raised."}, [{"type": "finished", "error": "It raised."}]),
    ],
)
def test_a_script_whose_own_environment_has_release_0_2_0_is_understood(extra, following):
    progress = {"step": 3, "points": [["a", 3, "nan", 1.5]], "saves": True}
    decoded = script_messages.decode(json.dumps(progress | extra).encode())
    assert decoded == [{"type": "progress", **progress}, *following]
