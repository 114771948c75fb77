"""Reads YAML, JSON and TOML as plain data, within limits on size and nesting."""

import io
import json
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from rlcore.core.errors import SpecError, spec_error
from rlcore.spec import extensions

MAX_BYTES = 64 * 1024
MAX_DEPTH = 20
MAX_VALUES = 20_000

# These stay text even where they look like something else: a run may be named 1e-4.
TEXT_KEYS = frozenset({"name", "project", "tags", "algorithm", "env", "command", "code"})
_YAML_TAG = "tag:yaml.org,2002:"

Syntax = Literal["yaml", "json", "toml"]
_SUFFIXES: dict[str, Syntax] = {".json": "json", ".toml": "toml"}


def read_file(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise spec_error("", f"Cannot read {path}: {error.strerror}.") from None
    return parse(content, _SUFFIXES.get(path.suffix.lower(), "yaml"))


def parse(content: bytes, syntax: Syntax) -> dict[str, Any]:
    if len(content) > MAX_BYTES:
        raise spec_error("", f"A spec may have {MAX_BYTES // 1024} KiB at most.")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise spec_error("", "This is not UTF-8 text. Save it with the UTF-8 encoding.") from None
    try:
        data = _load(text, syntax)
    except SpecError as error:
        # Text that is copied from a web page often has them, and they look like any other space.
        before, found, _ = text.partition("\N{NO-BREAK SPACE}")
        if not found:
            raise
        line = before.count("\n") + 1
        raise spec_error("", f"{error} Line {line} has a no-break space: type an ordinary one.") from None
    if not isinstance(data, dict):
        raise spec_error("", "Expected a mapping of keys to values, such as `algorithm: ppo`.")
    return data


def parse_value(text: str, field: str) -> Any:
    """One value, as it would stand after `field:` in a YAML file."""
    if field in TEXT_KEYS and not (field == "tags" and text.startswith("[")):
        return text
    try:
        return _load(text, "yaml", all_text=field in TEXT_KEYS)
    except SpecError as error:
        raise spec_error(field, str(error)) from None


def assign(data: dict[str, Any], field: str, value: Any) -> None:
    """Sets a dotted field, such as `params.gamma` or `extensions.rnd.scale`."""
    *parents, last = field.split(".")
    if len(parents) > 1 and parents[0].lower() == extensions.KEY:
        data, parents = _extension_entry(data, parents[1], field), ["args", *parents[2:]]
    for parent in parents:
        key = _spelling(data, parent)
        if data.get(key) is None:
            data[key] = {}
        data = data[key]
        if not isinstance(data, dict):
            raise spec_error(field, f"{parent} holds a value, not keys.")
    data[_spelling(data, last)] = value


def _extension_entry(data: dict[str, Any], name: str, field: str) -> dict[str, Any]:
    """It is added to the spec's list if it is not there."""
    key = _spelling(data, extensions.KEY)
    listed = extensions.listed(data.get(key) or [])
    if listed != (named := extensions.entries(listed)):
        raise spec_error(field, "extensions must be a list of names, or of {name: {hyperparameter: value}}.")
    same = (one for one in named if extensions.short_name(one["name"]) == extensions.short_name(name))
    entry = next(same, {"name": name})
    data[key] = named if entry in named else [*named, entry]
    return entry


def apply_overrides(data: dict[str, Any], overrides: Iterable[str]) -> None:
    for override in overrides:
        field, equals, text = (part.strip() for part in override.partition("="))
        if not (field and equals):
            raise spec_error("", f"Expected KEY=VALUE, such as params.gamma=0.9, not {override!r}.")
        assign(data, field, parse_value(text, field))


def to_yaml(data: dict[str, Any]) -> str:
    yaml = YAML()
    yaml.default_flow_style = None
    yaml.width = 4096
    document = CommentedMap(data)
    document.fa.set_block_style()
    for key, value in data.items():
        if isinstance(value, dict) and value:
            document[key] = CommentedMap(value)
            document[key].fa.set_block_style()
    text = io.StringIO()
    yaml.dump(document, text)
    return text.getvalue()


def _spelling(data: dict[str, Any], key: str) -> str:
    return next((known for known in data if str(known).lower() == key.lower()), key)


def load_dumped_yaml(text: str) -> Any:
    """YAML that PyYAML dumped, as plain data. A tag that names a Python object becomes that name."""
    return _load(text, "yaml", has_tags=True)


def _load(text: str, syntax: Syntax, all_text: bool = False, has_tags: bool = False) -> Any:
    try:
        if syntax == "yaml":
            data = _load_yaml(text, all_text, has_tags)
        else:
            data = json.loads(text, object_pairs_hook=_unique) if syntax == "json" else tomllib.loads(text)
    except RecursionError:
        raise _too_deep() from None
    except DuplicateKeyError as error:
        raise spec_error("", f"{_line(error)}{error.problem.split(' with value')[0]}. Keep one.") from None
    except MarkedYAMLError as error:
        if "tag:yaml.org,2002:python/" in str(error.problem):
            raise spec_error(
                "", f"{_line(error)}a tag names a Python object, and none is ever made."
            ) from None
        raise spec_error("", f"Not valid YAML. {_line(error)}{error.problem}.") from None
    except (YAMLError, ValueError, TypeError, LookupError) as error:
        raise spec_error("", f"Not valid {syntax.upper()}: {error}.") from None
    _check_extent(data)
    return data


def _line(error: MarkedYAMLError) -> str:
    return f"Line {error.problem_mark.line + 1}: " if error.problem_mark else ""


def _load_yaml(text: str, all_text: bool, has_tags: bool) -> Any:
    yaml = YAML(typ="safe", pure=True)
    root = yaml.compose(text)
    if root is None:
        return None
    # Before constructing, which copies what merge keys point at.
    _check_extent(root)
    if has_tags:
        root = _without_python_tags(root)
    elif all_text:
        _keep_as_text(root)
    elif isinstance(root, MappingNode):
        for key, value in root.value:
            if isinstance(key, ScalarNode) and key.value.lower() in TEXT_KEYS:
                _keep_as_text(value)
    return yaml.constructor.construct_document(root)


def _without_python_tags(node: Node) -> Node:
    kind, _, name = str(node.tag).removeprefix(_YAML_TAG).partition(":")
    if name == "collections.OrderedDict" and isinstance(node, SequenceNode):
        pairs = [tuple(_children(pair)) for items in node.value for pair in _children(items)]
        node = MappingNode(f"{_YAML_TAG}map", pairs)
    elif kind == "python/tuple" and isinstance(node, SequenceNode):
        node = SequenceNode(f"{_YAML_TAG}seq", node.value)
    elif kind.startswith(("python/", "!")):
        return ScalarNode(f"{_YAML_TAG}str", name or kind)
    if isinstance(node, MappingNode):
        return MappingNode(node.tag, [tuple(map(_without_python_tags, pair)) for pair in node.value])
    if isinstance(node, SequenceNode):
        return SequenceNode(node.tag, list(map(_without_python_tags, node.value)))
    return node


def _keep_as_text(node: Node) -> None:
    for item in node.value if isinstance(node, SequenceNode) else [node]:
        if isinstance(item, ScalarNode) and item.tag != "tag:yaml.org,2002:null":
            item.tag = "tag:yaml.org,2002:str"


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for key, value in pairs:
        if key in data:
            raise spec_error(key, "This key is given twice. Keep one.")
        data[key] = value
    return data


def _check_extent(root: Any) -> None:
    """Counts an alias each time it is used, so that a small file cannot unfold into a huge one."""
    pending, values = [(root, 0)], 0
    while pending:
        item, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise _too_deep()
        children = _children(item)
        values += len(children)
        if values > MAX_VALUES:
            raise spec_error("", f"A spec may hold {MAX_VALUES:,} values at most, with aliases written out.")
        pending += [(child, depth + 1) for child in children]


def _children(item: Any) -> list[Any]:
    if isinstance(item, MappingNode):
        return [node for pair in item.value for node in pair]
    if isinstance(item, SequenceNode):
        return list(item.value)
    if isinstance(item, dict):
        if odd := [key for key in item if not isinstance(key, str | int | float | None)]:
            raise spec_error("", f"A key must be text or a number, not {str(odd[0])[:60]}.")
        return list(item.values())
    return item if isinstance(item, list) else []


def _too_deep() -> SpecError:
    return spec_error("", f"A spec may nest {MAX_DEPTH} levels deep at most.")
