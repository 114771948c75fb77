"""A user's own words in a figure."""

from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from rlcore.core.errors import spec_error, suggestion

MAX_LENGTH = 300
_REPLACEMENTS = TypeAdapter(dict[str, Annotated[str, Field(max_length=MAX_LENGTH)]])


class Labels:
    """Replaces a figure's labels, and lists those that it was asked for."""

    def __init__(self, replacements: str) -> None:
        try:
            self.replacements = _REPLACEMENTS.validate_json(replacements or "{}")
        except ValidationError:
            raise spec_error(
                "labels", f'Give labels of at most {MAX_LENGTH} characters, as in {{"ppo": "PPO (ours)"}}.'
            ) from None
        self.defaults: list[str] = []

    def __call__(self, default: str) -> str:
        self.defaults += [default] * (default not in self.defaults)
        return " ".join(self.replacements.get(default, default).split())

    def check_all_used(self) -> None:
        for text in self.replacements:
            if text not in self.defaults:
                raise spec_error(
                    "labels", f"The figure has no label {text!r}. {suggestion(text, self.defaults)}"
                )
