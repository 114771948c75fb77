"""Builds our networks for a saved model, copies its weights into them, and writes a snapshot."""

import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import nn

from rlcore.algorithms import registry
from rlcore.algorithms.agent import Agent
from rlcore.core.errors import SnapshotError, SpecError
from rlcore.core.fields import validate
from rlcore.core.protocols import Array
from rlcore.data import normalizer
from rlcore.envs.space_json import EnvSpaces, from_json
from rlcore.envs.spaces import describe
from rlcore.nn.networks import Ensemble
from rlcore.sb3 import architecture, archive, spaces
from rlcore.sb3.architecture import OWN_POLICY, Layer, Networks
from rlcore.sb3.archive import Model
from rlcore.snapshots import writer
from rlcore.snapshots.manifest import ADD_STATISTICS, IMPORTED_FROM, Description
from rlcore.spec.experiment import ExperimentSpec
from rlcore.spec.plan import Plan


def convert(source: Path, target: Path, spec: dict[str, Any], env_spaces: EnvSpaces) -> None:
    """`spec` is a resolved one on the model's environment. Its algorithm is replaced."""
    model = archive.read(source)
    try:
        agent, plan, step = _agent(model, spec, env_spaces)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RuntimeError) as error:
        raise SnapshotError(
            f"It is not as Stable-Baselines3 saves a model: {error!r:.200}. {OWN_POLICY}"
        ) from None
    runtime = {IMPORTED_FROM: f"Stable-Baselines3 {model.version}".strip()}
    # Its off-policy algorithms keep the field that shows it in any case.
    if model.statistics is None and plan.spec.algorithm not in ("ppo", "a2c"):
        runtime["vecnormalize"] = "unknown"
    sections = {
        "networks": agent.algorithm.networks.state_dict(),
        "normalizer": agent.normalizer.state_dict(),
        "spaces": {"observation": describe(agent.observation_space), "action": describe(agent.action_space)},
    }
    written = target.with_name("dated.zip")
    writer.write(
        written, Description(plan=plan, step=step, runtime=runtime, approximate=[], points={}), sections
    )
    # Without its dates, so that the same model gives the same file, and is stored once.
    with zipfile.ZipFile(written) as dated, zipfile.ZipFile(target, "w") as undated:
        for name in dated.namelist():
            undated.writestr(zipfile.ZipInfo(name), dated.read(name))
    written.unlink()


def _agent(model: Model, spec: dict[str, Any], env_spaces: EnvSpaces) -> tuple[Agent, Plan, int]:
    algorithm = architecture.algorithm_of(model)
    observation_space, action_space = map(from_json, env_spaces)
    order = spaces.column_order(model.data["observation_space"], observation_space)
    spaces.check_actions(model.data["action_space"], action_space)
    networks, moments = Networks(model, algorithm), _moments(model, algorithm)
    divides = spaces.divides_by_255(model.data["observation_space"], architecture.arguments_of(model))
    if moments and (
        networks.has_cnn or divides or order is not None or not isinstance(observation_space, Box)
    ):
        raise SnapshotError(f"VecNormalize can be taken only on vectors. {OWN_POLICY}")
    params = architecture.params_of(model, algorithm, networks) | {"normalize_observations": bool(moments)}
    step = max(int(model.data.get("num_timesteps") or 0), 0)
    plan = _plan(model, spec | {"algorithm": algorithm, "steps": max(step, 1)}, params)
    # With no replay buffer to speak of.
    light = plan.spec.params | ({"buffer_size": 1} if "buffer_size" in plan.spec.params else {})
    light_plan = plan.model_copy(update={"spec": plan.spec.model_copy(update={"params": light})})
    agent = Agent(light_plan, observation_space, action_space)
    if moments and (ours := agent.normalizer.observation_moments):
        ours.load_state_dict(
            moments | {name: moments[name].reshape(ours.mean.shape) for name in ("mean", "variance")}
        )
    _copy_networks(networks, agent, algorithm, order, 1 / 255 if divides else 1)
    return agent, plan, step


