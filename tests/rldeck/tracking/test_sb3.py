import re
import uuid

import pytest

import rldeck

pytestmark = pytest.mark.local


def test_the_logger_reports_the_same_metrics_as_an_import_of_its_csv_file(cli, api, environment, tmp_path):
    import gymnasium
    from stable_baselines3 import PPO
    from stable_baselines3.common.callbacks import EvalCallback
    from stable_baselines3.common.monitor import Monitor

    logs = tmp_path / uuid.uuid4().hex
    model = PPO("MlpPolicy", "CartPole-v1", n_steps=128, n_epochs=1, seed=0, device="cpu")
    with rldeck.track("sb3") as run:
        model.set_logger(rldeck.sb3_logger(run, str(logs / "good"), ["csv"]))
        model.learn(512, EvalCallback(Monitor(gymnasium.make("CartPole-v1")), eval_freq=200, verbose=0))
    tracked = api.curves(run.id)
    assert (tracked["rollout/ep_rew_mean"][0], tracked["eval/return"][0]) == (
        [128, 256, 384, 512],
        [200, 400],
    )

    (logs / "bad").mkdir()
    (logs / "bad" / "monitor.csv").write_text("nothing")
    first, again = (cli("import", logs, code=1) for _ in range(2))
    assert "bad: passed over monitor.csv. monitor.csv has no header row" in first
    (run_id,) = set(re.findall(r"/runs/(\w+)", first + again))
    imported = api.curves(run_id)
    assert imported.keys() >= tracked.keys() >= {"train/value_loss", "train/approx_kl"}
    for metric, (steps, values) in tracked.items():
        assert imported[metric] == (steps, pytest.approx(values))
