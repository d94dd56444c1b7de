"""Joining the other processes of a run that spans several machines."""

from __future__ import annotations

import ipaddress
import os
import re

from jaxnbda.errors import InputError

# The coordinator's port under SLURM is derived from the job id, so that jobs that share a node use different ports.
_FIRST_SLURM_PORT = 61_000
_SLURM_PORT_COUNT = 4_000
_MAX_PORT = 65_535


def join_cluster(coordinator: str | None, process_count: int | None, process_id: int | None) -> None:
    """Initialise jax.distributed. Under SLURM, an argument that is None is taken from the environment.

    Args:
        coordinator: The HOST:PORT on which process 0 listens.
        process_count: The number of processes in the cluster.
        process_id: The index of this process, from 0.
    """
    is_slurm = "SLURM_STEP_NODELIST" in os.environ
    if not is_slurm and None in (coordinator, process_count, process_id):
        raise InputError("--distributed needs SLURM's srun, or else --coordinator, --processes and --process-id.")
    address = validate_address(coordinator or get_slurm_coordinator())

    import jax

    try:
        jax.distributed.initialize(
            address,
            process_count,
            process_id,
            # By default, JAX queries cloud metadata services and binds to every interface.
            cluster_detection_method="slurm" if is_slurm else "deactivate",
            coordinator_bind_address=address,
        )
    except (ValueError, RuntimeError) as error:
        raise InputError(f"Could not join the cluster at {address}: {error}") from error


def get_slurm_coordinator() -> str:
    """Return HOST:PORT for the first node of the step's node list, such as node[007-015,020],other."""
    host = re.sub(r"\[(\d+)[^]]*]", r"\1", os.environ["SLURM_STEP_NODELIST"]).split(",")[0]
    port = _FIRST_SLURM_PORT + int(os.environ["SLURM_JOB_ID"]) % _SLURM_PORT_COUNT
    return f"{host}:{port}"


def validate_address(address: str) -> str:
    """Return `address` if it has a valid port and its host is not a wildcard."""
    host, _, port = address.rpartition(":")
    try:
        is_wildcard = ipaddress.ip_address(host.strip("[]")).is_unspecified
    except ValueError:
        is_wildcard = host in ("", "*", "0")
    if is_wildcard or not port.isdecimal() or not 0 < int(port) <= _MAX_PORT:
        raise InputError(f"--coordinator must name one machine and a port, such as node1:61000, not {address!r}.")
    return address