def _moments(model: Model, algorithm: str) -> dict[str, Any] | None:
    if (given := model.statistics) is None:
        if algorithm in ("ppo", "a2c") and model.data.get("_last_original_obs") is not None:
            raise SnapshotError(
                f"It was trained under VecNormalize, whose file is a pickle. {ADD_STATISTICS}"
            )
        return None
    if not given["norm_obs"]:
        return None
    if given["clip_obs"] != normalizer.CLIP:
        raise SnapshotError(
            f"Its clip_obs is {given['clip_obs']:g}, and we clip at {normalizer.CLIP:g}. {OWN_POLICY}"
        )
    mean, variance = (np.array(given[name], np.float64) for name in ("mean", "var"))
    variance = variance + given["epsilon"] - normalizer.EPSILON
    if not (
        np.isfinite(mean).all() and np.isfinite(variance).all() and (variance > -normalizer.EPSILON).all()
    ):
        raise SnapshotError(f"Its {archive.STATISTICS} has a mean or a variance that cannot be one.")
    return {"count": round(given["count"]), "mean": mean, "variance": variance}


def _plan(model: Model, spec: dict[str, Any], params: dict[str, Any]) -> Plan:
    config = registry.find_algorithm(spec["algorithm"]).Config
    for name in architecture.SHARED_HYPERPARAMETERS:
        # A schedule is pickled. It, and whatever we would not take, stays at our default.
        if name in config.model_fields and type(value := model.data.get(name)) in (int, float):
            with suppress(SpecError):
                validate(config, params | {name: value})
                params = params | {name: value}
    name = spec.get("name") or f"sb3-{spec['algorithm']}-{spec['env'].rpartition(':')[2]}".lower()[:200]
    seed = model.data.get("seed")
    changes = {
        "name": name,
        "params": validate(config, params, "params").model_dump(mode="json"),
        "seeds": [seed if type(seed) is int and 0 <= seed < 2**32 else 0],
    }
    return Plan(spec=validate(ExperimentSpec, spec | changes), horizon=spec["steps"])


@torch.no_grad()
def _copy_networks(theirs: Networks, agent: Agent, algorithm: str, order: Array | None, scale: float) -> None:
    ours: Any = agent.algorithm.networks

    def copy(module: nn.Module, *members: list[Layer]) -> None:
        _copy(
            module,
            [spaces.with_our_inputs(layers, agent.observation_space, order, scale) for layers in members],
        )

    if algorithm in ("ppo", "a2c"):
        head, log_std = spaces.with_our_actions(theirs.actor[-1], theirs.log_std, agent.action_space)
        copy(ours.actor, [*theirs.actor[:-1], head])
        copy(ours.critic, theirs.critics[0])
        if log_std is not None:
            ours.log_std.copy_(log_std)
    elif algorithm == "dqn":
        copy(ours["online"], theirs.actor)
        copy(ours["target"], theirs.targets[0])
    elif algorithm == "sac":
        actor = ours["actor"]
        # Our last layer is their two heads, one above the other.
        head = Layer(*map(torch.cat, zip(theirs.actor[-1], *theirs.log_std_head, strict=True)))
        for twins, critics in ((ours["critics"], theirs.critics), (ours["targets"], theirs.targets)):
            copy(twins.first, critics[0])
            copy(twins.second, critics[1 % len(critics)])
        copy(actor.layers, [*theirs.actor[:-1], head])
        for weight, saved in (
            (actor.sde_log_std, theirs.log_std),
            (actor.log_temperature, theirs.log_temperature),
        ):
            if saved is not None:
                weight.copy_(saved.squeeze(0))
    else:
        for pair, actor, critics in (
            (ours["online"], theirs.actor, theirs.critics),
            (ours["targets"], theirs.targets[0], theirs.targets[1:]),
        ):
            copy(pair["critics"], *critics)
            copy(pair["actor"], actor)


def _copy(module: nn.Module, members: list[list[Layer]]) -> None:
    """Several members are the critics of an ensemble, which share their encoder."""
    shared = architecture.CNN_LAYERS * (members[0][0].weight.ndim == 4)
    layers = members[0][:shared]
    ours = [
        Layer(layer.weight, layer.bias)
        for layer in module.modules()
        if isinstance(layer, nn.Linear | nn.Conv2d) and layer.bias is not None
    ]
    layers += [layer for member in members for layer in member[shared:]]
    if isinstance(module, Ensemble):
        stacked = list(zip(module.weights, module.biases, strict=True))
        ours += [
            Layer(weight[index].T, bias[index, 0])
            for index in range(len(members))
            for weight, bias in stacked
        ]
    shapes = [[tuple(layer.weight.shape) for layer in side] for side in (layers, ours)]
    if shapes[0] != shapes[1]:
        raise SnapshotError(
            f"Its layers have the shapes {shapes[0]}, where this environment needs {shapes[1]}. "
            "Name the environment that it was trained on, with the same wrappers."
        )
    for layer, saved in zip(ours, layers, strict=True):
        layer.weight.copy_(saved.weight)
        layer.bias.copy_(saved.bias)
