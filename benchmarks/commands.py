"""Whole commands, beside the same commands in earlier releases."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.harness import FIRST_RELEASE, Row, best_time, checkout, real_data

LAST_RELEASE = "a5f16c1"
# No tracked run can be faster than these imports.
IMPORTS = "import mlflow, sklearn.ensemble"
SMALL_JOB = ("ensemble.size=20", "protocol.repeats=2", "metrics=study")
# Logs copies of a sweep's results under new ids and seeds, which is quicker than making 300.
_MULTIPLY = """
from pathlib import Path
from mcsx.results.result import Result
from mcsx.results.mlflow.runs import log_saved
from mcsx.results.mlflow.store import Store
store, folders = Store("many.db"), [path.parent for path in sorted(Path("sweep").glob("*/summary.json"))]
for number in range(300):
    result = Result.load(folders[number % len(folders)])
    result.id = f"copy-{number}"
    result.data["name"] = result.data["fingerprint"] = f"table {number // len(folders)}"
    result.name = f"{result.method} on {result.data['name']}"
    result.save("copy", {})
    log_saved(store, "mcsx", result, Path("copy"))
"""


class Install:
    """One version, with a working folder and a cache of its own."""

    def __init__(self, source: Path) -> None:
        self.folder = source / "work"
        self.folder.mkdir()
        self.environment = os.environ | {"PYTHONPATH": str(source), "XDG_CACHE_HOME": str(self.folder / "cache")}
        self.environment |= {"MLFLOW_TRACKING_URI": "", "PYTHONDONTWRITEBYTECODE": ""}
        self.environment["MLFLOW_DISABLE_TELEMETRY"] = "true"

    def python(self, *arguments: str) -> None:
        command = [sys.executable, *arguments]
        subprocess.run(command, cwd=self.folder, env=self.environment, check=True, capture_output=True)

    def seconds(self, *arguments: str, repeats: int = 1) -> float:
        return best_time(partial(self.python, "-m", "mcsx", *arguments), repeats)[0]

    def seconds_a_job(self, *arguments: str) -> float:
        """Return a sweep's mean time per job, from the first job's line of output to the last one."""
        command = [sys.executable, "-m", "mcsx", "-m", *arguments]
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, cwd=self.folder, env=self.environment, text=True, **pipes) as sweep:
            ends = [time.perf_counter() for line in sweep.stderr if line.startswith("[job")]
        return (ends[-1] - ends[0]) / (len(ends) - 1)


def _cost_over_imports(versions: dict[str, Install], repeats: int = 5) -> Iterator[Row]:
    """Time each version's uncached default command against the imports that it cannot avoid."""
    uncached = ("-m", "mcsx", "cache.enabled=false")
    for version in versions.values():
        # The first run creates the store, the bytecode and the compiled kernels.
        version.python(*uncached)
    calls = {name: partial(version.python, *uncached) for name, version in versions.items()}
    calls[IMPORTS] = partial(next(iter(versions.values())).python, "-c", IMPORTS)
    times: dict[str, list[float]] = {name: [] for name in calls}
    # The commands take turns, so that a change in the machine's load affects them all.
    for _ in range(repeats):
        for name, call in calls.items():
            times[name].append(best_time(call, repeats=1)[0])
    for name in versions:
        work = f"the default command with the cache off, {name}"
        yield Row(work, f"`{IMPORTS}`", min(times[name]), min(times[IMPORTS]), 2, at_most=True)
    now, released = (min(times[name]) for name in versions)
    yield Row("the default command with the cache off", f"mcsx at {LAST_RELEASE}", now, released, 1.1, at_most=True)


def commands() -> Iterator[Row]:
    letter = ("dataset=file", f"dataset.path={real_data('tables/letter.csv.gz')}")
    sweep = ("ensemble=adaboost,bagging", "combiner=vote,sum,product,median,min", *SMALL_JOB, "out=sweep")
    with ExitStack() as stack:
        ours, theirs = (Install(stack.enter_context(checkout(commit))) for commit in (None, FIRST_RELEASE))

        def row(work: str, target: float, timed: Callable[[Install], float]) -> Row:
            return Row(work, f"mcsx at {FIRST_RELEASE}", timed(ours), timed(theirs), target)

        yield row("the first run after installing", 1.5, lambda version: version.seconds())
        yield row("the default command", 1.4, lambda version: version.seconds(repeats=3))
        last_release = Install(stack.enter_context(checkout(LAST_RELEASE)))
        yield from _cost_over_imports({"now": ours, f"at {LAST_RELEASE}": last_release})
        yield row("a small job of a sweep", 3, lambda version: version.seconds_a_job(*sweep))
        ours.python("-c", _MULTIPLY)
        compare = ("compare", "--uri", str(ours.folder / "many.db"))
        yield row("`mcsx compare`, 300 runs", 10, lambda version: version.seconds(*compare))
        yield row("the default run on `letter`, 20,000 rows", 3, lambda version: version.seconds(*letter))
