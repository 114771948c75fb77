"""The schema of an experiment, as users write it and as it is stored."""

import json
import operator
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, StringConstraints, model_validator

from rlcore.core.fields import ANY_CASE, NO_NUL, Count, Real, StrictModel
from rlcore.core.references import is_own_code, is_reference
from rlcore.spec import extensions

MAX_SEEDS = 1000
MAX_TAGS = 50
MAX_WRAPPERS = 20
MAX_EXTENSIONS = 20
MAX_LOGGED_KEYS = 50
SEED_PLACEHOLDER = "{seed}"
# An episode or an evaluation has these metrics already.
_TAKEN_METRICS = ("return", "shaped_return", "length", "episodes", "return_before", "success_before")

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
    PlainValues,
    Field(
        description='Keyword arguments for gymnasium.make. The value "{seed}" becomes the seed of the run.'
    ),
    AfterValidator(_headless),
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


TrainWrappers = Annotated[
    Wrappers,
    Field(description="Wrappers for training only, outside the others. For reward shaping or added noise."),
]


class ExtensionSpec(StrictModel):
    """Also written as its name alone, or as `{NAME: ARGS}`."""

    name: Label = Field(description="Such as rnd, or my_ideas:Curiosity.")
    args: PlainValues = Field({}, description="Its hyperparameters.")


def _distinct_extensions(listed: tuple[ExtensionSpec, ...]) -> tuple[ExtensionSpec, ...]:
    names = [extensions.short_name(extension.name) for extension in listed]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"Two are named {twice[0]}, and their metrics would mix. Keep one, or rename it.")
    return listed


Extensions = Annotated[
    tuple[ExtensionSpec, ...],
    Field(
        max_length=MAX_EXTENSIONS,
        description="Extensions that add to the algorithm: rnd, icm, or your own as module:Class.",
        exclude_if=operator.not_,
    ),
    BeforeValidator(extensions.listed),
    AfterValidator(_distinct_extensions),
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
StateFlag = Annotated[
    bool | None,
    Field(
        description="Global state of a multi-agent environment, for the critic. Default: on for mappo.",
        exclude_if=_unset,
    ),
]
MaskFlag = Annotated[
    bool | None,
    Field(
        description="Action masks: choose only legal actions. Default: on where the environment offers them.",
        exclude_if=_unset,
    ),
]
VectorFlag = Annotated[
    bool | None,
    Field(
        description="Vector environment: step all params.n_envs in one call, by the id's vector entry point.",
        exclude_if=_unset,
    ),
]


def _free_metric_name(key: str) -> str:
    if key in _TAKEN_METRICS or key.startswith("tasks/"):
        raise ValueError(f"A run logs a metric named {key} already. Have a wrapper rename that key of info.")
    return key


LogInfo = Annotated[
    dict[
        Annotated[Label, Field(max_length=100), AfterValidator(_free_metric_name)],
        Annotated[Literal["sum", "mean", "last", "min", "max"], ANY_CASE],
    ],
    Field(
        max_length=MAX_LOGGED_KEYS,
        description="Keys of info to log for each episode, as {cost: sum}. Also mean, last, min or max.",
        exclude_if=operator.not_,
    ),
]
PathOrName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000), NO_NUL]


class EnvConfig(StrictModel):
    """The part of a spec that makes an environment."""

    env: Label
    env_args: EnvArgs = {}
    vector_env: VectorFlag = None
    atari_preprocessing: AtariFlag = None
    wrappers: Wrappers = ()
    train_wrappers: TrainWrappers = ()
    frame_stack: FrameCount = None
    observe_task: TaskFlag = None
    observe_state: StateFlag = None
    action_masks: MaskFlag = None

    def with_seed(self, seed: int) -> "EnvConfig":
        """With the seed in place of each "{seed}" among the arguments of the environment and its wrappers."""
        wrappers = {
            field: tuple(
                wrapper.model_copy(update={"args": _with_seed(wrapper.args, seed)})
                for wrapper in getattr(self, field)
            )
            for field in ("wrappers", "train_wrappers")
        }
        return self.model_copy(update={"env_args": _with_seed(self.env_args, seed), **wrappers})


