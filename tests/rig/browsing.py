"""Reading charts, doing the main job, and checking a page's accessibility."""

import hashlib
import json
from typing import Any

from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import Error, Locator, Page, expect

from tests.rig.api import Api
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


def launch_watch_pause_and_download(page: Page, api: Api) -> None:
    """From the list of runs. It leaves the paused run's page open."""
    curve = f"{plot('episode/return')}?.data?.[0]"
    page.get_by_role("link", name="New experiment").click()
    page.get_by_role("button", name="Launch").click()
    seen = until(page, f"{curve}?.x.length")
    until(page, f"{curve}.x.length > {seen}")
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("#status .state")).to_have_text("paused")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").first.click()
    paused = api.snapshots(page.url.rpartition("/")[2])[-1]
    assert hashlib.sha256(download.value.path().read_bytes()).hexdigest() == paused["sha256"]
