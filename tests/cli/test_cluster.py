"""The address of a cluster's coordinator."""

import pytest

from jaxnbda import InputError
from jaxnbda.cli.cluster import get_slurm_coordinator, validate_address


@pytest.mark.parametrize("address", ["0.0.0.0:61000", "[::]:61000", ":61000", "node1", "node1:http"])
def test_validate_address_rejects_wildcard_host_and_invalid_port(address):
    with pytest.raises(InputError, match="one machine and a port"):
        validate_address(address)


@pytest.mark.parametrize(
    ("node_list", "first_node"), [("n1", "n1"), ("n1,m[2-3]", "n1"), ("r[2-3]n[007,009],m", "r2n007")]
)
def test_slurm_coordinator_is_first_node(node_list, first_node, monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NODELIST", node_list)
    monkeypatch.setenv("SLURM_JOB_ID", "4012")
    assert get_slurm_coordinator() == f"{first_node}:61012"
