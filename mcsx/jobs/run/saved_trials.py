"""Save and load the predictions and metric curves of each trial (one fit and test of an ensemble), without pickle."""

import io
import json
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.components import Curve
from mcsx.errors import McsxError
from mcsx.predictions import Predictions
from mcsx.results.files import csv_text, read_records
from mcsx.results.result import SUMMARY, Result

# Format 2 adds "soft_voting". Other predictions are still saved as format 1, which earlier releases can read.
FORMAT = 2
CURVES = "trials/curves.csv"


def predictions_file(number: int, split: str) -> str:
    return f"trials/{number}-{split}.npz"


def to_npz(p: Predictions) -> bytes:
    """Serialise the predictions `p` as the bytes of an .npz file.

    Arrays of numbers or strings are stored directly. The rest, such as the members' names, is stored as JSON text in an
    entry named "about".
    """
    values = {field.name: getattr(p, field.name) for field in fields(p)}
    arrays = {name: v for name, v in values.items() if isinstance(v, np.ndarray) and v.dtype != object}
    objects = {name: v.tolist() for name, v in values.items() if isinstance(v, np.ndarray) and v.dtype == object}
    about = {"format": 1, "names": p.names, "stages": p.stages, "objects": objects}
    if p.soft_voting:
        about |= {"format": 2, "soft_voting": True}
    text = json.dumps(about, default=lambda value: value.item() if isinstance(value, np.generic) else str(value))
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, about=text, **arrays)
    return buffer.getvalue()


def _read_npz(path: Path) -> Predictions:
    try:
        with np.load(path, allow_pickle=False) as archive:
            arrays = dict(archive)
        about = json.loads(arrays.pop("about").item())
        if about["format"] <= FORMAT:
            arrays |= {name: np.array(values, dtype=object) for name, values in about["objects"].items()}
            flags = {"stages": about["stages"], "soft_voting": about.get("soft_voting", False)}
            return Predictions(**arrays, names=tuple(about["names"]), **flags)
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise McsxError(f"'{path}' is missing or damaged ({error}). Repeat the run to recreate it.") from None
    raise McsxError(f"'{path}' is from a later release of mcsx. Upgrade mcsx to read it.")


def curves_text(trials: Sequence[Mapping[str, Any]]) -> str:
    """Return CSV text with one line for each point of each metric's curve, such as test error by ensemble size.

    `trials` has one dict for each trial (one fit and test of the ensemble), which maps metric names to results.
    """

    def rows() -> Iterator[tuple[Any, ...]]:
        yield "trial", "metric", "axis", "x", "value"
        for number, results in enumerate(trials):
            for name, curve in results.items():
                if isinstance(curve, Curve):
                    points = zip(*(values.tolist() for values in curve.points), strict=True)
                    yield from ((number, name, curve.axis, *point) for point in points)

    return csv_text(rows())


@dataclass(frozen=True, repr=False)
class SavedTrial:
    """The saved results of one trial: one fit and test of an ensemble, on one split of the data.

    `load_trials` returns these objects. The predictions in `train` and `test` are read from disk on every access.

    Attributes
    ----------
    folder : Path
        The run's folder.
    number : int
        The trial's index in the run, starting from 0.
    curves : dict of str to Curve
        The trial's curves, by metric name, such as "test/error".
    """

    folder: Path
    number: int
    curves: dict[str, Curve]

    @property
    def train(self) -> Predictions:
        """The members' predictions on the training rows, with the labels used in training (noisy ones included)."""
        return _read_npz(self.folder / predictions_file(self.number, "train"))

    @property
    def test(self) -> Predictions:
        """The members' predictions on the test rows. If mcsx fitted the members, `ids` are row indices in the data."""
        return _read_npz(self.folder / predictions_file(self.number, "test"))

    def __repr__(self) -> str:
        return f"SavedTrial({self.number}, {len(self.curves)} curves)"


def load_trials(folder: str | Path) -> list[SavedTrial]:
    """Load the trials that a run saved with `report.trials=true`, without refitting anything.

    A trial is one fit and test of the ensemble, on one split of the data. `folder` is the run's output folder. For a
    sweep of several runs, give the subfolder of one run.

    Returns
    -------
    list of SavedTrial
        The trials, in the same order as in `Result.trials`.

    Examples
    --------
    >>> result = mcsx.run(dataset="iris", protocol={"repeats": 1}, out="iris", report={"trials": True})
    >>> mcsx.load_trials("iris")[0].test
    Predictions(75 rows, 100 members, 3 classes, probabilities)
    """
    folder = Path(folder).expanduser().resolve()
    if not (folder / SUMMARY).exists() and (jobs := sorted(folder.glob(f"*/{SUMMARY}"))):
        raise McsxError(f"'{folder}' holds a sweep. Give one job's folder, such as '{jobs[0].parent}'.")
    result = Result.load(folder, tables=False)
    if CURVES not in result.files or not (folder / CURVES).is_file():
        raise McsxError(f"The run in '{folder}' has no saved trials. Run it again with report.trials=true.")
    points = defaultdict(list)
    for row in read_records(folder / CURVES):
        points[int(row["trial"]), row["metric"], row["axis"]].append((row["x"], row["value"]))
    trials = [SavedTrial(folder, number, {}) for number in range(result.data["trials"])]
    for (number, name, axis), curve_points in points.items():
        x, y = np.array(curve_points, dtype=float).T
        trials[number].curves[name] = Curve(y, x if (x % 1).any() else x.astype(int), axis)
    return trials
