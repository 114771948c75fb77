"""Reads a hyperparameter file of RL Baselines3 Zoo as a spec. Its expressions are parsed, never run."""

import ast
import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from rlcore.core.errors import nearest, spec_error
from rlcore.logs import config_files
from rlcore.logs.files import LogFile

MAX_EXPRESSION_CHARACTERS = 2000
# What a zoo file omits takes Stable-Baselines3's default. These are its defaults that differ from ours.
SB3_DEFAULTS: dict[str, dict[str, Any]] = {
    "dqn": {
        "learning_rate": 1e-4,
        "batch_size": 32,
        "train_freq": 4,
        "target_update_interval": 10_000,
        "double_q": False,
    },
    "qr-dqn": {
        "learning_rate": 5e-5,
        "batch_size": 32,
        "train_freq": 4,
        "target_update_interval": 10_000,
        "exploration_fraction": 0.005,
        "exploration_final_eps": 0.01,
        "max_grad_norm": 0,
        "n_quantiles": 200,
    },
    "a2c": {"n_envs": 1},
    "recurrent-ppo": {"n_envs": 1, "batch_size": 128, "net_arch": [64, 64], "lstm_hidden_size": 256},
    "td3": {"net_arch": [400, 300], "noise_std": 0},
    "ddpg": {"net_arch": [400, 300], "noise_type": "gaussian", "noise_std": 0},
}
ALGORITHM_NAMES = {"qrdqn": "qr-dqn", "ppo_lstm": "recurrent-ppo"}
ONCE_PER_ROLLOUT = -1
# Options that rldeck may lack, each with the value at which ignoring it changes nothing.
NO_OP_VALUES = {
    "use_sde": False,
    "optimize_memory_usage": False,
    "clip_range_vf": None,
    "target_kl": None,
    "policy_kwargs.enable_critic_lstm": True,
    "policy_kwargs.share_features_extractor": False,
    "policy_kwargs.normalize_images": True,
    "policy_kwargs.n_critics": 2,
}
ENCODERS = {"Mlp": "mlp", "MultiInput": "auto", "Cnn": "nature_cnn"}
# The `features_dim` of Stable-Baselines3's NatureCNN.
CNN_FEATURES = 512
SB3_EPSILON = 1e-5
# Its Ornstein-Uhlenbeck noise takes steps of this length, with this rate of mean reversion.
OU_DT, OU_THETA = 0.01, 0.15
ACTIVATIONS = ("tanh", "relu", "elu", "leakyrelu", "gelu", "silu", "mish", "selu")
OPTIMIZERS = ("adam", "adamw", "rmsprop", "sgd")


class TranslatedSpec(NamedTuple):
    spec: dict[str, Any]
    unsupported: dict[str, str]
    """The reason why each key was ignored."""


class _Unsupported(Exception):
    pass


class _Expression(str):
    """The source text of an expression that is not a literal, such as nn.ReLU."""


def is_zoo_file(data: Mapping[str, Any]) -> bool:
    return any(isinstance(entry, dict) and "n_timesteps" in entry for entry in data.values())


def is_saved_config(file: Path) -> bool:
    """Whether it is the config.yml that the zoo saves with a run."""
    with suppress(OSError), file.open("rb") as content:
        return b"!!python/object/apply:collections.OrderedDict" in content.readline(100)
    return False


