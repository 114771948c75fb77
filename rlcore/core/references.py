"""Names such as `my_pkg.envs:Maze`. Loading one runs a user's code, so it works only where that is meant."""

import importlib
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from rlcore.core.errors import CodeError, Problem, SnapshotError, SpecError, StepError, spec_error, suggestion

# After the colon comes an attribute, or an id that the module registers with Gymnasium.
_REFERENCE = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*:[\w/.-]+")
_INTERNAL_FRAMES = (str(Path(__file__).parents[1]), str(Path(importlib.__file__).parent), "<frozen ")
MAX_TRACEBACK_CHARACTERS = 10_000

FROM_PIXELS = "rlcore.envs.pixels:FromPixels"
# rldeck adds these wrappers itself, so they are no user's code.
PRESET_WRAPPERS = frozenset(
    ["minigrid.wrappers:ImgObsWrapper", "rlcore.envs.meta_world:SeededReset", FROM_PIXELS]
)

# Before the id of one of EnvPool's environments.
ENVPOOL = "envpool:"

_trust_depth = 0


def is_reference(name: object) -> bool:
    return isinstance(name, str) and ":" in name


def is_envpool(name: object) -> bool:
    return isinstance(name, str) and name.strip().lower().startswith(ENVPOOL)


def is_own_code(name: object) -> bool:
    return is_reference(name) and name not in PRESET_WRAPPERS and not is_envpool(name)


def is_trusted() -> bool:
    return bool(_trust_depth)


@contextmanager
def trusted() -> Iterator[None]:
    """Within it, references load, from the current folder and its `src` before anything installed."""
    global _trust_depth
    folders = [str(folder) for folder in (Path.cwd(), Path.cwd() / "src") if folder.is_dir()]
    sys.path[:0] = folders
    _trust_depth += 1
    try:
        yield
    finally:
        _trust_depth -= 1
        for folder in set(folders) & set(sys.path):
            sys.path.remove(folder)


def module_of(reference: str, field: str) -> ModuleType:
    if not _REFERENCE.fullmatch(reference):
        raise spec_error(
            field, f"Write your own as module:Name, such as my_pkg.envs:Maze, not {reference!r}."
        )
    if is_own_code(reference) and not _trust_depth:
        raise spec_error(field, f"{reference} is a user's own code, which is not loaded here.")
    module = reference.partition(":")[0]
    with reporting_errors(field, f"{module} cannot be imported"):
        return importlib.import_module(module)


def load(reference: str, field: str) -> Any:
    module, name = module_of(reference, field), reference.partition(":")[2]
    if callable(found := getattr(module, name, None)):
        return found
    known = [name for name, value in vars(module).items() if callable(value) and not name.startswith("_")]
    hint = suggestion(name, known) if known else ""
    raise spec_error(field, f"{module.__name__} has no class or function named {name}. {hint}".strip())


@contextmanager
def reporting_errors(field: str, failure: str) -> Iterator[None]:
    """Turns whatever a user's code raises into a `CodeError` that carries their traceback."""
    try:
        yield
    except SpecError:
        raise
    except StepError as error:
        raise spec_error(field, f"{failure}. {error}") from error
    except (Exception, SystemExit) as error:
        # Gymnasium raises a constructor's TypeError anew, with more words.
        cause = error.__cause__ if error.__cause__ and "from the environment creator" in str(error) else error
        reason = f"{failure}: {type(cause).__name__}: {str(cause).strip()[:500]}"
        raise CodeError(Problem(field, reason), user_traceback(cause)) from error


def wrong_result(field: str, function: Callable[..., Any], message: str) -> CodeError:
    """For what a user's function returned. Nothing was raised in it, so this cites its last `return`."""
    place = code = ""
    with suppress(OSError, TypeError, ValueError):
        function = inspect.unwrap(function)
        lines, first = inspect.getsourcelines(function)
        index = max(index for index, line in enumerate(lines) if re.match(r"\s*return\b", line))
        file = inspect.getfile(function).replace(f"{Path.cwd()}/", "")
        place, code = f'File "{file}", line {first + index}, in {function.__name__}', lines[index].strip()
    problem = Problem(field, f"{message} See {place}: {code}" if place else message)
    return CodeError(problem, f"  {place}\n    {code}\n" if place else "")


def user_traceback(error: BaseException) -> str:
    """Without the frames of rlcore and of the import system, and with paths from the current folder."""
    report: traceback.TracebackException | None = traceback.TracebackException.from_exception(error)
    assert report
    lines = report.format()
    while report:
        report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_INTERNAL_FRAMES)]
        report = report.__cause__ or report.__context__
    return "".join(lines).replace(f"{Path.cwd()}/", "")[-MAX_TRACEBACK_CHARACTERS:]


def trust_snapshot(trust_code: bool, *names: str) -> AbstractContextManager[None]:
    if not trust_code and (references := list(filter(is_own_code, names))):
        raise SnapshotError(
            f"The snapshot would import {references[0]}. If you trust it, pass trust_code=True."
        )
    return trusted() if trust_code else nullcontext()
