"""Summarizes datasets, and joins them. A server runs it as a subprocess, which a bad file may crash.

It reads a request as JSON from standard input, and writes its reply as JSON.
"""

import json
import re
import resource
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rlcore.core.errors import DatasetError
from rlcore.data.datasets import minari_files
from rlcore.data.datasets.episodes import EpisodeData
from rlcore.data.datasets.minari_files import DatasetFile
from rlcore.envs.space_json import EnvSpaces, from_json

# For one episode at a time. Arrow's files may unpack to any size, and do not say so beforehand.
MAX_MEMORY_BYTES = 8 * 2**30
CREDITS = ("author", "author_email")
DESCRIPTIONS: dict[str, Any] = {
    **dict.fromkeys(("env_spec", "eval_env_spec", "algorithm_name", "description", "code_permalink"), str),
    **dict.fromkeys(("ref_min_score", "ref_max_score"), (int, float)),
    "requirements": list,
}


def summarize(path: Path, name: str, max_bytes: int) -> dict[str, Any]:
    with DatasetFile(path, name, max_bytes) as file:
        return {
            "layout": EnvSpaces.of(file),
            "made_by": _storable(str(file.metadata.get("algorithm_name") or "")[:200]),
            "env": _env_id(file.metadata),
            "episodes": [_summary(episode) for episode in file.episodes()],
        }


def _storable(text: str) -> str:
    """On one line, and without what a database refuses."""
    return " ".join(re.sub("[\0\ud800-\udfff]", " ", text).split())


def _env_id(metadata: dict[str, Any]) -> str:
    """Only a name to show and to suggest."""
    found = re.search(r'"id": "([\w/.-]{1,200})"', str(metadata.get("env_spec")))
    return found[1] if found else ""


def _summary(episode: EpisodeData) -> dict[str, Any]:
    policy = str(episode.tags.get("policy_sha256", ""))
    return {
        "length": len(episode.rewards),
        "total_reward": float(episode.rewards.sum(dtype=float)),
        "policy_sha256": policy if re.fullmatch(r"[0-9a-f]{64}", policy) else "",
        "evaluation": str(episode.tags.get("evaluation")) == "True",
    }


def join(parts: list[tuple[str, dict[str, str]]], target: Path, name: str, layout: EnvSpaces) -> None:
    """Each part comes with tags that all its episodes get."""

    metadata: dict[str, Any] = {}

    def episodes() -> Iterator[EpisodeData]:
        for number, (path, tags) in enumerate(parts):
            with DatasetFile(Path(path)) as file:
                _merge(metadata, file.metadata, first=not number)
                yield from (episode._replace(tags=episode.tags | tags) for episode in file.episodes())

    observation_space, action_space = map(from_json, layout)
    minari_files.write(target, name, observation_space, action_space, episodes(), metadata)


def _merge(metadata: dict[str, Any], more: dict[str, Any], first: bool) -> None:
    """Everyone keeps their credit. The rest stays where it is true of all the parts."""
    for key in CREDITS:
        named = more.get(key) or []
        if people := set(map(str, named if isinstance(named, list) else [named])):
            metadata[key] = metadata.get(key, set()) | people
    for key, kind in DESCRIPTIONS.items():
        if first and isinstance(more.get(key), kind):
            metadata[key] = more[key]
        elif metadata.get(key) != more.get(key):
            metadata.pop(key, None)


def _handle(request: dict[str, Any]) -> dict[str, Any] | None:
    tempfile.tempdir = request["scratch"]
    if "parts" not in request:
        return summarize(Path(request["path"]), request["name"], request["max_bytes"])
    join(request["parts"], Path(request["target"]), request["name"], EnvSpaces(*request["layout"]))
    return None


if __name__ == "__main__":
    if sys.platform == "linux" and resource.getrlimit(resource.RLIMIT_DATA)[0] == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    try:
        json.dump({"answer": _handle(json.load(sys.stdin))}, sys.stdout)
    except DatasetError as error:
        json.dump({"refusal": str(error)}, sys.stdout)
