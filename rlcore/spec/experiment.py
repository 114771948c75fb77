"""The shape of an experiment, as users write it and as it is stored."""

import json
import operator
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, StringConstraints, model_validator

from rlcore.core.fields import ANY_CASE, NO_NUL, Count, Real, StrictModel
from rlcore.core.references import is_reference

MAX_SEEDS = 1000
MAX_TAGS = 50
MAX_WRAPPERS = 20

Label = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200), NO_NUL]
Seed = Annotated[Count, Field(ge=0, le=2**32 - 1)]


def _storable(values: dict[str, JsonValue]) -> dict[str, JsonValue]:
    try:
        text = json.dumps(values, allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        raise ValueError("Numbers must be finite, and text valid Unicode.") from None
    if b"\\u0000" in text:
        raise ValueError("Must not hold a NUL character.")
    return values


PlainValues = Annotated[dict[str, JsonValue], AfterValidator(_storable)]


def _distinct(seeds: tuple[int, ...]) -> tuple[int, ...]:
    if len(set(seeds)) < len(seeds):
        raise ValueError("A seed is listed twice, which would count one run twice. Give each once.")
    return seeds


def _headless(env_args: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if env_args.get("render_mode") == "human":
        raise ValueError("A worker has no screen for render_mode: human. Leave it out.")
    return env_args


def _hash(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{64}", text):
        raise ValueError("Must be the hash of stored code. To send a folder, give --code DIR.")
    return text


ONE_OR_MORE = BeforeValidator(lambda given: [given] if isinstance(given, str | dict) else given)

Seeds = Annotated[
    tuple[Seed, ...],
    Field(min_length=1, max_length=MAX_SEEDS, description="One run each."),
    AfterValidator(_distinct),
]
Tags = Annotated[tuple[Label, ...], Field(max_length=MAX_TAGS, description="Free labels."), ONE_OR_MORE]
Priority = Annotated[Count, Field(ge=-1000, le=1000, description="Higher priorities start first.")]
ProjectName = Annotated[Label, Field(description="A project is created on first use.")]
CodeHash = Annotated[
    Annotated[str, AfterValidator(_hash)] | None,
    Field(description="The hash of stored code to run in.", exclude_if=operator.not_),
]
EnvArgs = Annotated[
    PlainValues, Field(description="Keyword arguments for gymnasium.make."), AfterValidator(_headless)
]


class Wrapper(StrictModel):
    """Also written as its name alone, or as `{NAME: ARGS}`."""

    name: Label = Field(description="Such as gymnasium.wrappers:ClipReward.")
    args: PlainValues = Field({}, description="Keyword arguments, after the environment.")

    @model_validator(mode="before")
    @classmethod
    def _spelled_out(cls, given: Any) -> Any:
        if isinstance(given, str):
            return {"name": given}
        if isinstance(given, dict) and len(given) == 1 and is_reference(name := next(iter(given))):
            return {"name": name, "args": given[name]}
        return given


Wrappers = Annotated[
    tuple[Wrapper, ...],
    Field(
        max_length=MAX_WRAPPERS,
        description="Innermost first, each as module:Name or {module:Name: {argument: value}}.",
        exclude_if=operator.not_,
    ),
    ONE_OR_MORE,
]


def _unset(value: object) -> bool:
    return value is None


FrameCount = Annotated[
    Annotated[Count, Field(ge=1, le=64)] | None,
    Field(
        description="Recent observations that the policy sees at once. Default: 1, or 4 on Atari.",
        exclude_if=_unset,
    ),
]
AtariFlag = Annotated[
    bool | None,
    Field(
        description="Grey 84 by 84 pictures, every fourth frame. Default: on for a game with no wrappers.",
        exclude_if=_unset,
    ),
]
TaskFlag = Annotated[
    bool | None,
    Field(
        description="Show the policy which task of a family it is in. Default: on for multi-task algorithms.",
        exclude_if=_unset,
    ),
]
Source = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000), NO_NUL]


class EnvConfig(StrictModel):
    """The part of a spec that makes an environment."""

    env: Label
    env_args: EnvArgs = {}
    atari_preprocessing: AtariFlag = None
    wrappers: Wrappers = ()
    frame_stack: FrameCount = None
    observe_task: TaskFlag = None


class Evaluation(StrictModel):
    every: Count | None = Field(
        None,
        ge=0,
        description="Steps between evaluations. 0: only at the end. Default: a tenth of the budget.",
    )
    episodes: Count = Field(
        10,
        ge=0,
        le=100_000,
        description="Episodes per evaluation, in total. 0: none. A family rounds the default up.",
    )
    envs: Count = Field(4, ge=1, le=256, description="Copies of the environment that share those episodes.")
    max_length: Count | None = Field(
        None,
        ge=1,
        description="Steps after which an evaluation episode is cut. "
        "Default: the environment's time limit, or 10,000 where it has none.",
    )
    tasks: Annotated[Literal["auto", "training", "held_out"], ANY_CASE] = Field(
        "auto",
        description="A family's tasks that share the episodes. auto: held_out for meta-RL, else training.",
        exclude_if=lambda tasks: tasks == "auto",
    )


class Stopping(StrictModel):
    target_return: Real | None = Field(None, description="Stop once an evaluation reaches this mean return.")
    patience: Count | None = Field(
        None, ge=1, description="Stop after so many evaluations in a row with no new best."
    )
    min_delta: Real = Field(0, ge=0, description="How far a new best must pass the old one.")

    @property
    def is_set(self) -> bool:
        return self.target_return is not None or self.patience is not None


class Snapshots(StrictModel):
    every: Count | None = Field(
        None, ge=0, description="Steps between snapshots. 0: none by steps. Default: a tenth of the budget."
    )
    minutes: Real = Field(10, ge=0, le=10**6, description="Longest time between snapshots. 0: no limit.")
    keep: Annotated[Literal["all", "last", "none"] | Annotated[Count, Field(ge=1)], ANY_CASE] = Field(
        "all", description="Which stay: all, last, none, or a number n for every n-th and the last."
    )
    keep_best: bool = Field(True, description="Also keep the one with the best evaluation.")


class Videos(StrictModel):
    every: Count = Field(
        0, ge=0, description="Steps between videos, with one more at the end. Each saves a snapshot. 0: none."
    )


class Resources(StrictModel):
    device: Annotated[Literal["auto", "cpu", "cuda"], ANY_CASE] = Field(
        "auto", description="Where the networks live. auto keeps small networks on the CPU."
    )
    gpu_share: Real = Field(0.25, gt=0, le=1, description="The share of one GPU that the run needs.")
    cpus: Count = Field(1, ge=1, le=256, description="Threads for tensor work.")
    hours: Real = Field(
        0, ge=0, le=10**6, description="Running time after which a worker stops it. 0: no limit."
    )


class ExperimentSpec(StrictModel):
    """One algorithm on one environment, trained once per seed."""

    name: Label | None = Field(None, description="Default: the algorithm and the environment.")
    project: ProjectName = "default"
    algorithm: Label = Field(description="A registered algorithm, such as ppo, or your own, as module:Name.")
    env: Label = Field(
        description="A registered Gymnasium id, such as CartPole-v1, or your own, as module:Name."
    )
    env_args: EnvArgs = {}
    atari_preprocessing: AtariFlag = None
    wrappers: Wrappers = ()
    frame_stack: FrameCount = None
    observe_task: TaskFlag = None
    code: CodeHash = None
    dataset: Source | None = Field(
        None,
        description="The recorded episodes to learn from, for bc, gail, td3+bc and cql.",
        exclude_if=_unset,
    )
    start_from: Source | None = Field(
        None,
        description="A snapshot whose networks the run begins with. Their shape replaces the preset's.",
        exclude_if=_unset,
    )
    steps: Count = Field(ge=1, description="The budget over all copies, met to within one iteration.")
    seeds: Seeds = (0,)
    params: dict[str, Any] = Field({}, description="The algorithm's settings, laid over its preset.")
    evaluation: Evaluation = Evaluation()
    stopping: Stopping = Field(Stopping(), exclude_if=lambda stopping: stopping == Stopping())
    snapshots: Snapshots = Snapshots()
    videos: Videos = Videos()
    resources: Resources = Resources()
    execution: Annotated[Literal["auto", "eager", "compiled"], ANY_CASE] = Field(
        "auto", description="auto compiles the gradient step when the budget repays it."
    )
    priority: Priority = 0
    tags: Tags = ()

    @property
    def names(self) -> list[str]:
        """All that may be a reference to a user's own code."""
        return [self.algorithm, self.env, *(wrapper.name for wrapper in self.wrappers)]

    @property
    def runs_own_code(self) -> bool:
        return bool(self.code or self.wrappers or is_reference(self.algorithm) or is_reference(self.env))
