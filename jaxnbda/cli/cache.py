"""JAX's persistent compilation cache. It is process-wide, so only the command line enables it."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import warnings
from pathlib import Path
from typing import Any

import platformdirs

# JAX issues these warnings and then compiles as if there were no cache.
READ_WARNING = "Error reading persistent compilation cache entry for '([^']*)'"
WRITE_WARNING = "Error writing persistent compilation cache"


def enable_cache() -> None:
    """Set the variables that JAX reads when it is imported, except those that the user has set."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        with contextlib.suppress(OSError, RuntimeError):  # without a cache directory, every run compiles
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(create_private_directory())
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    warnings.filterwarnings("ignore", WRITE_WARNING)
    warnings.filterwarnings("always", READ_WARNING)
    show_warning = warnings.showwarning

    def handle_warning(message: Warning | str, *details: Any, **keywords: Any) -> None:
        if match := re.match(READ_WARNING, str(message)):
            with contextlib.suppress(ImportError, KeyError, OSError):
                delete_damaged_entries(Path(os.environ["JAX_COMPILATION_CACHE_DIR"]), module_name=match[1])
        else:
            show_warning(message, *details, **keywords)

    warnings.showwarning = handle_warning


def create_private_directory() -> Path:
    """Create the cache directory. It holds executable code, so only its owner may write to it."""
    directory = platformdirs.user_cache_path("jaxnbda", appauthor=False)
    if not directory.is_absolute():
        raise NotADirectoryError(f"The cache directory {directory} is not an absolute path.")
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    if hasattr(os, "getuid") and directory.stat().st_uid != os.getuid():
        raise PermissionError(f"The cache directory {directory} belongs to another user.")
    directory.chmod(0o700)
    return directory


def delete_damaged_entries(directory: Path, module_name: str) -> None:
    """Delete the entries of an XLA module that fail to decompress, since JAX never overwrites an entry.

    JAX's warning names only the module, which has an entry for each shape. Its write is not atomic, so a killed run
    can leave a truncated entry.
    """
    from jax._src.compilation_cache import decompress_executable

    for path in directory.glob(f"{glob.escape(module_name)}-*-cache"):
        entry = path.read_bytes()
        try:
            decompress_executable(entry)
        except Exception:  # the class depends on the compression library that JAX found
            path.unlink()
