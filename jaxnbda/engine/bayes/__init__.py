"""Bayesian fits: the arrays of a posterior, its sampling, and the comparison of models."""
