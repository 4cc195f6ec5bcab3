"""MLflow's UI on loopback, with as little running beside it as MLflow allows."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection

from mcsx.errors import McsxError
from mcsx.tracking.store import QUIET_ENVIRONMENT, Store

HOST = "127.0.0.1"
_LEAN = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_MODEL_CATALOG_URI": ""}


def free_port(wanted: int | None) -> int:
    """`wanted`, which must be free; by default 5000, or any that is."""
    for port in (5000, 0) if wanted is None else (wanted,):
        with suppress(OSError, OverflowError), socket.create_server((HOST, port)) as probe:
            return probe.getsockname()[1]
    raise McsxError(f"Port {wanted} cannot be used. Give another with --port.")


def _answers(port: int) -> bool:
    connection = HTTPConnection(HOST, port, timeout=2)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


@contextmanager
def serving(store: Store, port: int) -> Iterator[subprocess.Popen[bytes]]:
    """A server that answers on `port`, stopped with all its workers when the block ends."""
    import psutil

    command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", store.uri]
    command += ["--host", HOST, "--port", str(port), "--workers", "1"]
    if store.file:
        command += ["--artifacts-destination", store.artifact_root]
    # MLflow calls on the Docker daemon, and on other programs, if it finds their clients on the path.
    environment = {**QUIET_ENVIRONMENT, **_LEAN, **os.environ, "PATH": os.path.join(os.devnull, "nothing")}
    with tempfile.TemporaryFile() as log:
        server = psutil.Popen(command, env=environment, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + 180
            while not _answers(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise McsxError(f"MLflow's server did not start: {log.read().decode(errors='replace')[-600:]}")
                time.sleep(0.2)
            yield server
        finally:
            with suppress(psutil.NoSuchProcess):
                for process in (*server.children(recursive=True), server):
                    with suppress(psutil.NoSuchProcess):
                        process.terminate()
            server.wait()
