"""Kernels that are compiled once for each shape, and sharded over the devices of this process."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxnbda.errors import InputError
from jaxnbda.runtime.devices import enable_float64, get_device_count, is_cpu_backend
from jaxnbda.xla_flags import LOOP_FUSION_PASS

Tree = TypeVar("Tree")

# Host threads already use every core, so XLA's own division of operations among threads only slows them.
CPU_COMPILER_OPTIONS: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512, "xla_cpu_multi_thread_eigen": False}
_PARALLELISATION_PASS = "cpu-parallel-task-assigner"
# An option of the next two sets is omitted if the installed XLA lacks it.
# The older CPU emitters and LLVM's lowest optimising level each compile about a third faster, and run as fast.
FAST_COMPILATION_OPTIONS: dict[str, Any] = {"xla_cpu_use_fusion_emitters": False, "xla_backend_optimization_level": 1}
# A loop that calls the library YNNPACK cannot be fused.
LOOP_FUSION_OPTIONS: dict[str, Any] = {"xla_cpu_experimental_ynn_fusion_type": ""}
# A product with a matrix of this size exceeds XLA's default threshold for fusing a loop.
_PROBE_MATRIX_SIZE = 32
# Apple's Metal plugin has no float64, and a TPU emulates it without the bit layout that the kernels rely on.
BACKENDS_WITHOUT_FLOAT64 = ("metal", "mps", "tpu")


def put_on_devices(tree: Tree) -> Tree:
    """Copy arrays that many calls share to every device."""
    _require_float64_backend()
    with enable_float64():
        return jax.device_put(tree, NamedSharding(_get_mesh(), PartitionSpec()) if get_device_count() > 1 else None)


class CompiledKernel:
    """A function of `core` that is called as `kernel(*shared, batch, **static)` in float64, and returns NumPy arrays.

    Each device takes an equal part of the first axis of `batch`. Their results are concatenated along the first axis.

    Args:
        kernel: The traceable function.
        fuse_loops: Whether a CPU compiles each loop over small arrays into one function. See `xla_flags`.
    """

    compilation_count: ClassVar[int] = 0

    def __init__(self, kernel: Callable[..., Any], *, fuse_loops: bool = False) -> None:
        self._kernel = kernel
        self._fuse_loops = fuse_loops
        self._executables: dict[Any, Callable[..., Any]] = {}
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any, **static: Any) -> Any:
        with enable_float64():
            return jax.tree.map(np.asarray, self.get_executable(*arguments, **static)(*arguments))

    def get_executable(self, *arguments: Any, **static: Any) -> Any:
        """Return the executable for these shapes and static values, and compile it on first use."""
        leaves, structure = jax.tree.flatten(arguments)
        signature = structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves), tuple(static.items())
        with self._lock, enable_float64():
            if signature not in self._executables:
                lowered = _lower_kernel(functools.partial(self._kernel, **static), arguments)
                self._executables[signature] = lowered.compile(_get_compiler_options(fuse_loops=self._fuse_loops))
                CompiledKernel.compilation_count += 1
            return self._executables[signature]


def _lower_kernel(kernel: Callable[..., Any], arguments: tuple[Any, ...]) -> jax.stages.Lowered:
    _require_float64_backend()
    if get_device_count() > 1:
        sharded = PartitionSpec("batch")
        in_specs = (*(PartitionSpec() for _ in arguments[:-1]), sharded)
        kernel = jax.shard_map(kernel, mesh=_get_mesh(), in_specs=in_specs, out_specs=sharded, check_vma=False)
    return jax.jit(kernel).lower(*arguments)


@functools.cache
def can_fuse_loops() -> bool:
    """Return whether `fuse_loops` has any effect. It has none if JAX started its backend before jaxnbda's import."""

    def multiply_repeatedly(matrix: jax.Array, count: jax.Array) -> jax.Array:
        return jax.lax.fori_loop(0, count, lambda _, vector: matrix @ vector, matrix[0])

    if not is_cpu_backend():
        return False
    lowered = jax.jit(multiply_repeatedly).lower(np.eye(_PROBE_MATRIX_SIZE), 0)
    return "xla_cpu_small_call" in (lowered.compile(_get_compiler_options(fuse_loops=True)).as_text() or "")


@functools.cache
def _get_compiler_options(*, fuse_loops: bool) -> dict[str, Any] | None:
    if not is_cpu_backend():
        return None
    disabled_passes = [_PARALLELISATION_PASS] if fuse_loops else [_PARALLELISATION_PASS, LOOP_FUSION_PASS]
    optional = FAST_COMPILATION_OPTIONS | (LOOP_FUSION_OPTIONS if fuse_loops else {})
    supported = {name: value for name, value in optional.items() if _is_option_supported(name, value)}
    return CPU_COMPILER_OPTIONS | supported | {"xla_disable_hlo_passes": ",".join(disabled_passes)}


@functools.cache
def _is_option_supported(name: str, value: Any) -> bool:
    try:
        jax.jit(lambda: 0).lower().compile({name: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True


def _require_float64_backend() -> None:
    backend = jax.default_backend()
    if backend.lower() in BACKENDS_WITHOUT_FLOAT64:
        raise InputError(
            f"JAX's backend {backend!r} has no native float64, which jaxnbda needs. "
            "Set the environment variable JAX_PLATFORMS=cpu, or use an NVIDIA GPU."
        )


@functools.cache
def _get_mesh() -> Mesh:
    return Mesh(np.array(jax.local_devices()), ("batch",))
