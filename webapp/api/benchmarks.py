from typing import Any

from django.http import HttpRequest
from ninja import Query, Router, Status

from rlcore.core.fields import validate
from webapp.api import openapi
from webapp.api.bodies import read_body
from webapp.api.idempotency import IdempotencyKey, once
from webapp.api.schemas import Page, Pagination
from webapp.benchmarks import control
from webapp.benchmarks.control import BenchmarkSize, MoreSeeds
from webapp.benchmarks.models import Benchmark
from webapp.benchmarks.report import BenchmarkBrief, BenchmarkOut, briefs, report
from webapp.benchmarks.spec import BenchmarkSpec
from webapp.http.authentication import user_of
from webapp.projects import access

router = Router(tags=["benchmarks"])

_MATRIX = {"algorithms": ["ppo", "a2c"], "envs": ["CartPole-v1", "Acrobot-v1"]}
SPEC = openapi.body(BenchmarkSpec, {"steps": 100_000, "seeds": [0, 1, 2], "benchmark": _MATRIX})


@router.post("/benchmarks", response={201: BenchmarkOut}, openapi_extra=SPEC)
def create_benchmark(request: HttpRequest, key: IdempotencyKey = "") -> Any:
    return Status(201, report(control.create(user_of(request), read_body(request), key)))


@router.post("/benchmarks/check", response=BenchmarkSize, openapi_extra=SPEC)
def check_benchmark(request: HttpRequest) -> Any:
    """Validates a benchmark and gives its size. It launches nothing."""
    return control.check(user_of(request), read_body(request)).size


@router.get("/benchmarks", response=Page[BenchmarkBrief])
def list_benchmarks(request: HttpRequest, pagination: Query[Pagination]) -> Any:
    page = pagination.of(
        Benchmark.objects.filter(access.within(user_of(request))).select_related("owner", "project")
    )
    return page | {"items": briefs(page["items"])}


@router.get("/benchmarks/{benchmark_id}", response=BenchmarkOut)
def get_benchmark(request: HttpRequest, benchmark_id: str) -> Any:
    return report(Benchmark.objects.get(pk=benchmark_id))


@router.delete("/benchmarks/{benchmark_id}", response={204: None})
def delete_benchmark(request: HttpRequest, benchmark_id: str, key: IdempotencyKey = "") -> Any:
    """Deletes the benchmark. Its runs stay, as ordinary experiments."""
    once(request, key, lambda: control.delete(benchmark_id))
    return Status(204, None)


@router.post(
    "/benchmarks/{benchmark_id}/seeds",
    response=BenchmarkOut,
    openapi_extra=openapi.body(MoreSeeds, {"seeds": 5}),
)
def add_benchmark_seeds(request: HttpRequest, benchmark_id: str, key: IdempotencyKey = "") -> Any:
    """Gives every cell the same new seeds."""
    control.add_seeds(benchmark_id, user_of(request), validate(MoreSeeds, read_body(request)), key)
    return get_benchmark(request, benchmark_id)


@router.post("/benchmarks/{benchmark_id}/rerun", response=BenchmarkOut)
def rerun_benchmark(request: HttpRequest, benchmark_id: str, key: IdempotencyKey = "") -> Any:
    """Resumes the runs that failed or were cancelled, and launches anew those that were deleted."""
    control.rerun(benchmark_id, user_of(request), key)
    return get_benchmark(request, benchmark_id)


@router.post("/benchmarks/{benchmark_id}/cancel", response=BenchmarkOut)
def cancel_benchmark(request: HttpRequest, benchmark_id: str, key: IdempotencyKey = "") -> Any:
    """Cancels its queued and running runs. Over 100 are cancelled in the background."""
    once(request, key, lambda: control.cancel(benchmark_id, user_of(request)))
    return get_benchmark(request, benchmark_id)
