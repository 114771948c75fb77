"""An editable copy of a built-in algorithm's file, which imports only public names.

Whatever else it uses is copied in above it, so the copy keeps working however those parts change.
"""

import ast
import inspect
import pprint
import re
import sys
import textwrap
from collections import defaultdict
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import rlcore
from rlcore import blocks
from rlcore.algorithms import registry
from rlcore.core.errors import spec_error
from rlcore.core.references import is_reference
from rlcore.planning import requirements

LINE_LENGTH = 110
_REGISTRATION = re.compile(r"^@register_algorithm\n|^register_variant\(\n.*?^\)\n", re.MULTILINE | re.DOTALL)


class Ejected(NamedTuple):
    source: str
    experiment: dict[str, Any]


def eject(name: str, module_name: str) -> Ejected:
    algorithm: Any = None if is_reference(name) else registry.find_algorithm(name)
    if not (algorithm and algorithm.__module__.startswith("rlcore.")):
        raise spec_error("algorithm", f"{name} is not built in. Copy its own file instead.")
    module = sys.modules[algorithm.__module__]
    tree, lines = _parsed(module)
    last_import = max(
        node.end_lineno or 0 for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)
    )
    body = _REGISTRATION.sub("", "".join(lines[last_import:])).strip()
    body = body.replace(
        "presets = load_presets(name)", "presets: dict[str, Preset]  # At the end of the file."
    )
    class_name = algorithm.__name__
    if hasattr(algorithm, "variant_of"):
        class_name = algorithm.Config.__name__.removesuffix("Config")
        body += f"\n\n\n{_variant(algorithm, class_name)}"
    body = body.replace(f'    name = "{algorithm.name}"', f'    name = "{module_name.lower()}"')

    needs = _Needs()
    needs.imports["rlcore"].add("Preset")
    needs.imports[blocks.__name__].update(["with_defaults"] * hasattr(algorithm, "variant_of"))
    for used in _names_in(ast.parse(body)):
        needs.add(module, used, copy_definition=False)
    docstring = "".join(lines[: tree.body[0].end_lineno])
    parts = [
        f"{docstring}\n{needs.import_lines()}",
        *needs.copied.values(),
        body,
        _presets(algorithm, class_name),
    ]
    return Ejected("\n\n\n".join(parts) + "\n", _experiment(algorithm, f"{module_name}:{class_name}"))


class _Needs:
    """The imports and the copied definitions that some names call for."""

    def __init__(self) -> None:
        self.imports: dict[str, set[str]] = defaultdict(set)
        """By module. Those of a plain `import` are under the empty name."""
        self.copied: dict[tuple[str, int], str] = {}
        self._seen: set[tuple[str, str]] = set()

    def add(self, module: ModuleType, name: str, copy_definition: bool = True) -> None:
        if (module.__name__, name) in self._seen or name not in vars(module):
            return
        self._seen.add((module.__name__, name))
        for public in (rlcore, blocks):
            if name in public.__all__ and getattr(public, name) is getattr(module, name):
                self.imports[public.__name__].add(name)
                return
        tree, lines = _parsed(module)
        for node in tree.body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._add_import(node, name)
            elif copy_definition and name in _defined_by(node):
                for used in _names_in(node):
                    self.add(module, used)
                self.copied[module.__name__, node.lineno] = _source(node, lines)

    def _add_import(self, node: ast.Import | ast.ImportFrom, name: str) -> None:
        origin = getattr(node, "module", "")
        for alias in node.names:
            if (alias.asname or alias.name) == name and origin.startswith("rlcore"):
                self.add(import_module(origin), name)
            elif (alias.asname or alias.name) == name:
                self.imports[origin].add(ast.unparse(alias))

    def import_lines(self) -> str:
        """Grouped as the standard library, other packages and rlcore."""
        groups: list[list[str]] = [[], [], []]
        plain = [(name, f"import {name}") for name in sorted(self.imports.pop("", ()))]
        named = [
            (module, _from_import(module, names)) for module, names in sorted(self.imports.items()) if names
        ]
        for module, line in [*plain, *named]:
            top = re.split(r"[. ]", module)[0]
            groups[2 if top == "rlcore" else top not in sys.stdlib_module_names].append(line)
        return "\n\n".join("\n".join(group) for group in groups if group)


def _from_import(module: str, names: set[str]) -> str:
    if len(line := f"from {module} import {', '.join(sorted(names))}") <= LINE_LENGTH:
        return line
    return "\n".join([f"from {module} import (", *(f"    {name}," for name in sorted(names)), ")"])


def _parsed(module: ModuleType) -> tuple[ast.Module, list[str]]:
    source = inspect.getsource(module)
    return ast.parse(source), source.splitlines(keepends=True)


def _names_in(node: ast.AST) -> list[str]:
    """Those that it reads."""
    return [
        part.id for part in ast.walk(node) if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Load)
    ]


def _defined_by(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return [node.name]
    targets = ast.walk(node) if isinstance(node, ast.Assign | ast.AnnAssign) else ()
    return [part.id for part in targets if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)]


def _source(node: ast.stmt, lines: list[str]) -> str:
    """With its decorators, and the comment above it."""
    first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))) - 1
    while lines[first - 1].startswith("#"):
        first -= 1
    return "".join(lines[first : node.end_lineno]).rstrip()


def _variant(algorithm: Any, class_name: str) -> str:
    parent = algorithm.__name__
    defaults = "".join(f"        {name}={value!r},\n" for name, value in algorithm.variant_defaults.items())
    config = f'with_defaults(\n        {parent}.Config,\n        "{class_name}Config",\n{defaults}    )'
    members = {"name": f'"{algorithm.name}"', "summary": f'"{algorithm.summary}"', "Config": config}
    lines = [f"    {name} = {value}" for name, value in (members | algorithm.variant_flags).items()]
    return "\n".join([f"class {class_name}({parent}):", *lines])


def _presets(algorithm: Any, class_name: str) -> str:
    lines = [f"{class_name}.presets = {{"]
    for env, (steps, params) in algorithm.presets.items():
        values = textwrap.indent(pprint.pformat(params, width=100, sort_dicts=False), " " * 8)
        lines += [f"    {env!r}: Preset(", f"        {steps:_},", f"{values},", "    ),"]
    return "\n".join([*lines, "}"])


def _experiment(algorithm: Any, reference: str) -> dict[str, Any]:
    env, preset = next(iter(algorithm.presets.items()))
    dataset = {"dataset": "my-dataset"} if requirements.needs_dataset(algorithm) else {}
    return {"algorithm": reference, "env": env, "steps": preset.steps, "seeds": [0, 1, 2], **dataset}
