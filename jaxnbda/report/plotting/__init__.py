"""Shared parts of the figures."""
