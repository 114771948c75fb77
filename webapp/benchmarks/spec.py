"""The `benchmark` part of a file, and the spec of each cell that follows from it."""

import copy
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from rlcore.core.errors import spec_error
from rlcore.core.fields import ANY_CASE, Count, Real, StrictModel, normalize_keys, validate
from rlcore.spec.experiment import ONE_OR_MORE, ExperimentSpec, Label, PlainValues
from webapp.runs import configs

MAX_VARIANTS = 16
MAX_ENVS = 60
_FOR_ALL = ("name", "project", "seeds", "code", "sweep", "benchmark")

Env = Annotated[
    PlainValues, BeforeValidator(lambda given: {"env": given} if isinstance(given, str) else given)
]


class Scoring(StrictModel):
    metric: Label | None = Field(None, description="Metric to score. Default: as on the statistics page.")
    last: Count | None = Field(
        None, ge=1, le=10**6, description="Window: a score is the mean of so many points."
    )
    bounds: dict[Label, tuple[Real, Real]] | Annotated[Literal["published"], ANY_CASE] = Field(
        {},
        description="Normalisation: the scores for 0 and 1 on each environment. "
        "Default: the published ones on Atari, and else the lowest and the best seen.",
    )


class MatrixSpec(Scoring):
    algorithms: Annotated[tuple[Label, ...], ONE_OR_MORE] = Field(
        (), max_length=MAX_VARIANTS, description="Algorithms, each with its own preset for each environment."
    )
    variants: dict[Label, PlainValues | None] = Field(
        {}, max_length=MAX_VARIANTS, description="Named variants: for each, what it lays over the spec."
    )
    envs: Annotated[tuple[Env, ...], ONE_OR_MORE] = Field(
        min_length=1,
        max_length=MAX_ENVS,
        description="Environments: an id, or a mapping with env and what else it lays over the spec.",
    )


class BenchmarkSpec(ExperimentSpec):
    """An experiment or a script, with `benchmark`. What its rows and columns give may be left out."""

    benchmark: MatrixSpec


class CellSpec(NamedTuple):
    variant: str
    env: str
    experiment: dict[str, Any]


def lowercased(data: dict[str, Any], field: str) -> dict[str, Any]:
    try:
        return normalize_keys(data)
    except ValueError as error:
        raise spec_error(field, str(error)) from None


def read(data: dict[str, Any]) -> tuple[dict[str, Any], MatrixSpec]:
    """What all cells share, and the matrix."""
    if "benchmark" not in (shared := lowercased(data, "")):
        raise spec_error(
            "benchmark", "Is required: it lists the algorithms or variants, and the environments."
        )
    matrix = validate(MatrixSpec, shared.pop("benchmark"), "benchmark")
    for key, reason in {
        "env": "List it in benchmark.envs.",
        "sweep": "A benchmark is not also a sweep.",
    }.items():
        if key in shared:
            raise spec_error(key, reason)
    return shared, matrix


def cells(shared: dict[str, Any], matrix: MatrixSpec) -> Iterator[CellSpec]:
    envs = _envs(matrix)
    for variant, own in _variants(matrix).items():
        for label, env in envs.items():
            yield CellSpec(variant, label, _laid_over(_laid_over(shared, env), own) | {"name": variant})


def _variants(matrix: MatrixSpec) -> dict[str, dict[str, Any]]:
    names = Counter(name.casefold() for name in (*matrix.algorithms, *matrix.variants))
    if not 0 < names.total() <= MAX_VARIANTS:
        raise spec_error("benchmark.algorithms", f"Give 1 to {MAX_VARIANTS} algorithms or variants.")
    if twice := [name for name, count in names.items() if count > 1]:
        raise spec_error("benchmark.algorithms", f"Two rows would be named {twice[0]}. Keep one.")
    variants: dict[str, dict[str, Any]] = {name: {"algorithm": name} for name in matrix.algorithms}
    for name, typed in matrix.variants.items():
        variants[name] = _layer(typed or {}, field := f"benchmark.variants.{name}")
        for key in configs.flatten(variants[name]):
            if key == "env" or configs.changes_env(key.lower()):
                hint = "Give it in benchmark.envs, or shape rewards with train_wrappers."
                raise spec_error(field, f"{key} would give this variant another task than the rest. {hint}")
    return variants


def _envs(matrix: MatrixSpec) -> dict[str, dict[str, Any]]:
    layers = [_layer(typed, "benchmark.envs") for typed in matrix.envs]
    if not all(isinstance(layer.get("env"), str) for layer in layers):
        raise spec_error(
            "benchmark.envs", "Each needs an id, as in CartPole-v1 or {env: CartPole-v1, steps: 1e5}."
        )
    if any("algorithm" in layer for layer in layers):
        raise spec_error(
            "benchmark.envs", "A row has one algorithm on all environments. Give it as a variant."
        )
    uses, envs = Counter(layer["env"] for layer in layers), {}
    for layer in layers:
        task = {key: value for key, value in configs.flatten(layer).items() if configs.changes_env(key)}
        arguments = [
            f"{key}={configs.as_text(value)}" for key, value in task.items() if uses[layer["env"]] > 1
        ]
        if (label := ", ".join([layer["env"], *arguments])) in envs:
            raise spec_error("benchmark.envs", f"{label} is listed twice. Keep one.")
        envs[label] = layer
    return envs


def _layer(typed: dict[str, Any], field: str) -> dict[str, Any]:
    layer = lowercased(typed, field)
    if misplaced := [key for key in _FOR_ALL if key in layer]:
        raise spec_error(field, f"{misplaced[0]} is for the whole benchmark. Give it at the top.")
    return layer


def _laid_over(base: dict[str, Any], layer: dict[str, Any]) -> dict[str, Any]:
    merged = copy.deepcopy(base)
    for key, value in layer.items():
        both_mappings = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _laid_over(merged[key], value) if both_mappings else copy.deepcopy(value)
    return merged
