import pytest

from tests.training import tiny_spec
from tests.webapp.browsers import post


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (
            tiny_spec(
                "dqn",
                steps=10**11,
                params={"buffer_size": 10**8, "replay": "uniform"},
                env="rldeck/BitFlipping-v0",
                env_args={"n_bits": 1000},
                frame_stack=4,
            ),
            "over the limit of 256 GB",
        ),
        (
            tiny_spec("redq", "Pendulum-v1", params={"net_arch": [8192] * 16, "n_critics": 20}),
            "over the limit of 256",
        ),
        (tiny_spec("cem", params={"net_arch": [4096, 4096], "pop_size": 5000}), "over the limit of 256 GB"),
        (tiny_spec(env="rldeck/Bandits-v0", env_args={"n_arms": 10**6}), "n_arms must be from 2 to 100"),
        (
            tiny_spec(env="rldeck/BitFlipping-v0", env_args={"n_bits": 10**10}),
            "n_bits must be from 1 to 1,000",
        ),
        (tiny_spec(seeds=list(range(1001))), "1,000 items at most"),
    ],
    ids=["replay", "networks", "population", "arms", "bits", "seeds"],
)
def test_what_is_too_large_is_refused_before_it_is_queued(client, spec, cause):
    reply = post(client, "/experiments", spec)
    assert (reply.status_code, cause in reply.json()["detail"]) == (422, True), reply.text
