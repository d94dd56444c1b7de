"""The life cycle of the command-line process: start-up, interruption and exit."""

from __future__ import annotations

import contextlib
import gc
import os
import sys
import threading
import traceback
from collections.abc import Callable
from typing import NoReturn

from jaxnbda.report.staging import SWAP_LOCK

INTERRUPTED_STATUS = 130
# Imports create about a million long-lived objects, which the default threshold makes the collector scan repeatedly.
_GC_THRESHOLD = 200_000
_POLL_SECONDS = 0.1


def run_and_exit(command: Callable[[], int]) -> NoReturn:
    """Run `command` on a worker thread, and exit with the status that it returns.

    Python handles SIGINT only on the main thread and only between calls, and one XLA call can block for seconds.
    """
    gc.set_threshold(_GC_THRESHOLD)
    for stream in (sys.stdout, sys.stderr):
        # On Windows, a redirected stream uses a code page that cannot encode every id.
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = 1

    def run_worker() -> None:
        nonlocal status
        try:
            status = command()
        except SystemExit as request:  # typer raises this on a broken pipe
            status = request.code if isinstance(request.code, int) else 1
        except Exception:
            traceback.print_exc()

    worker = threading.Thread(target=run_worker, name="command", daemon=True)
    try:
        worker.start()
        while worker.is_alive():
            worker.join(_POLL_SECONDS)
    except KeyboardInterrupt:
        SWAP_LOCK.acquire()  # Wait until the files of an output directory are completely replaced.
        print("\nInterrupted.", file=sys.stderr)
        _exit_now(INTERRUPTED_STATUS)
    if status:
        _exit_now(status)
    gc.freeze()  # Skip the collection of those long-lived objects at interpreter shutdown.
    sys.exit(0)


def _exit_now(status: int) -> NoReturn:
    """Exit without waiting for running threads or for the other processes of a cluster."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()
    os._exit(status)
