"""Simulation of diffusions and of edge weights."""
