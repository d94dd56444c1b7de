"""Batched maximisation and profile limits."""
