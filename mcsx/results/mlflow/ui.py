"""Start MLflow's UI on loopback, and build links that open it on the right charts."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from typing import Any, NamedTuple

from mcsx.errors import McsxError
from mcsx.results.mlflow.store import QUIET_ENVIRONMENT, Store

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


class View(NamedTuple):
    """`runs` is a search condition."""

    key: str
    label: str
    runs: str
    heading: str
    kind: str
    metrics: tuple[str, ...]


_VIEWS = (
    View(
        "mcsx-runs",
        "The charts",
        "params.combiner != ''",
        "Step = members",
        "LINE",
        ("test/error", "train/diversity", "train/relevancy", "train/redundancy"),
    ),
    View(
        "mcsx-audits",
        "The audits",
        "params.`audit.folds` != ''",
        "Held out",
        "BAR",
        ("held_out/recommended", "held_out/best_single", "gain/mean"),
    ),
    View(
        "mcsx-panels",
        "The panels",
        "params.`consensus.seed` != ''",
        "Held out",
        "BAR",
        ("held_out/consensus", "held_out/vote", "panel/independent_members"),
    ),
)


def _state(view: View) -> dict[str, Any]:
    """MLflow adds a chart for every other metric, below these."""
    common = {"deleted": False, "isGenerated": False, "metricSectionId": view.key, "type": view.kind}
    axes = {"xAxisKey": "step", "xAxisScaleType": "linear", "scaleType": "linear", "lineSmoothness": 0}
    charts = [
        {**common, **axes, "uuid": f"{view.key}-{metric}", "metricKey": metric, "displayName": metric}
        for metric in view.metrics
    ]
    section = {"uuid": view.key, "name": view.heading, "display": True, "isReordered": True}
    return {
        "searchFilter": view.runs,
        "compareRunCharts": charts,
        "compareRunSections": [section | {"columns": 2, "cardHeight": 330}],
        "isAccordionReordered": True,
        "runsHiddenMode": "FIRST_20_RUNS",
    }


def chart_routes(client: Any, experiment_id: str) -> dict[str, str]:
    """By label, what follows the server's address: for runs and for audits, where the experiment has any."""
    from mlflow.exceptions import MlflowException

    plain = f"/#/experiments/{experiment_id}/runs?workflowType=machine_learning&compareRunsMode=CHART"
    routes = {}
    for view in _VIEWS:
        # A store that cannot be written to has the plain link.
        with suppress(MlflowException):
            if client.search_runs([experiment_id], view.runs, max_results=1):
                client.set_experiment_tag(experiment_id, f"mlflow.sharedViewState.{view.key}", json.dumps(_state(view)))
                routes[view.label] = f"{plain}&viewStateShareKey={view.key}"
    return routes or {"The charts": plain}
