"""The spec of a plain script, which trains in its own way and only reports to rldeck."""

import json
import re
import shlex
from pathlib import PurePosixPath
from typing import Annotated, Any

from pydantic import Field, StringConstraints, field_validator

from rlcore.core.errors import spec_error
from rlcore.core.fields import NO_NUL, Count, StrictModel, validate
from rlcore.spec.experiment import (
    CodeHash,
    Label,
    PlainValues,
    Priority,
    ProjectName,
    Resources,
    Seeds,
    Snapshots,
    Tags,
)

_PLACEHOLDER = re.compile(r"\{([\w.-]+)\}")
_SHELL_WORDS = {"|", "||", "&", "&&", ";", ">", ">>", "<", "2>", "2>&1"}


class ScriptSpec(StrictModel):
    """One command, run once per seed."""

    name: Label | None = Field(None, description="Name of the experiment. Default: the script's file name.")
    project: ProjectName = "default"
    command: Annotated[
        str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000), NO_NUL
    ] = Field(description="Command, run with no shell. {seed}, {steps} and a param's {NAME} are filled in.")
    code: CodeHash = None
    algorithm: Label | None = Field(None, description="Algorithm, only as a label for lists and statistics.")
    env: Label | None = Field(None, description="Environment, only as a label for lists and statistics.")
    steps: Count | None = Field(None, ge=1, description="Total timesteps, which are passed to the script.")
    seeds: Seeds = (0,)
    params: PlainValues = Field({}, description="Hyperparameters, which are passed to the script.")
    snapshots: Snapshots = Snapshots()
    resources: Resources = Resources()
    priority: Priority = 0
    tags: Tags = ()

    @field_validator("command")
    @classmethod
    def _plain_words(cls, command: str) -> str:
        try:
            words = shlex.split(command)
        except ValueError as error:
            raise ValueError(f"Cannot be split into words: {str(error).lower()}.") from None
        if not words[0]:
            raise ValueError("Must begin with a program.")
        if _SHELL_WORDS & set(words) or re.match(r"\w+=", words[0]):
            raise ValueError("Runs with no shell. Put pipes and variables in a file, and give `sh FILE`.")
        return command

    def words(self) -> list[str]:
        """For its first seed. Values go in after splitting, so each stays one word whatever it holds."""
        values = self.params | {f"params.{name}": value for name, value in self.params.items()}
        values |= {"seed": self.seeds[0]} | ({"steps": self.steps} if self.steps else {})

        def filled(match: re.Match[str]) -> str:
            if match[1] not in values:
                return match[0]
            return value if isinstance(value := values[match[1]], str) else json.dumps(value)

        return [_PLACEHOLDER.sub(filled, word) for word in shlex.split(self.command)]


def resolve_script(data: dict[str, Any]) -> ScriptSpec:
    spec = validate(ScriptSpec, data)
    if "{steps}" in spec.command and not spec.steps:
        raise spec_error("steps", "Is required, as the command has {steps}.")
    words = shlex.split(spec.command)
    program = next((word for word in words[1:] if word.endswith((".py", ".sh"))), words[0])
    every = max(spec.steps // 10, 1) if spec.steps else 0
    filled = {
        "name": spec.name or PurePosixPath(program).name[:200].strip() or "script",
        "snapshots": {"every": every} | spec.snapshots.model_dump(exclude_none=True),
    }
    return validate(ScriptSpec, spec.model_dump() | filled)
