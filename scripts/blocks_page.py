"""Writes docs/reference/building-blocks.md from docstrings. With --check, fails if it is out of date."""

import ast
import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import rlcore
from rlcore import blocks

PAGE = Path(__file__).parents[1] / "docs" / "reference" / "building-blocks.md"
MARKER = "<!-- The rest is written by scripts/blocks_page.py. -->\n"
INTERFACE = ("Extension", "ExtensionContext", "Context", "Sampler")
# Users get these and do not make them.
NOT_CONSTRUCTED = (*INTERFACE, "GradientStep", "Normalizer", "EnvProperties", "ActionCodec", "LSTMNetwork")
# They have docstrings, and are for rlcore's own use.
INTERNAL = {
    "GradientStep": ("extend", "trains", "describe_trace"),
    "Sampler": ("restore", "uncounted_steps"),
    "Normalizer": ("batch",),
    "EnvProperties": ("is_well_known",),
}


def sections() -> Iterator[str]:
    yield "\n## In `rlcore`"
    for name in INTERFACE:
        yield from entry(name, getattr(rlcore, name))
    listed = inspect.getsource(blocks).partition("__all__ = [")[2]
    for title, name in re.findall(r'^    (?:# (.*)|"(\w+)",)$', listed, re.MULTILINE):
        yield from [f"\n## {title}"] if title else entry(name, getattr(blocks, name))


def entry(name: str, thing: Any) -> Iterator[str]:
    is_defined = inspect.isfunction(thing) or (inspect.isclass(thing) and not hasattr(thing, "__origin__"))
    text = thing.__doc__ if is_defined or inspect.ismodule(thing) else _attribute_docstring(name)
    if not text:
        sys.exit(f"{name} is public, and has no docstring.")
    is_called = is_defined and name not in NOT_CONSTRUCTED and not name.endswith("Config")
    yield f"\n**`{name}{_signature(thing) if is_called else ''}`**  \n{_paragraph(text)}"
    if inspect.isclass(thing) and is_defined and (members := list(_members(name, thing))):
        yield "\n" + "\n".join(members)


def _members(owner: str, cls: type) -> Iterator[str]:
    for name, member in vars(cls).items():
        function = getattr(member, "fget", member)
        is_alias = getattr(function, "__name__", name) != name
        is_public = (not name.startswith("_") or name == "__call__") and name not in INTERNAL.get(owner, ())
        if inspect.isfunction(function) and function.__doc__ and is_public and not is_alias:
            call = _signature(function) if function is member else ""
            yield f"- `{name}{call}`: {_paragraph(function.__doc__)}"


def _signature(function: Any) -> str:
    signature = inspect.signature(function)
    bare = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(bare))


def _paragraph(text: str) -> str:
    return " ".join(text.split())


def _attribute_docstring(name: str) -> str | None:
    for node in ast.parse(inspect.getsource(blocks)).body:
        if isinstance(node, ast.ImportFrom) and name in (alias.name for alias in node.names):
            source = inspect.getsource(sys.modules[node.module or ""])
            found = re.search(rf'^{name} = .*\n"""([^"]+)"""', source, re.MULTILINE)
            return found[1] if found else None
    return None


if __name__ == "__main__":
    page = PAGE.read_text(encoding="utf-8")
    current = page.partition(MARKER)[0] + MARKER + "\n".join(sections()) + "\n"
    if "--check" not in sys.argv:
        PAGE.write_text(current, encoding="utf-8")
    elif page != current:
        sys.exit(f"{PAGE.name} is out of date. Run: python scripts/blocks_page.py")
