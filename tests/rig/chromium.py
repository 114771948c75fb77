"""One Chromium for many tests, each of which gets a tab of its own."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

from playwright.sync_api import Browser, BrowserContext, Page, expect, sync_playwright

from tests.rig.processes import TIMEOUT_SECONDS
from tests.rig.stack import Stack

# The headless shell comes first, as it needs far less CPU than a whole browser with its windows hidden.
PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
# The status with which a form's errors come back.
HARMLESS_ERRORS = ("status of 422",)


class Chromium:
    """A browser that starts on first use, and again after `close`."""

    def __init__(self) -> None:
        self._cleanup = ExitStack()
        self._signed_in: dict[Stack, tuple[BrowserContext, Any]] = {}

    @cached_property
    def browser(self) -> Browser:
        program = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, PROGRAMS)), None)
        expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
        return self._cleanup.enter_context(sync_playwright()).chromium.launch(
            executable_path=program, args=["--disable-background-networking", "--process-per-site"]
        )

    def new_context(self) -> BrowserContext:
        context = self.browser.new_context(viewport={"width": 1280, "height": 900})
        context.set_default_timeout(TIMEOUT_SECONDS * 1000)
        return context

    def signed_in(self, stack: Stack) -> BrowserContext:
        """The admin's context, with the cookies that signing in left and no others."""
        if stack not in self._signed_in:
            context = self.new_context()
            # This tab stays open, and with it the site's process. That has compiled Plotly once, which
            # takes over a second, for all later tabs.
            anchor = context.new_page()
            anchor.goto(stack.manage("signin"))
            anchor.goto(f"{stack.url}/account")
            self._signed_in[stack] = context, context.cookies()
        context, cookies = self._signed_in[stack]
        context.set_offline(False)
        context.clear_cookies()
        context.add_cookies(cookies)
        return context

    def close(self) -> None:
        self._cleanup.close()
        self._signed_in.clear()
        vars(self).pop("browser", None)


@contextmanager
def watched_page(context: BrowserContext) -> Iterator[Page]:
    """A new tab, which fails its test on a console error or on a request to any other host."""
    faults: list[object] = []

    def on_console(message: Any) -> None:
        if message.type == "error" and not any(text in message.text for text in HARMLESS_ERRORS):
            faults.append((message.text, message.location["url"]))

    def on_request(request: Any) -> None:
        if request.url.startswith("http") and "//127.0.0.1:" not in request.url:
            faults.append(request.url)

    with context.new_page() as page:
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", on_console)
        page.on("request", on_request)
        yield page
    assert not faults, faults
