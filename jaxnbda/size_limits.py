"""The largest input that is accepted. docs/performance.md states these values."""

from __future__ import annotations

from jaxnbda.errors import InputError

MAX_INPUT_SIZES = {
    "animals": 20_000,
    "groups": 5_000_000,
    "events": 20_000,
    "replicates": 1_000_000_000,
    "raw fits": 100_000_000,
    "cut-offs": 2_000,
    "simulated animals": 200_000_000,
    "models": 500_000,
    "sampled models": 500,
    "ordered pairs in uncertain networks": 250_000,
    "iterations of all chains": 10_000_000,
    "iterations times intercepts and uncertain edges": 100_000_000,
    "events in an unordered tie": 12,
    "levels of random effects": 2_000,
    "events times levels of random effects": 4_000_000,
    "events in an unordered tie under a transmission rule": 10,
}


def require_within_limit(count: int, quantity: str, location: str = "") -> None:
    """Raise InputError if `count` exceeds its maximum. Call this before allocating an array of that size.

    Args:
        count: The size of the input.
        quantity: A key of MAX_INPUT_SIZES.
        location: The prefix of the message, such as a file name.
    """
    maximum = MAX_INPUT_SIZES[quantity]
    if count > maximum:
        prefix = f"{location}: " if location else ""
        raise InputError(f"{prefix}{count:,} {quantity} is past the limit of {maximum:,}.")
