"""Settles which experiment a training folder holds, though many processes may begin in it at once."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from rlcore.algorithms import registry
from rlcore.core.errors import RLCoreError, SpecError
from rlcore.core.files import sync_folder
from rlcore.core.hyperparameters import traits
from rlcore.planning.inputs import Inputs, replaced
from rlcore.planning.resolve import resolve
from rlcore.spec.experiment import ExperimentSpec
from rlcore.spec.own_code import lowercase_keys
from rlcore.training.folder_layout import INFO_FILE, SPEC_FILE, START_FILE, FolderInfo, read_spec

# They say how a run is filed and queued, not how it trains.
_LABELS = {"name", "project", "tags", "priority"}
# A folder keeps these as it began, unless they are given. They may be newer than it is.
_FIXED_AT_LAUNCH = {"action_masks", "returns", "snapshots.replay"}


def settle(folder: Path, experiment: dict[str, Any], spec: ExperimentSpec) -> ExperimentSpec:
    """Gives the spec that the folder began with, which for a new one is `spec`, the resolved `experiment`.

    It refuses an experiment that differs from that by more than a larger budget and further seeds.
    """
    inputs = Inputs.named_in(spec)
    folder.mkdir(parents=True, exist_ok=True)
    # Listed first, as all else of ours appears only after the spec.
    others = [path for path in folder.iterdir() if not path.name.startswith(".") and path.name != INFO_FILE]
    if not (folder / SPEC_FILE).exists():
        if others:
            raise RLCoreError(f"{folder} holds other files. Give an empty or a new folder.")
        dataset = str(inputs.dataset[0].resolve()) if inputs.dataset else None
        for name, model in {
            INFO_FILE: FolderInfo(id=uuid.uuid4().hex, dataset=dataset),
            SPEC_FILE: spec,
        }.items():
            with _first_writer_wins(folder / name) as unfinished:
                unfinished.write_text(model.model_dump_json(indent=2), "utf-8")
    if (stored := read_spec(folder)) != spec:
        _check_same(folder, stored, experiment, spec)
    if inputs.start and not (folder / START_FILE).exists():
        # For an import. By then its own folder's `snapshots.keep` may have deleted it.
        with _first_writer_wins(folder / START_FILE) as unfinished:
            shutil.copyfile(inputs.start, unfinished)
    return stored


@contextmanager
def _first_writer_wins(path: Path) -> Iterator[Path]:
    """Gives a file to fill, which then appears whole as `path` unless that exists.

    A hard link is atomic across the nodes of NFS and Lustre, even where they are mounted without locks.
    """
    unfinished = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        yield unfinished
        with unfinished.open("rb") as file:
            os.fsync(file.fileno())
        try:
            os.link(unfinished, path)
        except FileExistsError:
            pass
        except OSError:
            # The file system has no hard links.
            if not path.exists():
                unfinished.replace(path)
        sync_folder(path.parent)
    finally:
        unfinished.unlink(missing_ok=True)


def _check_same(
    folder: Path, stored: ExperimentSpec, experiment: dict[str, Any], spec: ExperimentSpec
) -> None:
    given = lowercase_keys(experiment)
    nested = {f"snapshots.{key}" for key in lowercase_keys(given.get("snapshots", {}))}
    ignored = _LABELS | (_FIXED_AT_LAUNCH - given.keys() - nested)
    if set(spec.seeds) >= set(stored.seeds):
        ignored |= {"seeds"}
    if spec.steps > stored.steps:
        # As on a server, defaults such as the evaluation interval stay those of the first budget.
        experiment = replaced(experiment, steps=stored.steps)
    if not (changes := _changes(stored, resolve(experiment), ignored)):
        return
    # The folder may be older than its environment's preset.
    with suppress(SpecError):
        if not _changes(stored, resolve(experiment, use_preset=False), ignored):
            return
    raise RLCoreError(
        f"{folder} holds another experiment: {'; '.join(changes[:3])}. "
        "Only a larger steps or more seeds can extend it. Give another folder."
    )


def _changes(stored: ExperimentSpec, spec: ExperimentSpec, ignored: set[str]) -> list[str]:
    there = _leaves(stored)
    # A stored spec leaves some hyperparameters out while they are at their defaults.
    if stored.algorithm == spec.algorithm:
        stored_config, config = map(registry.config_of, (stored, spec))
        for name in [name for name, field in type(config).model_fields.items() if traits(field).omit_default]:
            if name not in config.assumed_when_absent or name in stored.params:
                there[f"params.{name}"] = to_jsonable_python(getattr(stored_config, name))
                spec = spec.model_copy(update={"params": spec.params | {name: getattr(config, name)}})
    return [
        f"{key} is {json.dumps(there[key])} there and {json.dumps(value)} here"
        for key, value in _leaves(spec).items()
        if key not in ignored and there.get(key, value) != value
    ]


def _leaves(spec: ExperimentSpec) -> dict[str, object]:
    """With the defaults that a dump would leave out."""
    leaves: dict[str, object] = {}
    for key, value in spec:
        nested = dict(value) if isinstance(value, BaseModel) or key == "params" else None
        leaves |= {key: value} if nested is None else {f"{key}.{name}": item for name, item in nested.items()}
    return dict(to_jsonable_python(leaves))
