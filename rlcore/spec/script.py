"""The spec of a plain script, which trains in its own way and only reports to rldeck."""

import json
import operator
import re
import shlex
from pathlib import PurePosixPath
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, field_validator

from rlcore.core.errors import spec_error, suggestion
from rlcore.core.fields import NO_NUL, Count, StrictModel, validate
from rlcore.spec.experiment import (
    ONE_OR_MORE,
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
SECRET_PREFIX = "RLDECK_SCRIPT_SECRET_"
_SECRET_NAME = re.compile(
    r"(^|_)(API_?KEY|ACCESS_KEY|PRIVATE_KEY|TOKEN|SECRET|PASSWORD)($|_(?!FILE|PATH))", re.IGNORECASE
)


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w{0,199}", name, re.ASCII):
        raise ValueError("A variable's name has only letters, digits and underscores.")
    if name == "CUDA_VISIBLE_DEVICES":
        raise ValueError("The worker sets it. Ask for a GPU with resources.device.")
    if name.startswith("RLDECK_"):
        raise ValueError("Names that begin with RLDECK_ are the worker's.")
    return name


def _as_text(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, int | float) else value


def _inside(pattern: str) -> str:
    path = PurePosixPath(pattern)
    if path.is_absolute() or ".." in path.parts or not path.parts or pattern.startswith("~"):
        raise ValueError("Must name files inside the script's working folder, such as checkpoints/*.pt.")
    if any("**" in part and part != "**" for part in path.parts):
        raise ValueError("** stands for any folders, so it must be a whole part of the path.")
    return pattern


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise ValueError(f"Cannot be split into words: {str(error).lower()}.") from None


VariableName = Annotated[str, AfterValidator(_variable_name)]
Text = Annotated[str, StringConstraints(max_length=4000), NO_NUL]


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
    env_vars: dict[VariableName, Annotated[Text, BeforeValidator(_as_text)]] = Field(
        {},
        max_length=100,
        description="Environment variables. They are filled in as the command is.",
        exclude_if=operator.not_,
    )
    secrets: Annotated[tuple[VariableName, ...], ONE_OR_MORE] = Field(
        (),
        max_length=100,
        description=f"Secret environment variables, by name. The worker has each as {SECRET_PREFIX}NAME.",
        exclude_if=operator.not_,
    )
    checkpoint_files: Annotated[tuple[Annotated[Label, AfterValidator(_inside)], ...], ONE_OR_MORE] = Field(
        (),
        max_length=100,
        description="Checkpoint files, folders or globs, from which the script resumes by itself.",
        exclude_if=operator.not_,
    )
    resume_args: Text = Field(
        "",
        description="Arguments to add when it resumes, such as --load model.zip.",
        exclude_if=operator.not_,
    )
    snapshots: Snapshots = Snapshots()
    resources: Resources = Resources()
    priority: Priority = 0
    tags: Tags = ()

    @field_validator("env_vars")
    @classmethod
    def _no_secrets(cls, variables: dict[str, str]) -> dict[str, str]:
        if secret := next(filter(_SECRET_NAME.search, variables), None):
            raise ValueError(
                f"{secret} looks like a secret, and a spec is stored. List its name under secrets."
            )
        return variables

    @field_validator("resume_args")
    @classmethod
    def _plain_arguments(cls, arguments: str) -> str:
        _split(arguments)
        return arguments

    @field_validator("command")
    @classmethod
    def _plain_words(cls, command: str) -> str:
        if not (words := _split(command))[0]:
            raise ValueError("Must begin with a program.")
        if _SHELL_WORDS & set(words) or re.match(r"\w+=", words[0]):
            raise ValueError(
                "Runs with no shell. Give variables as env_vars. Put pipes in a file, and give `sh FILE`."
            )
        return command

    def words(self, resumed: bool = False) -> list[str]:
        """For its first seed. Values go in after splitting, so each stays one word whatever it holds."""
        return list(map(self._filled, _split(self.command) + _split(self.resume_args if resumed else "")))

    def variables(self) -> dict[str, str]:
        return {name: self._filled(value) for name, value in self.env_vars.items()}

    def _filled(self, text: str) -> str:
        values = self.params | {f"params.{name}": value for name, value in self.params.items()}
        values |= {"seed": self.seeds[0]} | ({"steps": self.steps} if self.steps else {})

        def filled(match: re.Match[str]) -> str:
            if match[1] not in values:
                return match[0]
            return value if isinstance(value := values[match[1]], str) else json.dumps(value)

        return _PLACEHOLDER.sub(filled, text)


def unknown_placeholders(spec: dict[str, Any]) -> list[str]:
    """A sentence for each whole value in braces that nothing fills in. Other braces are the program's own."""
    known = {"seed", "steps", *spec["params"], *(f"params.{name}" for name in spec["params"])}
    words = [
        *_split(spec["command"]),
        *_split(spec.get("resume_args", "")),
        *spec.get("env_vars", {}).values(),
    ]
    found = (_PLACEHOLDER.fullmatch(word.rpartition("=")[2]) for word in words)
    offered = {"seed", "steps", *spec["params"]}
    return [
        f"No param is named {name}, so the script would get {{{name}}} itself. {suggestion(name, offered)}"
        for name in dict.fromkeys(match[1] for match in found if match)
        if name not in known
    ]


def resolve_script(data: dict[str, Any]) -> ScriptSpec:
    spec = validate(ScriptSpec, data)
    if "{steps}" in " ".join([spec.command, spec.resume_args, *spec.env_vars.values()]) and not spec.steps:
        raise spec_error("steps", "Is required, as the command has {steps}.")
    if both := spec.env_vars.keys() & spec.secrets:
        raise spec_error("secrets", f"{min(both)} is in env_vars too. Keep one.")
    words = shlex.split(spec.command)
    program = next((word for word in words[1:] if word.endswith((".py", ".sh"))), words[0])
    every = max(spec.steps // 10, 1) if spec.steps else 0
    filled = {
        "name": spec.name or PurePosixPath(program).name[:200].strip() or "script",
        "snapshots": {"every": every} | spec.snapshots.model_dump(exclude_none=True),
    }
    return validate(ScriptSpec, spec.model_dump() | filled)
