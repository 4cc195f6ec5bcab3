"""A worker process must not outlive the process that it works for."""

import functools
import os
import threading
import time
from contextlib import suppress


@functools.cache
def end_with(pid: int) -> None:
    """For a worker on the same machine as that process."""
    import psutil

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            owner = psutil.Process(pid)
            while owner.is_running() and owner.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    if pid != os.getpid():
        threading.Thread(target=watch, daemon=True).start()
