import pytest

from rlcore.core import references
from rldeck.actor.runner import PolicyRunner
from rldeck.errors import CommandError
from tests.training import tiny_spec, train


def test_a_policy_loads_only_with_trusted_code_and_an_environment_that_fits(tmp_path):
    with references.trusted():
        _, path = train(tiny_spec(env="tests.envs:Counting", steps=16), tmp_path).snapshots.popitem()
    with pytest.raises(CommandError, match="give --trust-code"):
        PolicyRunner(None, [], trust_code=False).load(path)
    with pytest.raises(
        CommandError, match=r"CartPole-v1 has observations of Box\(4\), but the policy has Box\(1\)"
    ):
        PolicyRunner("CartPole-v1", [], trust_code=False).load(path)
    runner = PolicyRunner("tests.envs:Counting", ["env_args.length=7"], trust_code=False)
    runner.load(path)
    assert runner.env.env.unwrapped.length == 7