def read_saved_config(file: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its hyperparameters, and the command line from the args.yml beside it, if that is there."""
    entry, beside = config_files.read(LogFile.on_disk(file)), file.with_name("args.yml")
    if "algo" in entry:
        raise spec_error("", f"{file.name} holds the zoo's command line. Give the config.yml beside it.")
    arguments = config_files.read(LogFile.on_disk(beside)) if beside.exists() else {}
    if isinstance(steps := arguments.get("n_timesteps"), int) and steps > 0:
        entry["n_timesteps"] = steps
    return entry, arguments


def translate(
    data: Mapping[str, Any], algorithm: str, env: str, hyperparameters: Mapping[str, Any]
) -> TranslatedSpec:
    """Translates the file's entry for `env`. `hyperparameters` are the properties of the JSON Schema."""
    env, entry = _entry(data, env)
    # Every hyperparameter is given, so that none comes from an rldeck preset.
    params = {name: schema["default"] for name, schema in hyperparameters.items()}
    params |= SB3_DEFAULTS.get(algorithm, {})
    if "sde_sample_freq" in params:
        params["sde_sample_freq"] = ONCE_PER_ROLLOUT
    spec = {"algorithm": algorithm, "env": env, "params": params}
    unsupported: dict[str, str] = {}
    # The policy first, since its own arguments refine it.
    pending = sorted(
        ((str(key), value) for key, value in entry.items()), key=lambda pair: pair[0] != "policy"
    )
    while pending:
        key, value = pending.pop(0)
        try:
            if key in ("policy_kwargs", "replay_buffer_kwargs"):
                pending += [(f"{key}.{name}", item) for name, item in _mapping(value).items()]
            else:
                _apply(spec, key, value)
        except _Unsupported as reason:
            unsupported[key] = str(reason)
    if params.get("noise_type") == "ornstein-uhlenbeck":
        params |= _ornstein_uhlenbeck(float(params["noise_std"]))
    if params.get("gradient_steps") == -1:
        # As many updates as steps were collected.
        params["gradient_steps"] = int(float(params["train_freq"]) * float(params["n_envs"]))
    if params.get("sde_sample_freq") == ONCE_PER_ROLLOUT:
        params["sde_sample_freq"] = params.get("train_freq", params["n_steps"])
    return TranslatedSpec(spec, unsupported)


def _entry(data: Mapping[str, Any], env: str) -> tuple[str, dict[str, Any]]:
    entries = {str(name): entry for name, entry in data.items() if isinstance(entry, dict)}
    if known := next((name for name in entries if name.lower() == env.strip().lower()), None):
        return known, entries[known]
    family = [name for name in entries if name.lower().rpartition("-v")[0] == env.strip().lower()]
    if len(family) == 1:
        return family[0], entries[family[0]]
    if "atari" in entries and ("noframeskip" in env.lower() or env.upper().startswith("ALE/")):
        return env, entries["atari"]
    match = nearest(env, entries.keys() - {"default", "atari"})
    # If the file tunes another version of the environment, falling back on its defaults would mislead.
    same_family = match and match.lower().rpartition("-v")[0] == env.lower().rpartition("-v")[0]
    if "default" in entries and not same_family:
        return env, entries["default"]
    hint = f" To use the hyperparameters of {match}, give --env {match} --set env={env}." if match else ""
    raise spec_error("env", f"The file has no entry for {env}.{hint}")


def _apply(spec: dict[str, Any], key: str, value: Any) -> None:
    params, name = spec["params"], key.removeprefix("policy_kwargs.").removeprefix("replay_buffer_kwargs.")
    match name, value:
        case _ if key in NO_OP_VALUES and value == NO_OP_VALUES[key] and name not in params:
            pass
        case "n_timesteps", _:
            spec["steps"] = value
        case "policy", _:
            params |= _network(value, params)
        case "frame_stack", _:
            spec["frame_stack"] = value
        case "noise_type", "normal":
            params["noise_type"] = "gaussian"
        case "replay_buffer_class", "HerReplayBuffer":
            params["replay"] = "hindsight"
        case "env_kwargs", _:
            spec["env_args"] = _literal(_mapping(value))
        case "normalize", _:
            params |= _normalization(value)
        case "activation_fn", _:
            params["activation"] = _activation(value)
        case "net_arch", _:
            params["net_arch"] = _layer_sizes(value)
        case "optimizer_class" | "optimizer_kwargs" | "use_rms_prop" | "rms_prop_eps", _ if (
            "optimizer" not in params
        ):
            raise _Unsupported(f"{spec['algorithm']} has no choice of optimizer.")
        case "optimizer_class", _:
            params["optimizer"] = _optimizer(value)
        case "optimizer_kwargs", _:
            params["optimizer_args"] = params["optimizer_args"] | _literal(_mapping(value))
        case "use_rms_prop", bool():
            params["optimizer"] = "rmsprop" if value else "adam"
            params["optimizer_args"] = {"eps": SB3_EPSILON} | params["optimizer_args"]
        case "rms_prop_eps", _:
            params["optimizer_args"] = params["optimizer_args"] | {"eps": _literal(value)}
        case "features_extractor_class", _:
            raise _Unsupported("It names code, and nothing is imported from this file. See params.encoder.")
        case "train_freq", [count, "step"]:
            params["train_freq"] = count
        case "train_freq", [_, _]:
            raise _Unsupported(
                "With updates by episode, rldeck counts learning_starts in episodes too. See update_unit."
            )
        case "env_wrapper" | "vec_env_wrapper" | "callback", _:
            raise _Unsupported(
                "It names code, and nothing is imported from this file. See the spec's wrappers."
            )
        case "ent_coef", str() if value.startswith("auto_"):
            raise _Unsupported("The entropy coefficient is learned, but starts at 1.")
        case _ if name in params:
            params[name] = _literal(value)
        case _:
            raise _Unsupported(f"{spec['algorithm']} has no such hyperparameter.")


def _network(policy: Any, params: Mapping[str, Any]) -> dict[str, Any]:
    encoder = ENCODERS.get(str(policy).removesuffix("Policy").removesuffix("Lstm"))
    if not encoder:
        raise _Unsupported("It names code, and nothing is imported from this file.")
    if "encoder" not in params:
        return {}
    # On-policy, Stable-Baselines3 shares one by default.
    shared = (
        {"share_features_extractor": True} if {"share_features_extractor", "vf_coef"} <= params.keys() else {}
    )
    cnn = {"net_arch": [CNN_FEATURES], "activation": "relu"} if encoder == "nature_cnn" else {}
    return {"encoder": encoder} | cnn | (shared if encoder != "mlp" else {})


def _normalization(value: Any) -> dict[str, Any]:
    flags = dict.fromkeys(("norm_obs", "norm_reward"), value) if isinstance(value, bool) else _mapping(value)
    if others := flags.keys() - {"norm_obs", "norm_reward"}:
        raise _Unsupported(f"Only norm_obs and norm_reward can be set, not {', '.join(sorted(others))}.")
    return {
        "normalize_observations": _literal(flags.get("norm_obs", True)),
        "normalize_rewards": _literal(flags.get("norm_reward", True)),
    }


def _ornstein_uhlenbeck(sigma: float) -> dict[str, float]:
    theta = OU_THETA * OU_DT
    return {"noise_theta": theta, "noise_std": sigma * math.sqrt(OU_DT / (1 - (1 - theta) ** 2))}


def _activation(value: Any) -> str:
    if (name := str(value).rpartition(".")[2].lower()) not in ACTIVATIONS:
        raise _Unsupported(f"The activation can be one of {', '.join(ACTIVATIONS)}, but not {value}.")
    return name


def _optimizer(value: Any) -> str:
    if (name := str(value).rpartition(".")[2].lower()) not in OPTIMIZERS:
        raise _Unsupported("It names code, and nothing is imported from this file. See params.optimizer.")
    return name


def _layer_sizes(value: Any) -> Any:
    match value:
        case [dict() as parts] | (dict() as parts):
            sizes = {name: _layer_sizes(part) for name, part in parts.items()}
            first: Any = next(iter(sizes.values()), [])
            return first if all(other == first for other in sizes.values()) else sizes
        case list() if all(isinstance(size, int) for size in value):
            return value
    raise _Unsupported("Give a list of layer sizes, or one for each of pi and vf or qf.")


def _literal(value: Any) -> Any:
    if isinstance(value, _Expression):
        raise _Unsupported(f"{value} is a Python expression, and nothing is evaluated.")
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _literal(item)
    return value


def _mapping(value: Any) -> dict[str, Any]:
    if isinstance(value, str) and len(value) <= MAX_EXPRESSION_CHARACTERS:
        try:
            value = _parse(ast.parse(value.strip(), mode="eval").body)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise _Unsupported("It is not written as dict(...) or {...}.") from None
    if not isinstance(value, dict):
        raise _Unsupported("It is not written as dict(...) or {...}, and nothing is evaluated.")
    return {str(key): item for key, item in value.items()}


def _parse(node: ast.expr | None) -> Any:
    """Converts literals and dict(...) to values. Any other expression is kept as its source text."""
    match node:
        case ast.Call(func=ast.Name(id="dict"), args=[]):
            return {keyword.arg: _parse(keyword.value) for keyword in node.keywords}
        case ast.Dict():
            return {str(_parse(key)): _parse(item) for key, item in zip(node.keys, node.values, strict=True)}
        case ast.List() | ast.Tuple():
            return [_parse(item) for item in node.elts]
        case ast.Constant() | ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float())):
            return ast.literal_eval(node)
    return _Expression(ast.unparse(node) if node else "**")
