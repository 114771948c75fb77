from typing import Any

from django.http import HttpRequest
from ninja import Query, Router

from rlcore.algorithms import registry
from rlcore.envs import catalog
from webapp.api.schemas import AlgorithmOut, EnvironmentOut, Page, Pagination

router = Router(tags=["catalog"])


@router.get("/algorithms", response=Page[AlgorithmOut])
def list_algorithms(request: HttpRequest, pagination: Query[Pagination]) -> Any:
    items = [
        {
            "name": algorithm.name,
            "summary": algorithm.summary,
            "step_unit": algorithm.step_unit,
            "action_spaces": [kind.__name__ for kind in algorithm.spaces.actions],
            "params": algorithm.Config.model_json_schema(),
            "presets": {env: preset._asdict() for env, preset in algorithm.presets.items()},
        }
        for algorithm in registry.algorithms()
    ]
    return pagination.of(items)


@router.get("/environments", response=Page[EnvironmentOut])
def list_environments(request: HttpRequest, pagination: Query[Pagination]) -> Any:
    return pagination.of(
        [{"name": name, "install": command} for name, command in catalog.offered_envs().items()]
    )
