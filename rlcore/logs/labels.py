"""A training's algorithm, environment, seed and hyperparameters, from its config and its folders' names."""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from rlcore.core.fields import MAX_COUNT

_ALGORITHM_KEYS = ("algo", "algorithm", "algo_name", "alg")
_ENV_KEYS = ("env_id", "env", "env_name", "task", "gym_id")
_STEPS_KEYS = ("total_timesteps", "n_timesteps")
# These say where and how a run was recorded, and differ between the seeds of one experiment.
_BOOKKEEPING = re.compile(
    r"(^|[_./])(seeds?|dir|logdir|path|folder|uuid|wandb|hf|logger|device|cuda|gpu|verbose|progress|video)($|[_./])"
    r"|^(run_name|run_id|exp_id|exp_name|track|tensorboard_log|save_model|upload_model|conf_file)$"
)
# Of the zoo's command line, only these change what is learned.
ZOO_ARGUMENTS = ("algo", "env", "seed", "env_kwargs", "n_timesteps")
_MEMORY_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")

_ALGORITHMS = {
    *(
        "a2c",
        "a3c",
        "acer",
        "acktr",
        "appo",
        "ars",
        "bc",
        "c51",
        "cql",
        "crossq",
        "ddpg",
        "dqn",
        "impala",
        "iqn",
    ),
    *(
        "npg",
        "ppg",
        "ppo",
        "ppo2",
        "pqn",
        "qrdqn",
        "rainbow",
        "recurrentppo",
        "maskableppo",
        "redq",
        "reinforce",
    ),
    *("sac", "td3", "tqc", "trpo", "vpg"),
}
_ENV_ID = re.compile(r"(?:^|_)([A-Z][A-Za-z0-9]*(?:-[A-Za-z0-9]+)*-v\d+)(?=$|_)")
_CLEANRL = re.compile(r"(?P<env>.+?)__(?P<algorithm>.+)__(?P<seed>\d{1,15})__\d{9,}.*")
_SEED = re.compile(r"(?:^|[\W_])(?:seed[-_= ]?|s)(\d{1,15})(?=$|[\W_])", re.ASCII | re.IGNORECASE)
# rlkit writes 0 there unless it is told the seed.
_RLKIT = re.compile(r"_\d{4}(?:_\d\d){5}_\d{4}--s-(?:0|(\d{1,15}))$")
_TIANSHOU = re.compile(r"/(\d{1,15})/\d{6}-\d{6}$")
_DATE = re.compile(r"[-_]?\d{4}-\d\d-\d\d(_\d\d-\d\d-\d\d)?")
_RAY_TRIAL = re.compile(r"_[0-9a-f]{5}_\d{5}_\d+[^/]*$")
_COUNTER = re.compile(r"_\d+$")


class Labels(NamedTuple):
    algorithm: str | None
    env: str | None
    seed: int | None
    steps: int | None
    params: dict[str, Any]
    family: str
    """The path without what tells seeds apart."""


def labels_of(folder: PurePosixPath, config: Mapping[str, Any]) -> Labels:
    path, seed = _seed_in(str(folder))
    algorithm, env = _algorithm_in(folder), _env_in(folder)
    if match := next(filter(None, map(_CLEANRL.fullmatch, reversed(folder.parts))), None):
        algorithm, env, seed = match["algorithm"], match["env"], int(match["seed"])
        path = str(folder).replace(match[0], f"{env}__{algorithm}")
    # CleanRL names an experiment after its script.
    script = config.get("exp_name") if "env_id" in config and "torch_deterministic" in config else None
    algorithm = _first(config, _ALGORITHM_KEYS, _as_name) or _as_name(script) or algorithm
    if (given := _first(config, ["seed"], _as_count)) is not None:
        seed, path = given, path if seed is not None else _COUNTER.sub("", path)
    top = {key: value for key, value in config.items() if key not in (*_ALGORITHM_KEYS, *_ENV_KEYS)}
    return Labels(
        algorithm=algorithm and algorithm.lower()[:200],
        env=_first(config, _ENV_KEYS, _as_name) or (env and env[:200]),
        seed=seed,
        steps=_first(config, _STEPS_KEYS, _as_count) or None,
        params=_hyperparameters(
            top | {key: config[key] for key in _ENV_KEYS if _is_mapping(config.get(key))}
        ),
        family=_DATE.sub("", _RAY_TRIAL.sub("", path)).strip("/_- ")[-200:],
    )


def _seed_in(path: str) -> tuple[str, int | None]:
    """The path without its seed, and the seed."""
    seed = None
    if match := _RLKIT.search(path) or _TIANSHOU.search(path):
        path, seed = path[: match.start()], int(match[1]) if match[1] else None
    if seed is None and (found := _SEED.findall(path)):
        seed = int(found[-1])
        path = _SEED.sub(lambda match: "" if int(match[1]) == seed else match[0], path)
    return path, seed


def _algorithm_in(folder: PurePosixPath) -> str | None:
    for part in reversed(folder.parts):
        words = re.split(r"[\W_]+", part.lower())
        if words[0] in _ALGORITHMS and len(_ALGORITHMS.intersection(words)) == 1:
            return words[0]
    return None


def _env_in(folder: PurePosixPath) -> str | None:
    return next((match[1] for part in reversed(folder.parts) if (match := _ENV_ID.search(part))), None)


def _first(config: Mapping[str, Any], keys: Any, convert: Callable[[Any], Any]) -> Any:
    """The first usable value of one of the keys, at the top or else one level down."""
    candidates: Iterator[Any] = (
        convert(level.get(key)) for level in (config, *filter(_is_mapping, config.values())) for key in keys
    )
    return next((value for value in candidates if value is not None), None)


def _is_mapping(value: Any) -> bool:
    return isinstance(value, dict)


def _as_name(value: Any) -> str | None:
    is_name = isinstance(value, str) and value.strip() not in ("", "None") and not value.startswith("<")
    return value.strip()[:200] if is_name else None


def _as_count(value: Any) -> int | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return int(number) if 0 <= number <= MAX_COUNT and number.is_integer() and value is not False else None


def _hyperparameters(config: Mapping[str, Any]) -> dict[str, Any]:
    """Without memory addresses, or a function would differ from seed to seed."""

    def cleaned(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(cleaned, value))
        if isinstance(value, dict):
            return _hyperparameters(value)
        return _MEMORY_ADDRESS.sub("", value) if isinstance(value, str) else value

    return {cleaned(key): cleaned(value) for key, value in config.items() if not _BOOKKEEPING.search(key)}
