"""Reading charts, and checking a page's accessibility."""

import json
from typing import Any

from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import Error, Locator, Page

from tests.rig.processes import wait_for


def card(page: Page, metric: str) -> Locator:
    return page.locator(f'[data-metric="{metric}"]')


def plot(metric: str) -> str:
    """A script expression for Plotly's element."""
    return f"document.querySelector({json.dumps(f'[data-metric={json.dumps(metric)}] .plot')})"


def until(page: Page, script: str, arg: Any = None) -> Any:
    """Playwright's own `wait_for_function` needs eval, which the pages' policy forbids."""

    def value() -> Any:
        try:
            return page.evaluate(script, arg)
        except Error as error:
            if "Execution context was destroyed" not in error.message:
                raise
            # The page is being replaced, and the next one is asked.
            return None

    return wait_for(value, script)


def drawn(page: Page, metric: str, condition: str, arg: Any = None) -> Any:
    """Waits until `condition`, an expression of `data`, `layout` and `arg`, is truthy, and gives it."""
    script = f"arg => {{ const {{ data, layout }} = {plot(metric)} ?? {{}}; return data && ({condition}); }}"
    return until(page, script, arg)


def drag_across(page: Page, metric: str, start: float, stop: float) -> None:
    """Between two shares of the chart's width."""
    box = card(page, metric).locator(".nsewdrag").first.bounding_box()
    assert box
    page.mouse.move(box["x"] + start * box["width"], box["y"] + 80)
    page.mouse.down()
    page.mouse.move(box["x"] + stop * box["width"], box["y"] + 80, steps=4)
    page.mouse.up()


def serious_violations(page: Page) -> list[str]:
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE_SCRIPT)
    # Only these are fetched, as the rest of axe's report is large.
    violations = page.evaluate("axe.run({ resultTypes: ['violations'] }).then((report) => report.violations)")
    return [
        f"{page.url}: {violation['id']} at {violation['nodes'][0]['html'][:200]}"
        for violation in violations
        if violation["impact"] in ("serious", "critical")
    ]
