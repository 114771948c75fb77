"""The schema of an experiment, as users write it and as it is stored."""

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
    Field(min_length=1, max_length=MAX_SEEDS, description="Random seeds, with one run each."),
    AfterValidator(_distinct),
]
Tags = Annotated[
    tuple[Label, ...], Field(max_length=MAX_TAGS, description="Tags, to filter by."), ONE_OR_MORE
]
Priority = Annotated[
    Count, Field(ge=-1000, le=1000, description="Priority in the queue. Higher starts first.")
]
ProjectName = Annotated[Label, Field(description="Project, which is created on first use.")]
CodeHash = Annotated[
    Annotated[str, AfterValidator(_hash)] | None,
    Field(description="Code to run in: the hash of a stored folder.", exclude_if=operator.not_),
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
    def _expand_shorthand(cls, given: Any) -> Any:
        if isinstance(given, str):
            return {"name": given}
        if isinstance(given, dict) and len(given) == 1 and is_reference(name := next(iter(given))):
            return {"name": name, "args": given[name]}
        return given


Wrappers = Annotated[
    tuple[Wrapper, ...],
    Field(
        max_length=MAX_WRAPPERS,
        description="Wrappers, innermost first: module:Name or {module:Name: {argument: value}}.",
        exclude_if=operator.not_,
    ),
    ONE_OR_MORE,
]


def _unset(value: object) -> bool:
    return value is None


FrameCount = Annotated[
    Annotated[Count, Field(ge=1, le=64)] | None,
    Field(
        description="Frame stacking: how many observations the policy sees. Default: 1, or 4 on Atari.",
        exclude_if=_unset,
    ),
]
AtariFlag = Annotated[
    bool | None,
    Field(
        description="Atari preprocessing: greyscale, 84 by 84, frame skip 4. Default: on with no wrappers.",
        exclude_if=_unset,
    ),
]
TaskFlag = Annotated[
    bool | None,
    Field(
        description="One-hot task id in the observation. Default: on for multi-task algorithms.",
        exclude_if=_unset,
    ),
]
PathOrName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000), NO_NUL]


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
        description="Evaluation interval, in steps. 0: only at the end. Default: a tenth of the budget.",
    )
    episodes: Count = Field(
        10,
        ge=0,
        le=100_000,
        description="Evaluation episodes, in total. 0: none. A task family rounds the default up.",
    )
    envs: Count = Field(4, ge=1, le=256, description="Evaluation environments, which share those episodes.")
    max_length: Count | None = Field(
        None,
        ge=1,
        description="Maximum length of an evaluation episode. "
        "Default: the environment's time limit, or 10,000 where it has none.",
    )
    tasks: Annotated[Literal["auto", "training", "held_out"], ANY_CASE] = Field(
        "auto",
        description="Evaluation tasks of a task family. auto: held_out for meta-RL, else training.",
        exclude_if=lambda tasks: tasks == "auto",
    )


class Stopping(StrictModel):
    target_return: Real | None = Field(
        None, description="Early stopping once an evaluation reaches this mean return."
    )
    patience: Count | None = Field(
        None, ge=1, description="Early stopping after so many evaluations in a row with no new best."
    )
    min_delta: Real = Field(0, ge=0, description="Minimum improvement that counts as a new best.")

    @property
    def is_set(self) -> bool:
        return self.target_return is not None or self.patience is not None


class Snapshots(StrictModel):
    every: Count | None = Field(
        None,
        ge=0,
        description="Snapshot (checkpoint) interval, in steps. 0: none. Default: a tenth of the budget.",
    )
    minutes: Real = Field(10, ge=0, le=10**6, description="Maximum minutes between snapshots. 0: no limit.")
    keep: Annotated[Literal["all", "last", "none"] | Annotated[Count, Field(ge=1)], ANY_CASE] = Field(
        "all", description="Snapshots to keep: all, last, none, or a number n for every n-th and the last."
    )
    keep_best: bool = Field(True, description="Keep the snapshot with the best evaluation too.")


class Videos(StrictModel):
    every: Count = Field(
        0,
        ge=0,
        description="Video interval in steps, with one more at the end. Each saves a snapshot. 0: none.",
    )


class Resources(StrictModel):
    device: Annotated[Literal["auto", "cpu", "cuda"], ANY_CASE] = Field(
        "auto", description="Device of the networks. auto keeps small networks on the CPU."
    )
    gpu_share: Real = Field(
        0.25, gt=0, le=1, description="GPU share: the fraction of one GPU that the run needs."
    )
    cpus: Count = Field(1, ge=1, le=256, description="CPU threads for torch.")
    hours: Real = Field(
        0, ge=0, le=10**6, description="Time limit in hours, after which a worker stops the run. 0: no limit."
    )


class ExperimentSpec(StrictModel):
    """One algorithm on one environment, trained once per seed."""

    name: Label | None = Field(
        None, description="Name of the experiment. Default: the algorithm and the environment."
    )
    project: ProjectName = "default"
    algorithm: Label = Field(
        description="Algorithm: a registered one, such as ppo, or your own as module:Name."
    )
    env: Label = Field(
        description="Environment: a Gymnasium id, such as CartPole-v1, or your own as module:Name."
    )
    env_args: EnvArgs = {}
    atari_preprocessing: AtariFlag = None
    wrappers: Wrappers = ()
    frame_stack: FrameCount = None
    observe_task: TaskFlag = None
    code: CodeHash = None
    dataset: PathOrName | None = Field(
        None,
        description="Offline dataset to learn from, for bc, gail, td3+bc and cql.",
        exclude_if=_unset,
    )
    start_from: PathOrName | None = Field(
        None,
        description="Warm start: a snapshot whose networks, and their architecture, the run begins with.",
        exclude_if=_unset,
    )
    steps: Count = Field(
        ge=1, description="Total timesteps over all environments, met to within one iteration."
    )
    seeds: Seeds = (0,)
    params: dict[str, Any] = Field({}, description="Hyperparameters of the algorithm, laid over its preset.")
    evaluation: Evaluation = Evaluation()
    stopping: Stopping = Field(Stopping(), exclude_if=lambda stopping: stopping == Stopping())
    snapshots: Snapshots = Snapshots()
    videos: Videos = Videos()
    resources: Resources = Resources()
    execution: Annotated[Literal["auto", "eager", "compiled"], ANY_CASE] = Field(
        "auto", description="Execution mode. auto compiles the gradient step where that is worth it."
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
