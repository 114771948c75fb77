"""Follows the tutorial at full size on a new install, and retakes the manual's pictures.

Run it as `python -m tests.docs.pictures`. It takes a few minutes.
Then check the tutorial's text against the pictures.
"""

import io
import re
import signal
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, expect

from rldeck import Client
from tests.docs.manual import examples, read
from tests.docs.reader import Reader
from tests.rig.browsing import drawn
from tests.rig.chromium import Chromium
from tests.rig.processes import ROOT, TIMEOUT_SECONDS, Process, base_environment, wait_for

IMAGES = ROOT / "docs/images"
WIDTH = 1280


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary, closing(Chromium()) as chromium:
        folder = Path(temporary)
        environment = base_environment() | {"RLDECK_DATA": str(folder / "data"), "RLDECK_PLUGINS": ""}
        with _install(folder, environment) as (url, sign_in):
            page = chromium.new_context().new_page()
            page.set_viewport_size({"width": WIDTH, "height": 1100})
            page.goto(sign_in)
            reader, client = Reader(folder, environment), Client(url, (folder / "data/token").read_text())
            spec, submit_ppo, *rest = (
                block for block in examples(read("start/tutorial.md")) if not block.note
            )
            reader.follow(spec)
            reader.follow(submit_ppo)
            _while_training(page, client)
            for example in rest:
                reader.follow(example)
            _benchmark(page, client, folder)


@contextmanager
def _install(folder: Path, environment: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Runs `rldeck up`, and gives its URL and its sign-in link."""
    up = Process(["rldeck", "up", "--port=0"], environment, folder / "up.log")
    try:
        said = wait_for(
            lambda: re.search(r"up at (\S+)\s+Sign in: +(\S+)\n", up.log.read_text()), "rldeck up"
        )
        yield said[1], said[2]
    finally:
        up.end(signal.SIGINT)


def _while_training(page: Page, client: Client) -> None:
    (last,) = client.runs(order="-seed", limit=1)
    page.goto(f"{client.url}/experiments/{last.experiment}")
    wait_for(lambda: client.run(last).step > 0.6 * last.steps, "the last seed", 10 * TIMEOUT_SECONDS)
    _photograph(page, "experiment", 900)
    # A live page takes CPU time from the training.
    page.goto("about:blank")


def _benchmark(page: Page, client: Client, folder: Path) -> None:
    benchmark = client.benchmarks.get(client.benchmarks.all()[0])
    page.goto(f"{client.url}/benchmarks/{benchmark.id}")
    drawn(page, "optimality_gap", "data.length")
    _photograph(page, "benchmark", 940)

    page.get_by_role("link", name="Curves").click()
    expect(page.locator(".js-plotly-plot")).to_have_count(4)
    _photograph(page, "workspace", 900)
    _save(client.figure(folder / "figure.png", benchmark).read_bytes(), "figure")


def _photograph(page: Page, name: str, height: int) -> None:
    _save(page.screenshot(clip={"x": 0, "y": 0, "width": WIDTH, "height": height}), name)


def _save(png: bytes, name: str) -> None:
    """With a palette, which makes the file a third of the size."""
    picture = Image.open(io.BytesIO(png)).convert("RGB")
    picture.thumbnail((WIDTH, 2 * WIDTH))
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2, dither=Image.Dither.NONE).save(
        IMAGES / f"{name}.png", optimize=True
    )


if __name__ == "__main__":
    main()
