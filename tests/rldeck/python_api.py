"""Lists the public Python API. At a release, save its output as python-api-VERSION.txt beside it."""

import inspect

import rlcore
import rldeck
from rlcore import blocks
from scripts.blocks_page import INTERNAL, NOT_CONSTRUCTED


def public_api():
    """A line for each public name, and for each parameter with its position and its default."""
    with rldeck.Client("http://127.0.0.1", "unused") as client:
        objects = {name: getattr(rldeck, name) for name in rldeck.__all__}
        objects["Client"] = client
        objects |= {
            f"Client.{name}": getattr(client, name) for name in ("datasets", "policies", "benchmarks")
        }
    yield from _parameters("Client", rldeck.Client)
    yield from _parameters("Tracker", rldeck.Tracker)
    for module in (rlcore, blocks):
        for name in module.__all__:
            objects[f"{module.__name__}.{name}"] = value = getattr(module, name)
            if inspect.isclass(value) and "__init__" in vars(value):
                yield from _parameters(f"{module.__name__}.{name}", value.__init__)
    for name, value in objects.items():
        yield name
        if name.startswith("rlcore") and not _is_ours(value):
            continue
        if inspect.isfunction(value):
            yield from _parameters(name, value)
            continue
        cls = value if inspect.isclass(value) else type(value)
        members = dict.fromkeys([*getattr(cls, "model_fields", ()), *vars(value)]) | vars(cls)
        for member, attribute in members.items():
            if not member.startswith(("_", "model_")):
                yield f"{name}.{member}"
                if inspect.isfunction(attribute):
                    yield from _parameters(f"{name}.{member}", attribute)


def _is_ours(value):
    """A type alias has only the members that Python gives it."""
    return not hasattr(value, "__origin__") and getattr(value, "__module__", "").startswith("rlcore")


def _parameters(name, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        match parameter.kind:
            case parameter.VAR_POSITIONAL:
                yield f"{name}(*)"
            case parameter.VAR_KEYWORD:
                yield f"{name}(**)"
            case parameter.KEYWORD_ONLY:
                yield f"{name}({parameter.name}{default})"
            case _ if parameter.name != "self":
                yield f"{name}({position}: {parameter.name}{default})"


def _is_promised(line):
    """Not the constructors and members that the manual leaves to rlcore itself."""
    name, _, parameter = line.removeprefix("rlcore.").removeprefix("blocks.").partition("(")
    owner, _, member = name.partition(".")
    return not (parameter and name in NOT_CONSTRUCTED) and member not in INTERNAL.get(owner, ())


if __name__ == "__main__":
    print(*filter(_is_promised, public_api()), sep="\n")
