"""Prepares the copy of the source that mutmut works in, so that the checkout itself is never mutated."""

import ast
import json
import shutil
from pathlib import Path

from scripts.mutate.targets import ROOT, MutationTarget, matches

PACKAGES = ["rlcore", "rldeck", "webapp", "worker"]
SUPPORT_FOLDERS = ["templates", "examples", "benchmarks"]
ENVIRONMENT = {
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "PYTEST_PLUGINS": "pytest_django.plugin,pytest_timeout,xdist.plugin,scripts.mutate.pytest_plugin",
    # A thread pool does not survive a fork.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
PYTEST_ARGUMENTS = [
    "-pno:cacheprovider",
    # A traceback takes longer to format than most tests take to fail.
    "--tb=line",
    # pytest-django would find the checkout's manage.py, and put the unmutated source first on the path.
    "--override-ini=django_find_project=false",
]


def prepare(folder: Path, target: MutationTarget) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    for name in [*PACKAGES, *SUPPORT_FOLDERS, "tests"]:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    files = target.files()
    for path, patterns in files.items():
        (folder / path).write_text(expose((ROOT / path).read_text(), patterns))
    options = {
        "source_paths": PACKAGES,
        "also_copy": SUPPORT_FOLDERS,
        "only_mutate": list(map(str, files)),
        "pytest_add_cli_args_test_selection": target.tests,
        "pytest_add_cli_args": PYTEST_ARGUMENTS,
        # Each mutant is forked from a process that has imported the tests, and has run none.
        "process_isolation": "forkserver",
        "use_git_change_detection": False,
    }
    lines = [f"{key} = {json.dumps(value)}" for key, value in options.items()]
    pyproject = (ROOT / "pyproject.toml").read_text()
    (folder / "pyproject.toml").write_text("\n".join([pyproject, "[tool.mutmut]", *lines, ""]))


def expose(source: str, patterns: list[str]) -> str:
    """Rewrites a module so that mutmut mutates exactly the functions that match, a statement to a line.

    mutmut skips a function that has a decorator. So a chosen function's decorators become an assignment
    after it, and every other function gets a decorator that does nothing.
    """
    module = ast.parse(source)
    scopes: list[ast.Module | ast.ClassDef] = [node for node in module.body if isinstance(node, ast.ClassDef)]
    scopes.append(module)
    for scope in scopes:
        scope.body = [statement for node in scope.body for statement in _expose(node, patterns)]
    return ast.unparse(module)


def _expose(node: ast.stmt, patterns: list[str]) -> list[ast.stmt]:
    if not isinstance(node, ast.FunctionDef):
        return [node]
    if not matches(node.name, patterns):
        node.decorator_list.append(ast.parse("lambda function: function", mode="eval").body)
        return [node]
    decorators, node.decorator_list = list(map(ast.unparse, node.decorator_list)), []
    # A cached call would hide from mutmut that a later test covers the function.
    assignments = [
        f"{node.name} = {name}({node.name})" for name in decorators[::-1] if "lru_cache" not in name
    ]
    return [node, *ast.parse("\n".join(assignments)).body]
