"""After installing, compile the kernels and build the charts' script on a second core, while the first run starts."""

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
    """Nothing waits for it: whatever is not ready in time, the run makes for itself."""
    if any(place.exists() for place in drawing.script_places()):
        yield
        return
    status("This is the first run since installing: compiling, and preparing the charts …")
    with subprocess.Popen([sys.executable, "-P", "-m", __name__], stderr=subprocess.DEVNULL) as helper:
        try:
            yield
        finally:
            helper.kill()


def _use_the_default_kernels() -> None:
    features = np.random.default_rng(0).normal(size=(300, 8))
    truth = (features.sum(axis=1) > 0).astype(np.int8)
    members = generate(build(Ensemble, "adaboost", size=20), Training(features, truth, 2, build(Learner, "stump"), 0))
    p = FittedMembers.of(members, np.arange(2), False).predict(features, truth)
    for metric in chosen_metrics("default"):
        metric.measure(Evaluation(p, build(Combiner, "vote"), p))


if __name__ == "__main__":
    _use_the_default_kernels()
    drawing.chart_script()
