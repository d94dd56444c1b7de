"""Network-based diffusion analysis on JAX.

The public names are listed in `__init__.pyi`, where editors and type checkers find them. Each is imported on first
use, so that the command line starts without JAX or pandas.
"""

import lazy_loader

from jaxnbda import xla_flags

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

xla_flags.raise_loop_fusion_threshold()
