import pytest

from tests.training import tiny_spec

pytestmark = pytest.mark.local


def test_the_commands_take_a_sweep_from_dry_run_to_deletion(cli, environment, spec_file):
    file = spec_file(tiny_spec(evaluation={"episodes": 1, "every": 0}, sweep={"space": {"gamma": [0.5]}}))
    assert cli("submit", file, "--dry-run", "--json")["runs"] == 1
    sweep_id = cli("submit", file, "--wait", "--json")["id"]
    assert cli("sweep", "list", "--json")[0]["counts"] == {"complete": 1}
    assert "On fresh seeds" in cli("sweep", "confirm", sweep_id, "--seeds", "1", "--wait")
    cli("sweep", "delete", sweep_id)
    assert sweep_id not in cli("sweep", "list")
