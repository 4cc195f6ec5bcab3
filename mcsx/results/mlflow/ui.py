"""Start MLflow's UI on loopback, and build links that open it on the right charts."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from typing import Any

from mcsx.errors import McsxError
from mcsx.results.mlflow.internals import View, charts_route, save_view
from mcsx.results.mlflow.process import QUIET_ENVIRONMENT
from mcsx.results.mlflow.store import Store

HOST = "127.0.0.1"
# The UI needs neither MLflow's background jobs, which start many processes, nor its online catalogue of models.
_MINIMAL_SERVER = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_MODEL_CATALOG_URI": ""}


def free_port(wanted: int | None) -> int:
    """Return the wanted port if it is free. With no preference, return 5000 if it is free, or else any free port."""
    for port in (5000, 0) if wanted is None else (wanted,):
        with suppress(OSError, OverflowError), socket.create_server((HOST, port)) as probe:
            return probe.getsockname()[1]
    raise McsxError(f"Port {wanted} cannot be used. Give another with --port.")


def _is_up(port: int) -> bool:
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
    """Run MLflow's server on `port` during the block, and then stop it with all its workers."""
    import psutil

    command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", store.uri]
    command += ["--host", HOST, "--port", str(port), "--workers", "1"]
    if store.file:
        command += ["--artifacts-destination", store.artifact_root]
    # PATH is emptied, because MLflow contacts the Docker daemon and other services if it finds their clients there.
    environment = {**QUIET_ENVIRONMENT, **_MINIMAL_SERVER, **os.environ, "PATH": os.path.join(os.devnull, "nothing")}
    with tempfile.TemporaryFile() as log:
        server = psutil.Popen(command, env=environment, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + 180
            while not _is_up(port):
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


# The views that `mcsx ui` links to, by the label of the link.
_VIEWS = {
    "The charts": View(
        key="mcsx-runs",
        runs="params.combiner != ''",
        heading="Step = members",
        chart_type="LINE",
        metrics=(
            "test/error",
            "test/independent_error",
            "test/member_error",
            "train/diversity",
            "train/relevancy",
            "train/redundancy",
        ),
    ),
    "The audits": View(
        key="mcsx-audits",
        runs="params.`audit.folds` != ''",
        heading="Held out",
        chart_type="BAR",
        metrics=("held_out/recommended", "held_out/best_single", "gain/mean"),
    ),
    "The panels": View(
        key="mcsx-panels",
        runs="params.`consensus.seed` != ''",
        heading="Held out",
        chart_type="BAR",
        metrics=("held_out/consensus", "held_out/vote", "panel/independent_members"),
    ),
}


def chart_routes(client: Any, experiment_id: str) -> dict[str, str]:
    """Save a view with preset charts in MLflow for each kind of mcsx result that the experiment contains.

    Return a dict that maps the text of a link to the relative URL that opens that view.
    """
    from mlflow.exceptions import MlflowException

    routes = {}
    for label, view in _VIEWS.items():
        # A read-only store cannot save a view, and gets the plain link.
        with suppress(MlflowException):
            if client.search_runs([experiment_id], view.runs, max_results=1):
                routes[label] = save_view(client, experiment_id, view)
    return routes or {"The charts": charts_route(experiment_id)}
