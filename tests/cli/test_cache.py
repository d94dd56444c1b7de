"""The persistent compilation cache of the command line."""

import os
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

from jaxnbda.cli import cache


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME is a convention of Linux")
def test_enable_cache_uses_private_directory_or_none(tmp_path, monkeypatch):
    def select_cache_directory(**environment):
        monkeypatch.setattr(os, "environ", environment)
        with warnings.catch_warnings():
            cache.enable_cache()
        return environment.get("JAX_COMPILATION_CACHE_DIR")

    (tmp_path / "file").touch()
    assert select_cache_directory(XDG_CACHE_HOME=str(tmp_path / "file")) is None
    assert select_cache_directory(XDG_CACHE_HOME=str(tmp_path), JAX_COMPILATION_CACHE_DIR="custom") == "custom"
    assert Path(select_cache_directory(XDG_CACHE_HOME=str(tmp_path))).stat().st_mode & 0o777 == 0o700
    monkeypatch.setattr(os, "getuid", lambda: tmp_path.stat().st_uid + 1)
    assert select_cache_directory(XDG_CACHE_HOME=str(tmp_path)) is None


def test_truncated_cache_entry_is_rewritten_and_others_are_kept(tmp_path):
    script = """
import os, pathlib
from jaxnbda.cli import cache
cache.enable_cache()
import jax, numpy as np
for size in (2, 3):
    jax.jit(jax.numpy.sin)(np.ones(size))
damaged, intact = pathlib.Path(os.environ["JAX_COMPILATION_CACHE_DIR"]).glob("*-cache")
damaged.write_bytes(damaged.read_bytes()[:100])
os.utime(intact, (0, 0))
jax.clear_caches()
for size in (2, 3):
    jax.jit(jax.numpy.sin)(np.ones(size))
print(damaged.stat().st_size > 100, intact.stat().st_mtime)
"""
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path), "JAX_PLATFORMS": "cpu"}
    process = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert (process.stdout, process.stderr) == ("True 0.0\n", "")
