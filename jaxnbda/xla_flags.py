"""The one XLA setting that has no compile option, and so must be in the environment before JAX starts its backend.

On a CPU, XLA dispatches each operation of a loop separately, which costs more than the arithmetic of a small study. Its
pass `LOOP_FUSION_PASS` instead compiles a whole loop into one function, if an iteration accesses few enough bytes.
"""

import os

LOOP_FUSION_PASS = "small-while-loop-hoisting"
MAX_FUSED_LOOP_BYTES = 4 << 20


def raise_loop_fusion_threshold() -> None:
    """Extend XLA_FLAGS, unless the user has set the backend's extra options.

    A fused loop has no fast product of large matrices, so the pass is disabled except in kernels that enable it.
    """
    user_flags = os.environ.get("XLA_FLAGS", "")
    is_file_name = user_flags and not user_flags.lstrip().startswith("-")
    if "xla_backend_extra_options" not in user_flags and not is_file_name:
        os.environ["XLA_FLAGS"] = (
            f"--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold={MAX_FUSED_LOOP_BYTES} "
            f"--xla_disable_hlo_passes={LOOP_FUSION_PASS} {user_flags}"
        ).strip()
