"""What each library writes, and the returns and labels that are read from it."""

import json

import pytest

from rlcore.logs import returns
from rlcore.logs.trees import LogTree
from tests.logs import events, log_files, monitor, progress

ZOO_ARGS = """!!python/object/apply:collections.OrderedDict
- - - algo
    - ppo
  - - env
    - CartPole-v1
  - - log_folder
    - logs
  - - seed
    - 42
"""
ZOO_CONFIG = """!!python/object/apply:collections.OrderedDict
- - - gamma
    - 0.98
  - - policy_kwargs
    - activation_fn: !!python/name:torch.nn.modules.activation.ReLU ''
"""
CLEANRL_TABLE = "|param|value|\n|-|-|\n|seed|3|\n|env_id|Hopper-v5|\n|gamma|0.9|\n|cuda|True|"
EVENTS = "events.out.tfevents.1"

# Its files, the metrics that are its training and evaluation returns, and its labels.
LIBRARIES = {
    "stable-baselines3": (
        {f"PPO_1/{EVENTS}": events((64, {"rollout/ep_rew_mean": 1, "eval/mean_reward": 2}))},
        ("rollout/ep_rew_mean", "eval/mean_reward"),
        ("ppo", None, None, {}),
    ),
    "zoo": (
        {
            "ppo/CartPole-v1_1/0.monitor.csv": monitor([1]),
            "ppo/CartPole-v1_1/CartPole-v1/args.yml": ZOO_ARGS,
            "ppo/CartPole-v1_1/CartPole-v1/config.yml": ZOO_CONFIG,
        },
        ("episode/return", None),
        (
            *("ppo", "CartPole-v1", 42),
            {"gamma": 0.98, "policy_kwargs": {"activation_fn": "torch.nn.modules.activation.ReLU"}},
        ),
    ),
    "cleanrl": (
        {
            f"runs/Hopper-v5__sac_continuous_action__3__1700000000/{EVENTS}": events(
                (64, {"charts/episodic_return": 1}), text=CLEANRL_TABLE
            )
        },
        ("charts/episodic_return", None),
        ("sac_continuous_action", "Hopper-v5", 3, {"gamma": 0.9}),
    ),
    "tianshou": (
        {
            f"log/Hopper-v4/sac/5/260101-120000/{EVENTS}": events(
                (64, {"training/returns_stat/mean": 1, "test/returns_stat/mean": 2}),
                text="Namespace(task='Hopper-v4', seed=5, tau=0.005, device='cpu')",
            )
        },
        ("training/returns_stat/mean", "test/returns_stat/mean"),
        ("sac", "Hopper-v4", 5, {"tau": 0.005}),
    ),
    "rllib": (
        {
            "PPO_CartPole-v1_3b899_00000_0_2026-01-01_12-00-00/progress.csv": progress(
                (64, "3e899_00000", 1, 2),
                header="num_env_steps_sampled_lifetime,trial_id,env_runners/episode_return_mean,"
                "evaluation/env_runners/episode_return_mean",
            ),
            "PPO_CartPole-v1_3b899_00000_0_2026-01-01_12-00-00/params.json": json.dumps(
                {"env": "CartPole-v1", "seed": 1, "lr": 0.1, "hook": "<function f at 0x7f00>"}
            ),
        },
        ("env_runners/episode_return_mean", "evaluation/env_runners/episode_return_mean"),
        ("ppo", "CartPole-v1", 1, {"lr": 0.1, "hook": "<function f>"}),
    ),
    "garage, on-policy": (
        {"trpo_pendulum/progress.csv": progress((64, 1), header="TotalEnvSteps,Evaluation/AverageReturn")},
        ("Evaluation/AverageReturn", None),
        ("trpo", None, None, {}),
    ),
    "garage, off-policy": (
        {
            "sac_ant/progress.csv": progress(
                (64, 1, 2, 0),
                header="TotalEnvSteps,Average/TrainAverageReturn,Evaluation/AverageReturn,QF/Qf1Loss",
            )
        },
        ("Average/TrainAverageReturn", "Evaluation/AverageReturn"),
        ("sac", None, None, {}),
    ),
    "rlkit": (
        {
            "lift_2026_01_01_12_00_00_0000--s-0/progress.csv": progress(
                (0, 64, 1, 2),
                header="Epoch,exploration/num steps total,exploration/Average Returns,"
                "evaluation/Average Returns",
            ),
            "lift_2026_01_01_12_00_00_0000--s-0/variant.json": json.dumps(
                {"algorithm": "SAC", "env_name": "Lift", "seed": 17, "layer_size": 256}
            ),
        },
        ("exploration/Average Returns", "evaluation/Average Returns"),
        ("sac", "Lift", 17, {"layer_size": 256}),
    ),
    "baselines": (
        {"a/progress.csv": progress((1, 2, 64), header="eprewmean,eval_eprewmean,misc/total_timesteps")},
        ("eprewmean", "eval_eprewmean"),
        (None, None, None, {}),
    ),
    "spinning up": (
        {
            "td3_walk/td3_walk_s10/progress.txt": "Epoch\tAverageEpRet\tAverageTestEpRet\tTotalEnvInteracts\n"
            "1\t1\t2\t64\n",
            "td3_walk/td3_walk_s10/config.json": json.dumps({"seed": 10, "polyak": 0.995}),
        },
        ("AverageEpRet", "AverageTestEpRet"),
        ("td3", None, 10, {"polyak": 0.995}),
    ),
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_librarys_returns_and_labels(library):
    tree, names, labels = LIBRARIES[library]
    (training,) = found = LogTree(log_files(tree))
    curves = training.log.curves
    for ours, theirs, value in zip(("episode/return", "eval/return"), names, (1, 2), strict=True):
        source = returns.source_of(ours, curves)
        assert (source and curves[source.name].values.tolist()) == (theirs and [value])
        assert not source or source.name in (ours, theirs)
    assert training.log.last_step in (64, 100)
    assert (*training.labels[:3], training.labels.params) == labels
    assert found.passed_over == []


def test_a_chart_of_weights_and_biases_gives_a_training_for_each_of_its_runs():
    columns = [
        f'"{run} - return{end}"' for run in ("calm-sun-1", "red-sea-2") for end in ("", "__MIN", "__MAX")
    ]
    export = f'"global_step",{",".join(columns)}\n"100","1","1","1","","",""\n"200","2","2","2","7","7","7"\n'
    found = {
        training.folder.name: {name: curve.steps.tolist() for name, curve in training.log.curves.items()}
        for training in LogTree(log_files({"a/wandb_export_2026.csv": export}))
    }
    assert found == {"calm-sun-1": {"return": [100, 200]}, "red-sea-2": {"return": [200]}}


def test_a_yaml_tag_calls_nothing(tmp_path):
    config = f"gamma: !!python/object/apply:os.mkdir ['{tmp_path}/made']\n"
    (training,) = LogTree(log_files({"a/monitor.csv": monitor([1]), "a/config.yml": config}))
    assert (training.labels.params, list(tmp_path.iterdir())) == ({"gamma": "os.mkdir"}, [])


@pytest.mark.parametrize("steps", ["Total Env Interacts", "TIME TOTAL TIMESTEPS", "Global-Step"])
def test_a_retyped_header_of_steps_is_still_preferred_to_epochs(steps):
    (training,) = LogTree(log_files({"a/progress.csv": progress((1, 64, 5), header=f"Epoch,{steps},gain")}))
    assert training.log.curves["gain"].steps.tolist() == [64]
