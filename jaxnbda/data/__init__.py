"""Validated records of a diffusion, built from files, DataFrames and arrays and matched by id.

Every diffusion has one axis, which is either time or the order of acquisition. A variable named `time`, `after` or
`until` holds values on that axis, whichever it is. Nothing here imports JAX.
"""
