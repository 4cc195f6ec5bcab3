"""Speed up the first run after installation, by doing its one-time work in a second process.

The second process compiles the Numba kernels and builds the JavaScript that draws a report's charts.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from mcsx.components import Combiner, Ensemble, Evaluation, Learner, Training
from mcsx.components.registry import build
from mcsx.errors import status
from mcsx.fitting.members import FittedMembers, generate
from mcsx.jobs.run.job import chosen_metrics
from mcsx.results.html import drawing


@contextmanager
def warming_up() -> Iterator[None]:
    """Run this module in a background process while the block runs, unless the charts' script is already built.

    The run never waits for the background process. If a kernel or the script is not ready, the run builds it too.
    """
    if any(path.exists() for path in drawing.script_places()):
        yield
        return
    status("This is the first run since installing, so mcsx is compiling code and preparing its charts …")
    with subprocess.Popen([sys.executable, "-P", "-m", __name__], stderr=subprocess.DEVNULL) as helper:
        try:
            yield
        finally:
            helper.kill()


def _compile_default_kernels() -> None:
    """Measure a small ensemble, so that Numba compiles and caches the kernels that the default metrics use."""
    features = np.random.default_rng(0).normal(size=(300, 8))
    truth = (features.sum(axis=1) > 0).astype(np.int8)
    members = generate(build(Ensemble, "adaboost", size=20), Training(features, truth, 2, build(Learner, "stump"), 0))
    predictions = FittedMembers.of(members, np.arange(2), False).predict(features, truth)
    for metric in chosen_metrics("default"):
        metric.measure(Evaluation(predictions, build(Combiner, "vote"), predictions))


if __name__ == "__main__":
    _compile_default_kernels()
    drawing.chart_script()
