"""Reference implementations, invented studies and input files that several test modules use."""

from pathlib import Path

R_INPUT_DIRECTORY = Path(__file__).with_name("r_inputs")
