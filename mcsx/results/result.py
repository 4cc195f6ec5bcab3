"""Define `Result`, and save and load its files."""

import math
import pkgutil
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mcsx.components import Meaning
from mcsx.errors import McsxError
from mcsx.predictions.frames import Tabular
from mcsx.results.files import (
    BY_ROUND,
    PROFILES,
    SUMMARY,
    Files,
    csv_text,
    json_text,
    read_json,
    read_records,
    records_text,
    table_file,
)
from mcsx.results.folders import write_result
from mcsx.results.html.page import Page

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
# The subfolder of a sweep's folder that holds the jobs of earlier sweeps.
EARLIER_JOBS = "earlier_jobs"
CURVE_FILES = (BY_ROUND, PROFILES)
# For each kind of result whose page can be rebuilt from its files: the function that builds it, as "module:name".
PAGE_BUILDERS: dict[str, str] = {}
_PLAIN_FIELDS = (
    "kind",
    "id",
    "name",
    "method",
    "command",
    "config",
    "versions",
    "data",
    "headline",
    "notes",
)


@dataclass(frozen=True)
class Band:
    """A curve with its mean and standard deviation over the trials, as held in `Result.curves`.

    Attributes
    ----------
    axis : str
        The name of the x axis, such as "round".
    x, mean, std : ndarray
        The x values, and the mean and standard deviation at each of them.
    n : ndarray
        The number of trials that have a value at each x.
    """

    axis: str
    x: np.ndarray
    mean: np.ndarray
    std: np.ndarray
    n: np.ndarray


