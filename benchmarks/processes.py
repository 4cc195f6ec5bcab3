"""Growth of time and memory with the number of rows, each in a process of its own."""

import json
import subprocess
import sys
import threading
from collections.abc import Iterator

import psutil

import mcsx
from benchmarks.harness import Row, best_time, noisy_labels


def _seconds_and_gigabytes(rows: int) -> tuple[float, float]:
    """Measure the time, and the peak resident memory in addition to what the input itself takes."""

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
    yield Row(
        "the same task: memory in addition to the input", "a tenth of the rows", large[1], small[1], 10, True, "GB"
    )
    yield Row("the same task: memory in addition to the input", "the limit", large[1], 4, 1, True, "GB")


if __name__ == "__main__":
    print(json.dumps(_seconds_and_gigabytes(int(sys.argv[1]))))
