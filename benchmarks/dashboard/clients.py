"""The benchmarks' clients: a keep-alive connection to rldeck and to MLflow, and a signed-in browser."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

import httpx
import psycopg
from playwright.sync_api import Page, sync_playwright

from benchmarks.training.runner import PEERS_BIN
from tests.rig.backends import HOST, Cluster
from tests.rig.processes import Process, accepts, base_environment, free_port, wait_for
from tests.rig.stack import Stack

# MLflow would otherwise send telemetry, and run idle job workers on the benchmark's cores.
MLFLOW_VARIABLES = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}


class MLflow(NamedTuple):
    http: httpx.Client
    database_url: str


def connect(url: str, **headers: str) -> httpx.Client:
    hooks = {"response": [httpx.Response.raise_for_status]}
    return httpx.Client(base_url=url, headers=headers, timeout=600, trust_env=False, event_hooks=hooks)


def rldeck(stack: Stack) -> httpx.Client:
    return connect(stack.url, Authorization=f"Bearer {stack.api.token}")


@contextmanager
def signed_in(stack: Stack) -> Iterator[httpx.Client]:
    """As a browser without its drawing: forms take a session, and no token."""
    with httpx.Client(base_url=stack.url, timeout=600, trust_env=False) as http:
        http.get(stack.manage("signin"), follow_redirects=True).raise_for_status()
        yield http


def database_url(stack: Stack) -> str | None:
    return (
        (stack.backend.secrets / "database-url").read_text() if isinstance(stack.backend, Cluster) else None
    )


def vacuum_analyze(url: str | None) -> None:
    """Updates PostgreSQL's planner statistics, as autovacuum would within a minute."""
    if url:
        with psycopg.connect(url, autocommit=True) as database:
            database.execute("VACUUM ANALYZE")


@contextmanager
def mlflow(stack: Stack) -> Iterator[MLflow]:
    """Starts an MLflow server on the stack's kind of database, with one web process as rldeck has."""
    store = f"sqlite:///{stack.folder}/mlflow.sqlite3"
    if ours := database_url(stack):
        with psycopg.connect(ours, autocommit=True) as database:
            database.execute("CREATE DATABASE mlflow")
        store = f"postgresql+psycopg2://{ours.partition('://')[2].rpartition('/')[0]}/mlflow"
    port = free_port()
    command = [
        PEERS_BIN / "mlflow",
        "server",
        f"--backend-store-uri={store}",
        f"--port={port}",
        "--workers=1",
    ]
    path = {"PATH": f"{PEERS_BIN}{os.pathsep}{os.environ['PATH']}"}
    server = Process(command, base_environment() | MLFLOW_VARIABLES | path, stack.folder / "mlflow.log")
    try:
        wait_for(lambda: accepts(HOST, port), "MLflow")
        with connect(f"http://{HOST}:{port}/ajax-api/2.0/mlflow") as http:
            http.get("/experiments/get", params={"experiment_id": 0})
            yield MLflow(http, store)
    finally:
        server.destroy()


@contextmanager
def browser(stack: Stack) -> Iterator[Page]:
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    with (
        sync_playwright() as playwright,
        closing(
            playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])
        ) as chromium,
    ):
        page = chromium.new_page(viewport={"width": 1280, "height": 900})
        page.goto(stack.manage("signin"))
        yield page