@dataclass(repr=False)
class Result(Tabular):
    """The stored result of `mcsx.run`, `mcsx.audit` or `mcsx.consensus`.

    An undefined value is NaN. In a notebook, the result of a run shows its report.

    Attributes
    ----------
    kind : {"run", "audit", "consensus", "monitor"}
        The kind of job that produced it.
    id, name : str
        A unique id, and the title that reports and MLflow show.
    method : str
        The components, with the options that differ from their defaults, such as "bagging(size=20)/stump/vote".
    command : str
        The command or Python call that repeats the job.
    config, versions, data : dict
        All the options that were used, the libraries' versions, and the data's shape and fingerprints.
    metrics : dict of str to float
        Each metric's final value, averaged over the trials.
    trials : dict of str to list of float
        Each metric's final value in each trial.
    meanings : dict of str to Meaning
        Each metric's unit, and whether lower or higher is better.
    curves : dict of str to Band
        The curves, by metric name, such as "test/error".
    tables : dict of str to list of dict
        The rows of each table, by name.
    headline : list of str
        The names of the metrics to show first.
    notes, files : list of str
        The warnings raised during the job, and the paths of the saved files.
    """

    kind: str
    id: str
    name: str
    method: str
    command: str
    config: dict[str, Any]
    versions: dict[str, str]
    data: dict[str, Any]
    metrics: dict[str, float] = field(default_factory=dict)
    trials: dict[str, list[float]] = field(default_factory=dict)
    meanings: dict[str, Meaning] = field(default_factory=dict)
    curves: dict[str, Band] = field(default_factory=dict)
    tables: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    headline: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)

    def spread(self, name: str) -> float:
        """Return the standard deviation of a metric, such as "test/error", over the trials (train/test splits).

        If the metric is a curve over the number of members, its last value is used.
        """
        values = [value for value in self.trials.get(name, ()) if not math.isnan(value)]
        return float(np.std(values, ddof=1)) if len(values) > 1 else math.nan

    @property
    def findings(self) -> list[str]:
        """The sentences at the top of a run's report. For an audit or a consensus, call its own `findings` method."""
        page = self._page()
        return page.findings if page else []

    def _curve_rows(self) -> list[tuple[Any, ...]]:
        return [
            (name, band.axis, *point)
            for name, band in self.curves.items()
            for point in zip(band.x.tolist(), band.mean.tolist(), band.std.tolist(), band.n.tolist(), strict=True)
            if point[-1] > 0  # Leave out the points that no trial measured.
        ]

    def to_frame(self) -> "pd.DataFrame":
        """Return a data frame with a row for each metric. A metric that is a curve is given by its final value."""
        import pandas as pd

        rows = [(name, value, self.spread(name), self.meanings[name].unit) for name, value in self.metrics.items()]
        return pd.DataFrame(rows, columns=["metric", "mean", "std", "unit"]).set_index("metric")

    def curves_frame(self) -> "pd.DataFrame":
        """Return all the curves as a data frame, with a row for each point."""
        import pandas as pd

        return pd.DataFrame(self._curve_rows(), columns=["metric", "axis", "x", "mean", "std", "n"])

    def _caption(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"Result({self.name!r}, {len(self.metrics)} metrics)"

    def _repr_html_(self) -> str:
        page = self._page()
        return page.notebook_html() if page else super()._repr_html_()

    def _page(self) -> Page | None:
        builder = PAGE_BUILDERS.get(self.kind)
        return pkgutil.resolve_name(builder)(self) if builder else None

    def save(self, folder: str | Path, others: dict[str, str | bytes] | None = None) -> None:
        """Write the result's files to a folder.

        Parameters
        ----------
        folder : str or Path
            The folder, which is created if it does not exist.
        others : dict of str to str or bytes, optional
            More files to write, by relative path. For a run, the default is its HTML report.
        """
        if others is None:
            page = self._page()
            others = page.files() if page else {}
        write_result(Path(folder).expanduser(), self.kind, self._with_own_files(others))

    def _with_own_files(self, others: Files) -> Files:
        """Return the result's summary, curves and tables together with `others`, and list them all in `self.files`."""
        rows = self._curve_rows()
        by_round = [(name, *point) for name, axis, *point in rows if axis == "round"]
        by_other_axes = [row for row in rows if row[1] != "round"]
        table_files = {name: table_file(name) for name in self.tables}
        contents = {
            BY_ROUND: csv_text([("metric", "round", "mean", "std", "n"), *by_round]),
            PROFILES: csv_text([("metric", "axis", "x", "mean", "std", "n"), *by_other_axes]),
            **{file: records_text(self.tables[name], typed=True) for name, file in table_files.items()},
            **others,
        }
        self.files = [*contents, SUMMARY]
        summary = {
            "format": FORMAT,
            **{name: getattr(self, name) for name in _PLAIN_FIELDS},
            "metrics": self.metrics,
            "meanings": {name: meaning._asdict() for name, meaning in self.meanings.items()},
            "trials": self.trials,
            "tables": table_files,
            "files": self.files,
        }
        return {**contents, SUMMARY: json_text(summary)}

    @classmethod
    def load(cls, folder: str | Path, tables: bool = True, curves: Collection[str] | None = None) -> "Result":
        """Load the result that `mcsx.run`, `mcsx.audit` or `mcsx.consensus` saved.

        Parameters
        ----------
        folder : str or Path
            The folder that holds summary.json.
        tables : bool, default True
            Whether to load the tables too.
        curves : collection of str, optional
            Load only these per-round curves, which is faster. By default all curves are loaded.
        """
        folder = Path(folder)
        summary = read_json(folder / SUMMARY, "a run's summary", FORMAT)
        try:
            return cls(
                **{name: summary[name] for name in (*_PLAIN_FIELDS, "files")},
                metrics={name: _number(value) for name, value in summary["metrics"].items()},
                trials={name: [*map(_number, values)] for name, values in summary["trials"].items()},
                meanings={name: Meaning(**meaning) for name, meaning in summary["meanings"].items()},
                curves=_read_curves(folder, curves),
                tables={name: read_records(folder / f, typed=True) for name, f in summary["tables"].items() if tables},
            )
        except (OSError, KeyError, TypeError, ValueError) as error:
            raise McsxError(
                f"The result in '{folder}' is incomplete or was edited ({error}). Run the job again."
            ) from None


def result_folders(root: Path) -> list[Path]:
    """List the result folders at or under `root`, oldest first, apart from the jobs that a later sweep set aside."""
    root = root.expanduser()
    current = (path for path in root.rglob(SUMMARY) if EARLIER_JOBS not in path.relative_to(root).parts)
    summaries = sorted(current, key=lambda path: (path.stat().st_mtime_ns, path))
    if not summaries:
        raise McsxError(f"There is no {SUMMARY} under '{root}'. Give the folder that a run printed.")
    return [summary.parent for summary in summaries]


def _number(value: Any) -> float:
    return math.nan if value is None else float(value)


def _read_curves(folder: Path, wanted: Collection[str] | None) -> dict[str, Band]:
    points = defaultdict(list)
    for file in CURVE_FILES:
        for row in read_records(folder / file, starting=wanted if file == BY_ROUND else None):
            values = [row.get("round", row.get("x")), row["mean"], row["std"], row["n"]]
            points[row["metric"], row.get("axis", "round")].append([*map(_number, values)])
    bands = {}
    for (name, axis), rows in points.items():
        x, mean, std, n = np.array(rows).T
        bands[name] = Band(axis, x if (x % 1).any() else x.astype(int), mean, std, n.astype(int))
    return bands
