import html
import re

from webapp.runs.models import Run
from webapp.runs.selection import MAX_COMPARED


def test_an_experiment_too_large_to_compare_has_a_page_that_leads_to_its_runs(signed_in, reported):
    run = reported({"eval/return": [1]})
    fields = {field.attname: getattr(run, field.attname) for field in run._meta.concrete_fields}
    unique = {field.attname for field in run._meta.concrete_fields if field.unique}
    shared = {name: value for name, value in fields.items() if name not in {*unique, "seed"}}
    Run.objects.bulk_create(Run(seed=seed, **shared) for seed in range(1, MAX_COMPARED + 1))
    page = signed_in.get(run.experiment.get_absolute_url())
    assert (page.status_code, "1,001 seeds" in page.text, "plotly" in page.text) == (200, True, False)
    link = re.search(r'href="([^"]+)">Filter these', page.text)[1]
    assert "1,001 seeds" in signed_in.get(html.unescape(link)).text
