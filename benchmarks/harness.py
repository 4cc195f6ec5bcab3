"""Timing, test data and the shape of a row."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
FIRST_RELEASE = "1ec2505"


@dataclass
class Row:
    """One benchmark. `target` is the minimum speed-up over the baseline, or with `at_most` the maximum cost ratio."""

    work: str
    baseline: str
    ours: float
    theirs: float
    target: float
    at_most: bool = False
    unit: str = "s"

    def __str__(self) -> str:
        ratio = self.ours / self.theirs if self.at_most else self.theirs / self.ours
        met = ratio <= self.target if self.at_most else ratio >= self.target
        shown = f"{ratio:,.0f}" if ratio >= 100 else f"{ratio:.3g}"
        cells = (
            self.work,
            self.baseline,
            f"{self.ours:.3g} {self.unit}",
            f"{self.theirs:.3g} {self.unit}",
            f"{shown}× {'the cost' if self.at_most else 'faster'}",
            f"{'≤' if self.at_most else '≥'} {self.target:,g}×{'' if met else ', **missed**'}",
        )
        return f"| {' | '.join(cells)} |"


def real_data(name: str) -> Path:
    """Return the path of a file of real data, which is not part of the repository."""
    path = Path(os.environ.get("MCSX_DATA", ROOT.parent / "shared" / "data"), name)
    if not path.exists():
        sys.exit(f"This benchmark needs {name}. Set MCSX_DATA to the folder that holds it.")
    return path


@contextmanager
def checkout(commit: str | None) -> Iterator[Path]:
    """Copy the package at a commit, or the working tree for None, to a new folder without compiled files."""
    parts = ["mcsx", "conf", "hydra_plugins"]
    with tempfile.TemporaryDirectory() as folder:
        if commit:
            archive = subprocess.check_output(["git", "archive", commit, *parts], cwd=ROOT)
            subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        else:
            for part in parts:
                shutil.copytree(ROOT / part, Path(folder, part), ignore=shutil.ignore_patterns("__pycache__"))
        yield Path(folder)


def best_time(work: Callable[[], Any], repeats: int = 5) -> tuple[float, Any]:
    """Return the time of the fastest of several calls, which excludes compilation, and the call's result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def noisy_labels(rows: int, members: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Generate members that copy the true label on 60% of rows and guess on the rest."""
    rng = np.random.default_rng(0)
    dtype = np.int8 if classes < 128 else np.int16
    y, labels = rng.integers(classes, size=rows, dtype=dtype), np.empty((rows, members), dtype)
    for first in range(0, rows, 10_000):
        block = labels[first : first + 10_000]
        block[:] = rng.integers(classes, size=block.shape, dtype=dtype)
        np.copyto(
            block,
            y[first : first + 10_000, None],
            where=rng.integers(10, size=block.shape, dtype=np.int8) < 6,
        )
    return labels, y


def print_tables(*tables: Callable[[], Iterable[str]]) -> None:
    """Print the tables that the command line names, or all of them. Each table is a function that yields its lines."""
    by_name = {table.__name__: table for table in tables}
    if set(sys.argv[1:]) - set(by_name):
        sys.exit(f"Choose from: {', '.join(by_name)}.")
    for name in sys.argv[1:] or by_name:
        for line in by_name[name]():
            print(line, flush=True)
        print()
