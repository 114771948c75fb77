"""The shape of an experiment, as users write it and as it is stored."""

import json
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, JsonValue, StringConstraints, field_validator

from rlcore.spec.fields import ANY_CASE, NO_NUL, Count, Real, Settings

MAX_SEEDS = 1000
MAX_TAGS = 50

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


class Evaluation(Settings):
    every: Count | None = Field(
        None,
        ge=0,
        description="Steps between evaluations. 0: only at the end. Default: a tenth of the budget.",
    )
    episodes: Count = Field(10, ge=0, le=100_000, description="Episodes per evaluation, in total. 0: none.")
    envs: Count = Field(4, ge=1, le=256, description="Copies of the environment that share those episodes.")
    max_length: Count | None = Field(
        None,
        ge=1,
        description="Steps after which an evaluation episode is cut. "
        "Default: the environment's time limit, or 10,000 where it has none.",
    )


class Snapshots(Settings):
    every: Count | None = Field(
        None, ge=0, description="Steps between snapshots. 0: none by steps. Default: a tenth of the budget."
    )
    minutes: Real = Field(10, ge=0, le=10**6, description="Longest time between snapshots. 0: no limit.")
    keep: Annotated[Literal["all", "last", "none"] | Annotated[Count, Field(ge=1)], ANY_CASE] = Field(
        "all", description="Which stay: all, last, none, or a number n for every n-th and the last."
    )
    keep_best: bool = Field(True, description="Also keep the one with the best evaluation.")


class Videos(Settings):
    every: Count = Field(
        0, ge=0, description="Steps between videos, with one more at the end. Each saves a snapshot. 0: none."
    )


class Resources(Settings):
    device: Annotated[Literal["auto", "cpu", "cuda"], ANY_CASE] = Field(
        "auto", description="Where the networks live. auto keeps small networks on the CPU."
    )
    gpu_share: Real = Field(0.25, gt=0, le=1, description="The share of one GPU that the run needs.")
    cpus: Count = Field(1, ge=1, le=256, description="Threads for tensor work.")
    hours: Real = Field(
        0, ge=0, le=10**6, description="Running time after which a worker stops it. 0: no limit."
    )


class ExperimentSpec(Settings):
    """One algorithm on one environment, trained once per seed."""

    name: Label | None = Field(None, description="Default: the algorithm and the environment.")
    project: Label = Field("default", description="A project is created on first use.")
    algorithm: Label = Field(description="A registered algorithm, such as ppo.")
    env: Label = Field(description="A registered Gymnasium id, such as CartPole-v1.")
    env_args: PlainValues = Field({}, description="Keyword arguments for gymnasium.make.")
    steps: Count = Field(ge=1, description="The budget over all copies, met to within one iteration.")
    seeds: tuple[Seed, ...] = Field((0,), min_length=1, max_length=MAX_SEEDS, description="One run each.")
    params: dict[str, Any] = Field({}, description="The algorithm's settings, laid over its preset.")
    evaluation: Evaluation = Evaluation()
    snapshots: Snapshots = Snapshots()
    videos: Videos = Videos()
    resources: Resources = Resources()
    execution: Annotated[Literal["auto", "eager", "compiled"], ANY_CASE] = Field(
        "auto", description="auto compiles the gradient step when the budget repays it."
    )
    priority: Count = Field(0, ge=-1000, le=1000, description="Higher priorities start first.")
    tags: tuple[Label, ...] = Field((), max_length=MAX_TAGS, description="Free labels.")

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("A seed is listed twice, which would count one run twice. Give each once.")
        return seeds

    @field_validator("tags", mode="before")
    @classmethod
    def _one_tag(cls, tags: Any) -> Any:
        return [tags] if isinstance(tags, str) else tags

    @field_validator("env_args")
    @classmethod
    def _headless(cls, env_args: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if env_args.get("render_mode") == "human":
            raise ValueError("A worker has no screen for render_mode: human. Leave it out.")
        return env_args
