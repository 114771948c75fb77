"""The messages between `rldeck.track` in a user's script and the trainer that is its proxy.

Each is one line of JSON. They are typed dictionaries, which `rldeck/tracking/supervised.py` needs only
for type checking: in a script, `import worker` may find the user's own worker.py.
"""

import json
from typing import Any, Literal, TypedDict


class RunInfo(TypedDict):
    """What a script is told of its run, in the file `run.json`."""

    id: str
    seed: int
    steps: int | None
    params: dict[str, Any]
    snapshots: dict[str, Any]
    folder: str
    working_folder: str
    resumed: bool
    step: int
    pause_at: int | None


class ScriptProgress(TypedDict):
    """The points since the last one. It also goes before each of the other two."""

    type: Literal["progress"]
    step: int
    points: list[tuple[str, int, float | str, float]]
    """Each has a name, a step, a value and a time."""
    saves: bool
    """Whether the script looks at `should_save`, and so can be asked to stop."""


class ScriptSaved(TypedDict):
    """The script has written its files, and waits for a `SaveReply`."""

    type: Literal["saved"]


class ScriptFinished(TypedDict):
    type: Literal["finished"]
    error: str


ScriptMessage = ScriptProgress | ScriptSaved | ScriptFinished


class SaveReply(TypedDict):
    """The proxy has copied the script's files."""

    type: Literal["save_reply"]
    stop: bool


def decode(line: bytes) -> list[ScriptMessage]:
    """Reads a script's line. It holds one message, unless the script's own environment has rldeck 0.2.0."""
    fields = json.loads(line)
    if "type" in fields:
        return [fields]
    converted: list[ScriptMessage] = [
        ScriptProgress(type="progress", step=fields["step"], points=fields["points"], saves=fields["saves"])
    ]
    if fields.get("saved"):
        converted.append(ScriptSaved(type="saved"))
    if "error" in fields:
        converted.append(ScriptFinished(type="finished", error=fields["error"]))
    return converted
