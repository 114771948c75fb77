"""A saved model's algorithm, layers and hyperparameters, as ours would be."""

import re
from typing import Any, NamedTuple

from torch import Tensor

from rlcore.core.errors import SnapshotError
from rlcore.nn.networks import ACTIVATIONS
from rlcore.sb3.archive import Model

OWN_POLICY = (
    "Only the standard MlpPolicy and CnnPolicy of PPO, A2C, DQN, SAC and TD3 can be taken. To keep using "
    "this one, queue its script. Or record its episodes as a Minari dataset, and clone it with bc."
)
_ALGORITHMS = {f"stable_baselines3.{name}.policies": name for name in ("dqn", "sac", "td3")}
_ON_POLICY = "stable_baselines3.common.policies"
# Each is read here or from the tensors, or changes nothing about the deterministic action.
_KNOWN_ARGUMENTS = {
    *("net_arch", "activation_fn", "features_extractor_class", "features_extractor_kwargs", "n_critics"),
    *("share_features_extractor", "normalize_images", "use_sde", "clip_mean", "log_std_init", "full_std"),
    *("use_expln", "ortho_init", "optimizer_class", "optimizer_kwargs", ":type:", ":serialized:"),
}
_EXTRACTORS = re.compile(r"<class 'stable_baselines3\.common\.torch_layers\.(NatureCNN|FlattenExtractor)'>")
# These have the same name and meaning on both sides.
SHARED_HYPERPARAMETERS = (
    *("learning_rate", "gamma", "batch_size", "n_steps", "n_epochs", "gae_lambda", "ent_coef", "vf_coef"),
    *("max_grad_norm", "tau", "buffer_size", "learning_starts", "policy_delay", "n_envs"),
)
CNN_LAYERS = 4


class Layer(NamedTuple):
    weight: Tensor
    bias: Tensor


def arguments_of(model: Model) -> dict[str, Any]:
    return dict(model.data.get("policy_kwargs") or {})


def algorithm_of(model: Model) -> str:
    data = model.data
    module = str(data.get("policy_class", {}).get("__module__"))[:100]
    if module in _ALGORITHMS:
        algorithm = (
            "ddpg"
            if module.endswith("td3.policies") and not data.get("target_noise_clip")
            else _ALGORITHMS[module]
        )
    elif module == _ON_POLICY and "cg_max_steps" not in data and "gae_lambda" in data:
        algorithm = "ppo" if "clip_range" in data else "a2c"
    else:
        raise SnapshotError(f"Its algorithm or its policy, which is from {module}, is another. {OWN_POLICY}")
    arguments = arguments_of(model)
    if "dict.Dict" in str(data.get("observation_space", {}).get(":type:")):
        raise SnapshotError(f"It is a MultiInputPolicy. {OWN_POLICY}")
    if (extractor := arguments.get("features_extractor_class")) and not _EXTRACTORS.fullmatch(str(extractor)):
        raise SnapshotError(f"It has a features extractor of its own, {str(extractor)[:100]}. {OWN_POLICY}")
    if unknown := [name for name in arguments.keys() - _KNOWN_ARGUMENTS if arguments[name]]:
        raise SnapshotError(f"Its policy has {min(unknown)[:100]}, which ours lacks. {OWN_POLICY}")
    return algorithm


