"""Hyperparameters as libraries save them beside a log. Nothing in them is imported, called or unpickled."""

import ast
import json
import math
import re
from typing import Any

from rlcore.core.errors import SpecError
from rlcore.logs.files import LogFile
from rlcore.logs.parsed import UnreadableLog
from rlcore.spec import text

MAX_BYTES = 256 * 1024
MAX_DEPTH = 8
_TABLE_ROW = re.compile(r"^\|([^|\n]+)\|(.*)\|\s*$", re.MULTILINE)


def read(file: LogFile) -> dict[str, Any]:
    """The zoo's args.yml and config.yml, Ray's params.json, a variant.json or Spinning Up's config.json."""
    if file.size > MAX_BYTES:
        raise UnreadableLog(f"{file.name} is over the limit of {MAX_BYTES // 1024} KiB for a config.")
    try:
        with file.open() as content:
            source = content.read().decode("utf-8-sig")
        config = json.loads(source) if file.name.lower().endswith(".json") else text.load_dumped_yaml(source)
    except (SpecError, ValueError, RecursionError) as error:
        raise UnreadableLog(f"{file.name} cannot be read. {error}") from None
    if not isinstance(config, dict):
        raise UnreadableLog(f"{file.name} holds no mapping of hyperparameters.")
    return dict(plain(config))


def from_text(summary: str) -> dict[str, Any]:
    """From a text in TensorBoard: CleanRL's table, or the `Namespace` or dict that Tianshou prints."""
    if len(summary) > MAX_BYTES:
        return {}
    if rows := _TABLE_ROW.findall(summary)[2:]:
        return dict(plain({key.strip(): _literal(value.strip()) for key, value in rows}))
    try:
        node = ast.parse(summary.strip(), mode="eval").body
        if isinstance(node, ast.Call):
            return dict(plain({word.arg: _literal(ast.unparse(word.value)) for word in node.keywords}))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {}
    return dict(plain(value)) if isinstance(value := _literal(summary), dict) else {}


def _literal(source: str) -> Any:
    try:
        return ast.literal_eval(source)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return source


def plain(value: Any, depth: int = MAX_DEPTH) -> Any:
    """As JSON that a database takes."""
    if isinstance(value, dict) and depth:
        return {plain(str(key)): plain(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple) and depth:
        return [plain(item, depth - 1) for item in value]
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value).replace("\0", "").encode(errors="replace").decode()
