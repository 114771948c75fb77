"""A comparison's figure for a paper, with the form that sets it up."""

import base64
import json
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import render
from django.views.decorators.http import require_safe

from rlcore.core.errors import SpecError
from webapp.analysis import scores
from webapp.figures import files
from webapp.figures.contents import FigureRequest, contents
from webapp.figures.labels import Labels
from webapp.pages import compare
from webapp.pages.queries import parse_query, shows_spec_errors

_IN_THE_FORM = ("kind", "metric", "width", "smoothing", "x", "centre", "left", "right")
_LABEL = "label:"


@require_safe
@shows_spec_errors
def figure_page(request: HttpRequest) -> HttpResponseBase:
    context = compare.chosen(request)
    runs, query = context["runs"], request.GET
    typed = {key.removeprefix(_LABEL): query[key] for key in query if key.startswith(_LABEL) and query[key]}
    context |= {
        "metrics": compare.metric_names(runs),
        "metric": query.get("metric") or scores.default_metric(runs),
        "kept": [(key, query[key]) for key in query if not (key in _IN_THE_FORM or key.startswith(_LABEL))],
    }
    shown: dict[str, Any] = {"labels": typed}
    try:
        options = parse_query(FigureRequest, query)
        labels = Labels(json.dumps(typed))
        figure = contents(runs, options, labels)
        shown["labels"] = {default: typed.get(default, "") for default in labels.defaults}
        picture = files.file(figure, options.width, "svg")
        used = json.dumps({default: text for default, text in shown["labels"].items() if text})
        settings = options.model_dump(exclude_defaults=True) | {"labels": used}
        shown |= {
            "figure": figure,
            "picture": base64.b64encode(picture).decode(),
            "download": f"{context['chosen']}&{urlencode(settings)}",
        }
    except SpecError as error:
        shown["problems"] = error.problems
    # What was typed for another kind of figure comes back with that kind.
    context["kept"] += [(_LABEL + key, text) for key, text in typed.items() if key not in shown["labels"]]
    shown["labels"] = list(shown["labels"].items())
    return render(request, "figure.html", context | shown)
