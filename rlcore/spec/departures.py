"""Where a spec's method is not what its algorithm's name says, such as a dqn that is Double DQN."""

from collections.abc import Mapping
from typing import Any

from rlcore.spec import extensions

_REPLAY = {"n_steps": 1, "replay": "uniform"}
_Q = _REPLAY | {"double_q": False, "dueling": False, "noisy": False, "parameter_noise": False}
# The values in the paper that each name stands for, of the hyperparameters that make another method of it.
_AS_PUBLISHED: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("dqn", "c51", "qr-dqn", "iqn"), _Q),
    **dict.fromkeys(("nfq", "sac", "mtsac"), _REPLAY),
    "discrete-sac": _REPLAY | {"target_entropy_share": 0.98},
    "redq": _REPLAY | {"n_critics": 10, "n_target_critics": 2},
    "droq": _REPLAY | {"n_critics": 2, "layer_norm": True},
    "crossq": _REPLAY,
    "pqn": {"layer_norm": True},
    "tqc": _REPLAY | {"n_critics": 5},
    "dueling-dqn": _Q | {"double_q": True, "dueling": True},
    "prioritized-dqn": _Q | {"double_q": True, "replay": "prioritized"},
    "rainbow": {"double_q": True, "dueling": True, "noisy": True, "n_steps": 3, "replay": "prioritized"},
    "td3": _REPLAY | {"n_critics": 2, "policy_delay": 2},
    "ddpg": _REPLAY | {"n_critics": 1, "policy_delay": 1, "target_policy_noise": 0},
    "drq-v2": {"max_shift": 4, "n_steps": 3, "replay": "uniform"},
    "ppo-lagrangian": {"multiplier_kp": 0},
    "cql": {"td_coef": 1},
    "pearl": {"kl_reduction": "sum", "sample_latent": True},
}
# As in runs that were stored before these existed.
_WHEN_ABSENT = {"td_coef": 0.5, "kl_reduction": "mean", "sample_latent": False}
_SWITCHES = {
    "double_q": "double Q-learning",
    "dueling": "dueling network",
    "noisy": "noisy network",
    "parameter_noise": "parameter noise",
}


def departures(spec: Mapping[str, Any]) -> list[str]:
    """Of a resolved spec, as phrases."""
    if "command" in spec or "evaluation" not in spec:
        # A script, or a run from elsewhere, whose params mean what it likes.
        return []
    params, published = _WHEN_ABSENT | spec["params"], _AS_PUBLISHED.get(spec["algorithm"], {})
    phrases = [
        _phrase(name, params[name]) for name, value in published.items() if params.get(name, value) != value
    ]
    phrases.sort(key=lambda phrase: "double" not in phrase)
    if published and params.get("dueling") and not params.get("dueling_layers"):
        phrases.append("linear dueling streams")
    if spec["algorithm"] == "rainbow" and "optimizer" not in params and not params.get("optimizer_args"):
        phrases.append("an Adam epsilon of 1e-8")
    if spec.get("dataset") and spec["algorithm"] in ("sac", "redq", "droq", "mtsac"):
        phrases.append("offline data in each minibatch")
    if names := list(extensions.args_by_short_name(spec.get("extensions"))):
        phrases.append(f"the extension{'s' * (len(names) > 1)} {' + '.join(names)}")
    return phrases


def _phrase(name: str, value: Any) -> str:
    if name in _SWITCHES:
        article = "a " * _SWITCHES[name].endswith("network")
        return f"{article if value else 'no '}{_SWITCHES[name]}"
    phrases = {
        "n_steps": f"{value}-step returns",
        "replay": f"{value} replay",
        "n_critics": f"{value} critic{'s' * (value != 1)}",
    }
    return phrases.get(name, f"{name} {str(value).lower()}")


def in_words(spec: Mapping[str, Any]) -> str:
    """Such as `double Q-learning and 5-step returns`. Empty where there are none."""
    *others, last = departures(spec) or [""]
    return f"{', '.join(others)} and {last}" if others else last
