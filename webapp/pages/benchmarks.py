"""The benchmarks' list, their form, and a benchmark's page."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe
from pydantic import BaseModel, Field

from rlcore.algorithms import registry
from rlcore.core.errors import SpecError, spec_error
from rlcore.core.fields import Count
from rlcore.spec.experiment import MAX_SEEDS, Label, PlainValues
from webapp.analysis import tables
from webapp.benchmarks import control
from webapp.benchmarks.models import Benchmark
from webapp.benchmarks.report import briefs, report
from webapp.benchmarks.spec import lowercased
from webapp.http.authentication import user_of
from webapp.pages import bulk_actions
from webapp.pages.actions import back, counted, go_on, perform
from webapp.pages.navigation import in_chosen_project
from webapp.pages.queries import read_form, shows_spec_errors
from webapp.projects import access

ROWS_SHOWN = 50
_AS_YAML = ("variants", "more")


class BenchmarkForm(BaseModel):
    name: Label
    project: Label
    envs: str
    steps: Count = Field(ge=1)
    seeds: Count = Field(ge=1, le=MAX_SEEDS)
    variants: dict[str, Any] = {}
    more: PlainValues = {}


@require_safe
def benchmark_list(request: HttpRequest) -> HttpResponse:
    listed = Benchmark.objects.filter(in_chosen_project(request)).select_related("owner", "project")
    page = Paginator(listed, ROWS_SHOWN).get_page(request.GET.get("page"))
    return render(request, "benchmarks.html", {"page": page, "benchmarks": briefs(list(page))})


def new(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        return go_on(request, lambda: _launched(request), "new-benchmark")
    context = {
        "project": request.GET.get("project") or access.default_project(user_of(request)),
        "families": registry.FAMILIES,
    }
    return render(request, "benchmark/form.html", context)


def _launched(request: HttpRequest) -> str:
    form = read_form(BenchmarkForm, request.POST, _AS_YAML)
    matrix = {
        "algorithms": request.POST.getlist("algorithms"),
        "variants": form.variants,
        "envs": re.findall(r"[^\s,;]+", form.envs),
    }
    typed = form.model_dump(include={"name", "project", "steps"}) | {"seeds": list(range(form.seeds))}
    if twice := (typed.keys() | {"benchmark"}) & lowercased(form.more, "more").keys():
        raise spec_error("more", f"The fields above give {twice.pop()} already.")
    try:
        return control.create(user_of(request), form.more | typed | {"benchmark": matrix}).get_absolute_url()
    except SpecError as error:
        raise SpecError(
            *(one._replace(field=one.field.removeprefix("benchmark.")) for one in error.problems)
        ) from None


@require_safe
@shows_spec_errors
def benchmark_page(request: HttpRequest, benchmark_id: str) -> HttpResponse:
    result = report(benchmark := get_object_or_404(Benchmark, pk=benchmark_id))
    experiments = ",".join(cell.experiment for cell in result.cells if cell.experiment)
    colours = {method.name: method.colour for method in result.statistics.methods}
    open_pairs = [pair.more_seeds for pair in result.differences if pair.more_seeds]
    context = {
        "benchmark": benchmark,
        "report": result,
        "result": result.statistics,
        "rows": [
            (variant, colours.get(variant), [cell for cell in result.cells if cell.variant == variant])
            for variant in result.variants
        ],
        "to_rerun": sum(result.counts.get(state, 0) for state in control.RERUN)
        + sum(len(cell.missing) for cell in result.cells),
        "suggested_seeds": min(open_pairs, default=len(result.seeds)),
        "experiments": experiments,
        "chosen": urlencode({"experiments": experiments} | result.scoring),
        "in_workspace": urlencode(
            {
                "project": benchmark.project.name,
                "benchmark": benchmark.id,
                "first": len(result.cells),
                "listed": len(result.cells),
            }
        ),
        "scored_by": tables.score_of_a_run(result.statistics),
        "normalisation": tables.normalisation(result.statistics),
        "chart_data": result.statistics.model_dump(),
    }
    return render(request, "benchmark.html", context)


@require_POST
def act(request: HttpRequest, benchmark_id: str, action: str) -> HttpResponse:
    user = user_of(request)
    actions: dict[str, Callable[[], object]] = {
        "add-seeds": lambda: control.add_seeds(
            benchmark_id, user, read_form(control.MoreSeeds, request.POST)
        ),
        "rerun": lambda: f"Queued {counted(control.rerun(benchmark_id, user), 'run')}.",
        "cancel": lambda: bulk_actions.report(request, control.cancel(benchmark_id, user)),
        "delete": lambda: control.delete(benchmark_id),
    }
    if perform(request, actions, action) and action == "delete":
        return redirect("benchmarks")
    return back(request, reverse("benchmark", args=[benchmark_id]))
