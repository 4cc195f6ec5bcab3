"""Whole processes: the default command, and growth with the number of rows."""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import psutil

import mcsx
from benchmarks.harness import Row, best_time, noisy_labels


def command() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        environment = {
            **os.environ,
            "XDG_CACHE_HOME": folder,
            "MLFLOW_TRACKING_URI": "",
            "PYTHONDONTWRITEBYTECODE": "",
        }

        def python(*arguments: str) -> None:
            subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True)

        python("-m", "mcsx")
        with closing(sqlite3.connect(Path(folder, "mlflow.db"))) as store:
            (points,) = store.execute("select count(*) from metrics").fetchone()
        theirs, _ = best_time(lambda: python(str(Path(__file__).with_name("bare_run.py")), str(points)), 3)
        for title, options in (("warm caches", []), ("fitting afresh", ["cache.enabled=false"])):
            ours, _ = best_time(lambda options=options: python("-m", "mcsx", *options), 3)
            yield Row(
                f"the default command, {title}",
                f"imports, the store and {points:,} points",
                ours,
                theirs,
                2,
                True,
            )


def _seconds_and_gigabytes(rows: int) -> tuple[float, float]:
    """The memory is the resident peak beyond what the process held with the input alone."""

    def work(labels: object, y: object) -> None:
        p = mcsx.Predictions.from_labels(labels, y)
        mcsx.decompose(p, 2), mcsx.diversity(p), mcsx.combine(p, "vote")

    work(*noisy_labels(2000, 10, 2))
    given, process, done = noisy_labels(rows, 1000, 2), psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.005):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch).start()
    try:
        seconds, _ = best_time(lambda: work(*given), 2)
    finally:
        done.set()
    return seconds, (max(sizes) - sizes[0]) / 1e9


def scale() -> Iterator[Row]:
    small, large = (
        json.loads(subprocess.check_output([sys.executable, "-m", "benchmarks.processes", str(rows)]))
        for rows in (100_000, 1_000_000)
    )
    work = "`from_labels`, `decompose` to order 2, `diversity` and `combine`, 1,000 × 1,000,000"
    yield Row(work, "a tenth of the rows", large[0], small[0], 12, True)
    yield Row("its memory beyond the input", "a tenth of the rows", large[1], small[1], 10, True, "GB")
    yield Row("its memory beyond the input", "the limit", large[1], 4, 1, True, "GB")


if __name__ == "__main__":
    print(json.dumps(_seconds_and_gigabytes(int(sys.argv[1]))))
