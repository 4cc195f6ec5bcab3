"""The audit's time and memory."""

import subprocess
import sys
from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

import mcsx
from benchmarks.harness import FIRST_RELEASE, ROOT, Row, best_time, checkout, real_data

_TIMED = """
import sys, time, mcsx
p = mcsx.read_predictions(sys.argv[1])
mcsx.audit(p.take_rows(range(300)).first(4), 2)
start = time.perf_counter()
mcsx.audit(p, 5)
print(time.perf_counter() - start)
"""
_PEAK = """
import resource, mcsx
from benchmarks.auditing import related_models
mcsx.audit(related_models(10_000, 10, 1000))
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
"""


def related_models(rows: int, members: int, classes: int) -> mcsx.Predictions:
    """Generate members of unequal skill that share half their noise."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.arange(rows) % classes)
    shared, probabilities = rng.normal(size=(rows, classes)), np.empty((rows, members, classes))
    for member, skill in enumerate(np.linspace(0.8, 1.3, members) * np.sqrt(2 * np.log(classes))):
        logits = shared + rng.normal(size=shared.shape)
        logits[np.arange(rows), y] += 1.4 * skill
        probabilities[:, member] = softmax(logits, axis=1)
    return mcsx.Predictions.from_probabilities(probabilities, y)


def _printed(script: str, folder: object, *arguments: object) -> float:
    """Run a script in a folder. With -c, Python imports the package there in preference to the installed one."""
    command = [sys.executable, "-W", "ignore", "-c", script, *map(str, arguments)]
    return float(subprocess.check_output(command, cwd=str(folder)))


def audit_speed() -> Iterator[Row]:
    answers = real_data("predictions/mmlu-pro-llm-answers.csv")
    with checkout(FIRST_RELEASE) as released:
        ours, theirs = (min(_printed(_TIMED, folder, answers) for _ in range(2)) for folder in (ROOT, released))
    yield Row("`audit`, 28 language models × 11,954 rows", f"mcsx at {FIRST_RELEASE}", ours, theirs, 8)


def audit_growth() -> Iterator[Row]:
    def seconds(rows: int, members: int, **options: object) -> float:
        p = related_models(rows, members, 3)
        return best_time(lambda: mcsx.audit(p, **options), 1)[0]

    seconds(200, 4)  # Loads the libraries.
    small = seconds(5000, 25)
    yield Row("`audit`, 25 members × 40,000 rows", "an eighth of the rows", seconds(40_000, 25), small, 8, True)
    yield Row("`audit`, 200 members × 5,000 rows", "an eighth of the members", seconds(5000, 200), small, 8, True)
    few, many = (seconds(5000, 5 * keep, keep=keep, selectors="greedy") for keep in (5, 20))
    yield Row("`audit` by `greedy`, 20 of 100 members", "5 of 25", many, few, 16, True)
    peak = _printed(_PEAK, ROOT)
    yield Row("`audit`, 10,000 rows × 10 members × 1,000 classes: peak memory", "the limit", peak, 4, 1, True, "GB")
