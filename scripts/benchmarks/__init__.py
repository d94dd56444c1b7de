"""The modules of scripts/benchmark."""

import sys
from pathlib import Path

SCRIPTS_DIRECTORY = Path(__file__).resolve().parents[1]
# The benchmarks use the simulated studies of the experiments.
sys.path.insert(0, str(SCRIPTS_DIRECTORY.parent / "experiments"))