def _with_seed(value: Any, seed: int) -> Any:
    if isinstance(value, dict):
        return {key: _with_seed(item, seed) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_seed(item, seed) for item in value]
    return seed if value == SEED_PLACEHOLDER else value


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
    env: Label | None = Field(
        None,
        description="Evaluation environment, with the same spaces. Default: the run's.",
        exclude_if=_unset,
    )
    env_args: EnvArgs = Field(
        {},
        description="Evaluation env_args, laid over the run's. For held-out levels.",
        exclude_if=operator.not_,
    )
    deterministic: bool = Field(
        True, description="Deterministic actions. false samples them, as in training.", exclude_if=bool
    )
    score: Annotated[Label, AfterValidator(lambda name: name.removeprefix("eval/"))] = Field(
        "return",
        description="Score for early stopping, the best snapshot and sweeps: "
        "return, success, shaped_return or a key of log_info. Higher is better.",
        exclude_if=lambda score: score == "return",
    )


class Stopping(StrictModel):
    target_return: Real | None = Field(
        None, description="Early stopping once an evaluation reaches this mean return."
    )
    target_score: Real | None = Field(
        None,
        description="Early stopping once evaluation.score, such as the success rate, reaches this.",
        exclude_if=_unset,
    )
    patience: Count | None = Field(
        None, ge=1, description="Early stopping after so many evaluations in a row with no new best score."
    )
    min_delta: Real = Field(0, ge=0, description="Minimum improvement that counts as a new best.")

    @property
    def is_set(self) -> bool:
        return any(rule is not None for rule in (self.target_return, self.target_score, self.patience))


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
    replay: Annotated[Literal["all", "newest"] | None, ANY_CASE] = Field(
        None,
        description="Snapshots that keep a replay buffer of over 100 MB: all, or the newest two and those "
        "that are pinned or forked. Default: newest, unless keep: all is written out.",
        exclude_if=_unset,
    )
    keep_best: bool = Field(True, description="Keep the snapshot with the best evaluation score too.")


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
    cpus: Count = Field(
        1, ge=1, le=256, description="CPU cores: for torch, and for subprocess or batched environments."
    )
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
    vector_env: VectorFlag = None
    atari_preprocessing: AtariFlag = None
    wrappers: Wrappers = ()
    train_wrappers: TrainWrappers = ()
    frame_stack: FrameCount = None
    observe_task: TaskFlag = None
    observe_state: StateFlag = None
    action_masks: MaskFlag = None
    log_info: LogInfo = {}
    returns: Annotated[Literal["own", "wrapped"] | None, ANY_CASE] = Field(
        None,
        description="Returns: the environment's own, or as the wrappers give them, which is how runs of "
        "release 0.2.0 go on. A new run that may have wrappers gets own.",
        exclude_if=_unset,
    )
    code: CodeHash = None
    dataset: PathOrName | None = Field(
        None,
        description="Offline dataset to learn from, for imitation and offline RL. sac and redq may take one.",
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
    extensions: Extensions = ()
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
    def training_env(self) -> EnvConfig:
        """Of the first seed."""
        fields = {name: getattr(self, name) for name in EnvConfig.model_fields}
        return EnvConfig.model_construct(**fields).with_seed(self.seeds[0])

    @property
    def acting_env(self) -> EnvConfig:
        """The one in which a trained policy acts, to record a dataset or as a remote actor."""
        return self.training_env.model_copy(update={"train_wrappers": ()})

    @property
    def evaluation_env(self) -> EnvConfig:
        changes = {
            "env": self.evaluation.env or self.env,
            "env_args": self.env_args | self.evaluation.env_args,
        }
        return self.acting_env.model_copy(update=changes).with_seed(self.seeds[0])

    @property
    def env_names(self) -> list[str]:
        wrappers = [wrapper.name for wrapper in (*self.wrappers, *self.train_wrappers)]
        return [self.env, self.evaluation.env or self.env, *wrappers]

    @property
    def policy_names(self) -> list[str]:
        """Those that a trained policy needs."""
        return [self.algorithm, *_texts(self.params.get("encoder"))]

    @property
    def agent_names(self) -> list[str]:
        """Those, and what training needs besides."""
        extension_names = [extension.name for extension in self.extensions]
        return [*self.policy_names, *_texts(self.params.get("optimizer")), *extension_names]

    @property
    def names(self) -> list[str]:
        """All that may be a reference to a user's own code."""
        return [*self.agent_names, *self.env_names]

    @property
    def runs_own_code(self) -> bool:
        return bool(self.code) or any(map(is_own_code, self.names))


def _texts(value: object) -> list[str]:
    return [value] if isinstance(value, str) else []
