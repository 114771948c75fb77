"""The extensions that a spec can name: the built-in ones, and a user's own."""

import importlib
from collections.abc import Iterator
from difflib import get_close_matches

from rlcore.algorithms.common.config import AlgorithmConfig
from rlcore.algorithms.extension.base import DATA_HOOKS, HOOKS, Extension, ExtensionConfig, overrides
from rlcore.core import references
from rlcore.core.errors import Problem, spec_error, suggestion
from rlcore.core.fields import validate
from rlcore.spec.experiment import ExtensionSpec
from rlcore.spec.extensions import KEY, short_name

BUILT_IN = {"rnd": "RND", "icm": "ICM"}
_LACKS = {
    "observe": "collects no steps for it to observe",
    "reward": "cannot add to the reward that it learns from",
    "transform": "has no minibatches for it to transform",
}


def find_extension(name: str) -> type[Extension]:
    if references.is_reference(name):
        return _own_extension(name)
    if (known := short_name(name)) not in BUILT_IN:
        hint = f"{suggestion(name, BUILT_IN)} Name your own as module:Class."
        raise spec_error(KEY, f"Unknown extension {name!r}. {hint}")
    extension: type[Extension] = getattr(
        importlib.import_module(f"rlcore.extensions.{known}"), BUILT_IN[known]
    )
    return extension


def _own_extension(reference: str) -> type[Extension]:
    extension = references.load(reference, KEY)
    if not (isinstance(extension, type) and issubclass(extension, Extension)):
        raise spec_error(KEY, f"{reference} must be a subclass of rlcore.Extension.")
    if not (isinstance(extension.Config, type) and issubclass(extension.Config, ExtensionConfig)):
        raise spec_error(KEY, f"The Config of {reference} must derive from rlcore.ExtensionConfig.")
    return extension


def extension_config(spec: ExtensionSpec) -> ExtensionConfig:
    return validate(find_extension(spec.name).Config, spec.args, f"{KEY}.{short_name(spec.name)}")


def resolved(spec: ExtensionSpec) -> ExtensionSpec:
    """With its defaults, so that a stored run keeps them."""
    name = spec.name if references.is_reference(spec.name) else short_name(spec.name)
    return ExtensionSpec(name=name, args=extension_config(spec).model_dump(mode="json"))


def fit_problems(spec: ExtensionSpec, algorithm: str, config: AlgorithmConfig) -> Iterator[Problem]:
    extension = find_extension(spec.name)
    for hook in DATA_HOOKS:
        if overrides(extension, hook) and hook not in config.extension_hooks:
            yield Problem(KEY, f"{spec.name} has a {hook} method, but {algorithm} {_LACKS[hook]}.")


def misspelt_hooks(extension: type[Extension]) -> Iterator[tuple[str, str]]:
    """Its methods that are nearly named as a hook that it lacks, each with that hook."""
    for name in dir(extension):
        if not name.startswith("_") and callable(getattr(extension, name)):
            for hook in get_close_matches(name, HOOKS, n=1, cutoff=0.8):
                if hook != name and not overrides(extension, hook):
                    yield name, hook
