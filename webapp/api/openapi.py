"""The parts of the OpenAPI document that come from rlcore's own models."""

from typing import Any

from pydantic import BaseModel

from rlcore.algorithms import registry
from rlcore.core.fields import rename_bounds
from rlcore.planning.forks import Extension, Fork
from rlcore.spec.experiment import ExperimentSpec
from rlcore.spec.script import ScriptSpec
from webapp.api.schemas import ProblemOut, RunChange, SnapshotChange
from webapp.benchmarks.control import MoreSeeds
from webapp.benchmarks.spec import BenchmarkSpec
from webapp.datasets.storing import Withdrawal
from webapp.http.problems import CONTENT_TYPE
from webapp.publishing import tokens, versions
from webapp.runs import external, playbacks
from webapp.runs.labels import ExperimentLabels
from webapp.sweeps import control
from webapp.sweeps.spec import SweepSpec
from webapp.workers.tokens import WorkerTokenRequest

_MODELS: tuple[type[BaseModel], ...] = (
    ExperimentSpec,
    Fork,
    Withdrawal,
    Extension,
    RunChange,
    SnapshotChange,
    ProblemOut,
    ExperimentLabels,
    external.ExternalRun,
    external.MetricPoints,
    external.MetricBatch,
    external.RunFinish,
    playbacks.PlaybackRequest,
    playbacks.DatasetRequest,
    versions.PublishRequest,
    versions.Rollback,
    tokens.ActorTokenRequest,
    WorkerTokenRequest,
    ScriptSpec,
    SweepSpec,
    control.SweepChange,
    control.SweepExtension,
    control.Confirmation,
    BenchmarkSpec,
    MoreSeeds,
)


def _reference(model: type[BaseModel]) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{model.__name__}"}


def body(model: type[BaseModel], example: dict[str, Any], required: bool = True) -> dict[str, Any]:
    """Documents the body of a route that parses it itself, so that a file and a request have one parser."""
    content = {"application/json": {"schema": _reference(model), "example": example}}
    return {"requestBody": {"required": required, "content": content}}


def replies_with(*media_types: str) -> dict[str, Any]:
    content = {
        kind.partition(";")[0]: {"schema": {"type": "string", "format": "binary"}} for kind in media_types
    }
    return {"responses": {200: {"description": "OK", "content": content}}}


def completed(document: dict[str, Any]) -> dict[str, Any]:
    schemas = document["components"]["schemas"]
    configs = [algorithm.Config for algorithm in registry.algorithms()]
    for model in (*_MODELS, *configs):
        schema = model.model_json_schema(ref_template="#/components/schemas/{model}")
        schemas |= schema.pop("$defs", {}) | {model.__name__: schema}
    schemas[ExperimentSpec.__name__]["properties"]["params"]["anyOf"] = [
        _reference(config) for config in configs
    ]
    refusal = {
        "description": "Problem details",
        "content": {CONTENT_TYPE: {"schema": _reference(ProblemOut)}},
    }
    for operations in document["paths"].values():
        for operation in operations.values():
            operation["responses"]["default"] = refusal
    rename_bounds(document)
    return document
