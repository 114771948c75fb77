"""Summarizes datasets, and joins them. A server runs it as a subprocess, which a bad file may crash.

It reads a request as JSON from standard input, and writes its reply as JSON.
"""

import hashlib
import json
import re
import resource
import sys
import tempfile
from collections import Counter
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rlcore.core.errors import DatasetError
from rlcore.data.datasets import minari_files
from rlcore.data.datasets.episodes import EpisodeData, columns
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
        episodes = [
            _summary(episode) | {"digest": _content(episode, file), "seed": episode.seed}
            for episode in file.episodes()
        ]
        return {
            "layout": EnvSpaces.of(file),
            "made_by": _storable(str(file.metadata.get("algorithm_name") or "")[:200]),
            "env": _env_id(file.metadata),
            "episodes": _identified(episodes),
        }


def _content(episode: EpisodeData, file: DatasetFile) -> str:
    content = hashlib.sha256(str(episode.tags.get("policy_sha256", "")).encode())
    for space, batch in (
        (file.observation_space, episode.observations),
        (file.action_space, episode.actions),
    ):
        for _, _, array in columns(space, batch):
            content.update(np.ascontiguousarray(array).tobytes())
    content.update(np.asarray(episode.rewards, np.float64).tobytes())
    return content.hexdigest()


def _identified(episodes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Gives each a digest that only a copy of it has.

    A deterministic task repeats its episodes, and how often is data. So equal ones are copies only if their
    seeds are equal too, or with no seeds, if their whole files are. Within a file, all count.
    """
    whole, seen = (
        hashlib.sha256("".join(one["digest"] for one in episodes).encode()).hexdigest(),
        Counter[str](),
    )
    for episode in episodes:
        seed = episode.pop("seed")
        seen[key := f"{episode['digest']} {whole if seed is None else seed}"] += 1
        episode["digest"] = hashlib.sha256(f"{key} {seen[key]}".encode()).hexdigest()[:32]
    return episodes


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


def join(
    parts: list[tuple[str, dict[str, str]]],
    target: Path,
    name: str,
    layout: EnvSpaces,
    skipped: Container[int] = (),
) -> None:
    """Each part comes with tags that all its episodes get. `skipped` has the places of those to leave out."""

    metadata: dict[str, Any] = {}

    def episodes() -> Iterator[EpisodeData]:
        for number, (path, tags) in enumerate(parts):
            with DatasetFile(Path(path)) as file:
                _merge(metadata, file.metadata, first=not number)
                yield from (episode._replace(tags=episode.tags | tags) for episode in file.episodes())

    kept = (episode for place, episode in enumerate(episodes()) if place not in skipped)
    observation_space, action_space = map(from_json, layout)
    minari_files.write(target, name, observation_space, action_space, kept, metadata)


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
    layout, skipped = EnvSpaces(*request["layout"]), set(request["skipped"])
    join(request["parts"], Path(request["target"]), request["name"], layout, skipped)
    return None


if __name__ == "__main__":
    if sys.platform == "linux" and resource.getrlimit(resource.RLIMIT_DATA)[0] == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    try:
        json.dump({"answer": _handle(json.load(sys.stdin))}, sys.stdout)
    except DatasetError as error:
        json.dump({"refusal": str(error)}, sys.stdout)
