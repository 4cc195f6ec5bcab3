"""Data and shortcuts shared by the tests."""

import os
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from math import log2
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import mcsx
import mcsx.toolkit
from mcsx.maths.pooling.voting import softmax

ROOT = Path(__file__).resolve().parent.parent
# A quick run. A test can override any of these, because the last value given for a key wins.
SMALL = ("dataset=iris", "ensemble.size=6", "protocol.repeats=1", "metrics=error")
UNTRACKED = "tracking.enabled=false"


def shared(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the real data set {name} is not beside the checkout")
    return path


def labelled(rows=200, members=5, classes=3, seed=0, abstain=0.0, **options):
    """Generate members of unequal skill that tend to fail on the same rows."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(rows) % classes)
    knows = rng.random((rows, members)) + rng.random((rows, 1)) < np.linspace(0.8, 1.3, members)
    labels = np.where(knows, y[:, None], rng.integers(classes, size=(rows, members))).astype(float)
    labels[rng.random(labels.shape) < abstain] = np.nan
    return mcsx.Predictions.from_labels(labels, y, **options)


def soft(rows=200, members=5, classes=3, seed=0, **options):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(rows) % classes)
    logits = 1.2 * np.eye(classes)[y][:, None] + rng.normal(size=(rows, members, classes))
    return mcsx.Predictions.from_probabilities(softmax(logits), y, np.arange(classes), **options)


def check_stages_multiply_to(model, X, y):
    model.fit(X[::2], y[::2])
    p, own = mcsx.Predictions.from_estimator(model, X[1::2], y[1::2]), model.predict_proba(X[1::2])
    assert p.stages
    assert p.n_members > 2
    np.testing.assert_allclose(softmax(np.log(p.probabilities).sum(axis=1)), own, atol=1e-5)
    np.testing.assert_allclose(mcsx.toolkit.build(mcsx.Combiner, "product").probabilities(p), own, atol=1e-5)
    return p


@dataclass
class Faulty(mcsx.Combiner):
    name = "faulty"

    def support(self, p):
        raise RuntimeError("oops")


def literal_entropy(*columns):
    counts = Counter(zip(*(np.asarray(column).tolist() for column in columns), strict=True))
    total = sum(counts.values())
    return -sum(count / total * log2(count / total) for count in counts.values())


def plugin_of(*classes, **hooks):
    for kind in {cls.kind for cls in classes}:
        hooks[f"mcsx_{kind}s"] = lambda kind=kind: [cls for cls in classes if cls.kind == kind]
    return SimpleNamespace(**{name: mcsx.hookimpl(function) for name, function in hooks.items()})


def package_on_path(folder, name, source):
    """Write a one-module plugin as pip would install it, and return the environment that finds it."""
    module = name.replace("-", "_")
    info = folder / f"{module}-1.0.dist-info"
    info.mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[mcsx]\nplugin = {module}\n")
    (folder / f"{module}.py").write_text(source)
    return {"PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}


def start(*arguments, environment=None):
    """Start the command line in its own process group."""
    return subprocess.Popen(
        [sys.executable, "-m", "mcsx", *map(str, arguments)],
        env={**os.environ, **(environment or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        # A shell's background job ignores Ctrl-C, and its children would too.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def finish(process, status=0):
    try:
        output = process.communicate(timeout=400)[0]
    finally:
        process.kill()
    assert process.returncode == status, output
    assert "Traceback" not in output, output
    return output


def wait_for(condition, process):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


@contextmanager
def model_server(*arguments):
    """Run `mlflow models serve` with these arguments on a free local port, and yield the server's address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "mlflow", "models", "serve", *arguments, "--host=127.0.0.1", f"--port={port}"]
    # MLflow starts uvicorn by its name.
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def is_listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    # pytest shows the server's output if the test fails.
    with subprocess.Popen(command, env=environment, start_new_session=True) as server:
        try:
            wait_for(is_listening, server)
            yield f"127.0.0.1:{port}"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def query(sql, store="mlflow.db"):
    with closing(sqlite3.connect(store, timeout=60)) as connection:
        return connection.execute(sql).fetchall()


def statuses(store="mlflow.db"):
    return Counter(status for (status,) in query("select status from runs", store))