class Networks:
    """The layers of each network, from the observation on."""

    def __init__(self, model: Model, algorithm: str) -> None:
        self._tensors, self._unread = model.tensors, set(model.tensors)
        self.targets: list[list[Layer]] = []
        """Of the actor, if it has one, and then of each critic."""
        if algorithm in ("ppo", "a2c"):
            self.actor = self._on_policy("pi", "policy_net", "action_net")
            self.critics = [self._on_policy("vf", "value_net", "value_net")]
        elif algorithm == "dqn":
            self.actor, self.critics = self._layers("q_net"), []
            self.targets = [self._layers("q_net_target")]
        else:
            self.critics = self._q_networks("critic")
            self.targets = self._q_networks("critic_target")
            if algorithm == "sac":
                self.actor = self._layers("actor.features_extractor", "actor.latent_pi", "actor.mu")
                self.log_std_head = self._layers("actor.log_std")
            else:
                self.actor = self._layers("actor")
                self.targets.insert(0, self._layers("actor_target"))
        self.log_std = model.tensors.get("log_std", model.tensors.get("actor.log_std"))
        self.log_temperature = model.tensors.get("log_ent_coef")
        unread = self._unread - {"log_std", "actor.log_std", "log_ent_coef", "ent_coef_tensor"}
        if unread or not self.actor:
            raise SnapshotError(
                f"It has layers of its own, such as {min(unread, default='none')[:100]}. {OWN_POLICY}"
            )
        self.has_cnn = self.actor[0].weight.ndim == 4

    def _layers(self, *prefixes: str) -> list[Layer]:
        """In the file's order, which is that in which they run."""
        names = [
            name.removesuffix("weight")
            for prefix in prefixes
            for name in self._tensors
            if name.startswith(f"{prefix}.") and name.endswith(".weight")
        ]
        names = [
            name
            for name in names
            if f"{name}bias" in self._tensors and self._tensors[f"{name}weight"].ndim in (2, 4)
        ]
        self._unread -= {name + part for name in names for part in ("weight", "bias")}
        return [Layer(self._tensors[f"{name}weight"], self._tensors[f"{name}bias"]) for name in names]

    def _on_policy(self, role: str, hidden: str, head: str) -> list[Layer]:
        # Before version 1.7 there was one extractor, and before 1.8 there could be shared layers.
        shared = self._layers("features_extractor")
        extractor = self._layers(f"{role}_features_extractor") or shared
        return extractor + self._layers("mlp_extractor.shared_net", f"mlp_extractor.{hidden}", head)

    def _q_networks(self, critic: str) -> list[list[Layer]]:
        heads = dict.fromkeys(name.split(".")[1] for name in self._tensors if name.startswith(f"{critic}.qf"))
        return [self._layers(f"{critic}.features_extractor", f"{critic}.{head}") for head in heads]

    def widths(self, layers: list[Layer]) -> list[int]:
        return [len(layer.bias) for layer in layers[CNN_LAYERS * self.has_cnn : -1]]


def params_of(model: Model, algorithm: str, networks: Networks) -> dict[str, Any]:
    """Those that shape its networks."""
    arguments, is_on_policy = arguments_of(model), algorithm in ("ppo", "a2c")
    params: dict[str, Any] = {"encoder": "mlp", "net_arch": networks.widths(networks.actor)}
    params["activation"] = _activation(arguments.get("activation_fn"), "tanh" if is_on_policy else "relu")
    if networks.critics and (critic := networks.widths(networks.critics[0])) != params["net_arch"]:
        params["net_arch"] = {"pi": params["net_arch"], "vf" if is_on_policy else "qf": critic}
    if networks.has_cnn:
        params |= {
            "encoder": "sb3_cnn",
            "encoder_args": {"features_dim": len(networks.actor[CNN_LAYERS - 1].bias)},
        }
        # Its own default has changed between versions, so the weights tell.
        if networks.critics and networks.actor[0].weight.equal(networks.critics[0][0].weight):
            params["share_features_extractor"] = True
    if model.data.get("use_sde"):
        params |= {"use_sde": True} | (
            {"clip_mean": arguments.get("clip_mean", 2.0)} if algorithm == "sac" else {}
        )
    if algorithm == "dqn":
        params["double_q"] = False
    if algorithm in ("td3", "ddpg"):
        params["n_critics"] = len(networks.critics)
    return params


def _activation(printed: object, default: str) -> str:
    if printed is None:
        return default
    for name, layer in ACTIVATIONS.items():
        if printed == str(layer):
            return name
    raise SnapshotError(
        f"Its activation is {str(printed)[:100]}, and ours are {', '.join(ACTIVATIONS)}. {OWN_POLICY}"
    )
