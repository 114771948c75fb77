"""A result that falls short of its target is listed below its table."""

from benchmarks.dashboard.results import at_least, at_most
from benchmarks.training.__main__ import misses


def test_a_training_workload_misses_below_its_target_speedup():
    assert misses({"ppo-cartpole": 6, "ppo-hopper": 4.5, "dqn-cartpole": 3.9}) == [
        "ppo-hopper is 4.50x as fast as Stable-Baselines3. The target is 5x.",
        "dqn-cartpole is 3.90x as fast as Stable-Baselines3. The target is 8x, and the minimum 4x.",
    ]


def test_a_dashboard_measurement_carries_the_target_that_it_missed():
    assert at_most(0.5, "s", "Latency", 0.5, 2) == ("Latency", "0.50 s", "")
    assert at_most(0.5, "s", "Latency", 0.56, 2) == ("Latency", "0.56 s", "0.5 s or less")
    assert at_least(30, "x", "Ingestion", 30) == ("Ingestion", "30x", "")
    assert at_least(30, "x", "Ingestion", 12, "(40/s)") == ("Ingestion", "12x (40/s)", "30x or more")
