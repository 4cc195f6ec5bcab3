"""Each trial's predictions and curves, as files that hold no pickle."""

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

FORMAT = 1
CURVES = "trials/curves.csv"


def file_of(number: int, split: str) -> str:
    return f"trials/{number}-{split}.npz"


def packed(p: Predictions) -> bytes:
    """Arrays of numbers or texts go in as they are. Everything else is JSON, under "about"."""
    values = {field.name: getattr(p, field.name) for field in fields(p)}
    arrays = {name: v for name, v in values.items() if isinstance(v, np.ndarray) and v.dtype != object}
    objects = {name: v.tolist() for name, v in values.items() if isinstance(v, np.ndarray) and v.dtype == object}
    about = {"format": FORMAT, "names": p.names, "stages": p.stages, "objects": objects}
    text = json.dumps(about, default=lambda value: value.item() if isinstance(value, np.generic) else str(value))
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, about=text, **arrays)
    return buffer.getvalue()


def _unpacked(path: Path) -> Predictions:
    try:
        with np.load(path, allow_pickle=False) as archive:
            arrays = dict(archive)
        about = json.loads(arrays.pop("about").item())
        if about["format"] <= FORMAT:
            arrays |= {name: np.array(values, dtype=object) for name, values in about["objects"].items()}
            return Predictions(**arrays, names=tuple(about["names"]), stages=about["stages"])
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise McsxError(f"'{path}' is missing or damaged ({error}). Run it again.") from None
    raise McsxError(f"'{path}' is from a later release of mcsx. Upgrade mcsx to read it.")


def curves_text(trials: Sequence[Mapping[str, Any]]) -> str:
    """From each trial's results by name."""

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
    """One trial of a run, as `load_trials` gives it. Its predictions are read from disk whenever they are asked for.

    Attributes
    ----------
    folder, number
        The run's folder, and the trial's place in it, from 0.
    curves : dict of str to Curve
        By name, such as "test/error".
    """

    folder: Path
    number: int
    curves: dict[str, Curve]

    @property
    def train(self) -> Predictions:
        """The answers on the training rows, with the labels that the members were given."""
        return _unpacked(self.folder / file_of(self.number, "train"))

    @property
    def test(self) -> Predictions:
        """The answers on the test rows. For generated members, `ids` are the rows' places in the data."""
        return _unpacked(self.folder / file_of(self.number, "test"))

    def __repr__(self) -> str:
        return f"SavedTrial({self.number}, {len(self.curves)} curves)"


def load_trials(folder: str | Path) -> list[SavedTrial]:
    """The trials that a run saved with `report.trials=true`. Nothing is refitted. For a sweep, give one job's folder.

    Returns
    -------
    list of SavedTrial
        In the order of `Result.trials`.

    Examples
    --------
    >>> result = mcsx.run(dataset="iris", protocol={"repeats": 1}, out="iris", report={"trials": True})
    >>> mcsx.load_trials("iris")[0].test
    Predictions(75 rows, 100 members, 3 classes, probabilities)
    """
    folder = Path(folder).expanduser().resolve()
    if jobs := [] if (folder / SUMMARY).exists() else sorted(folder.glob(f"*/{SUMMARY}")):
        raise McsxError(f"'{folder}' holds a sweep. Give one job's folder, such as '{jobs[0].parent}'.")
    result = Result.load(folder, tables=False)
    if CURVES not in result.files or not (folder / CURVES).is_file():
        raise McsxError(f"The run in '{folder}' has no saved trials. Run it again with report.trials=true.")
    points = defaultdict(list)
    for row in read_records(folder / CURVES):
        points[int(row["trial"]), row["metric"], row["axis"]].append((row["x"], row["value"]))
    trials = [SavedTrial(folder, number, {}) for number in range(result.data["trials"])]
    for (number, name, axis), own in points.items():
        x, y = np.array(own, dtype=float).T
        trials[number].curves[name] = Curve(y, x if (x % 1).any() else x.astype(int), axis)
    return trials
