"""What an audit recommends, in a form that can be saved and applied without pickle."""

import base64
import io
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.components import Combiner, Plan
from mcsx.errors import McsxError
from mcsx.files import json_text, read_json, write_atomically
from mcsx.labels import ABSTAIN, Vocabulary
from mcsx.options import options_of, with_options
from mcsx.predictions import Predictions
from mcsx.registry import build
from mcsx.tables.formats import typed_cells
from mcsx.tables.members import Expected, PredictionArguments
from mcsx.tables.pools import from_sheets, read_predictions
from mcsx.tables.sheet import Sheet

FORMAT = 1
FILE = "recommendation.json"


@dataclass(frozen=True, eq=False, repr=False)
class Recommendation:
    """Members by name, their weights and a fitted combiner.

    `soft` tells whether the members gave probabilities, and `positive` the class of those given in one column.
    """

    members: tuple[str, ...]
    weights: np.ndarray
    classes: np.ndarray
    combiner: Combiner
    soft: bool = False
    positive: str | None = None

    @property
    def expected(self) -> Expected:
        return Expected(self.members, self.classes, self.soft)

    def _read(self, source: Any) -> Predictions:
        import pandas as pd

        if not hasattr(source, "items"):
            settings = with_options(PredictionArguments, path=source, positive=self.positive)
            return read_predictions(settings, self.expected, labelled=False)
        settings = PredictionArguments(path=Path("the DataFrame"), positive=self.positive)
        cells = typed_cells(settings.paths[0], [(str(name), column) for name, column in pd.DataFrame(source).items()])
        return from_sheets([Sheet(cells, settings)], settings, self.expected, labelled=False)

    def _prepared(self, source: Any) -> Predictions:
        given = source if isinstance(source, Predictions) else self._read(source)
        # The new rows' truth is not needed, and may hold classes that the audit never saw.
        unlabelled = replace(given, truth=np.full(given.n_rows, ABSTAIN))
        p = replace(unlabelled.aligned(self.members, self.classes), weights=self.weights)
        self.combiner.check(Plan.of(p))
        return p

    def predict(self, predictions: Any) -> np.ndarray:
        """A label for each row of `Predictions`, a DataFrame or files; None where every member abstains."""
        p = self._prepared(predictions)
        return p.decode(np.where(p.answered.any(axis=1), self.combiner.decide(p), ABSTAIN))

    def predict_proba(self, predictions: Any) -> np.ndarray:
        """Rows × `classes`: the combiner's support, as shares."""
        return self.combiner.probabilities(self._prepared(predictions))

    def __repr__(self) -> str:
        return f"Recommendation({self.combiner.title()} of {', '.join(self.members)})"

    def to_json(self) -> str:
        learned = {name: value for name, value in vars(self.combiner).items() if name not in options_of(self.combiner)}
        return json_text(
            {
                "format": FORMAT,
                "members": self.members,
                "weights": self.weights,
                "classes": self.classes,
                "soft": self.soft,
                "positive": self.positive,
                "combiner": self.combiner.config(),
                "learned": {name: _encoded(value, name, self.combiner) for name, value in learned.items()},
            }
        )

    def save(self, path: str | Path) -> None:
        write_atomically(Path(path), self.to_json())

    @classmethod
    def load(cls, path: str | Path) -> "Recommendation":
        """From the file, or from the folder of the audit that wrote it."""
        path = Path(path) / FILE if Path(path).is_dir() else Path(path)
        content = read_json(path, f"an audit's {FILE}", FORMAT)
        try:
            combiner = build(Combiner, content["combiner"])
            for name, text in content["learned"].items():
                if name.startswith("__") or callable(getattr(combiner, name, None)):
                    raise ValueError(f"'{name}' is nothing that a combiner learns")
                array = np.load(io.BytesIO(base64.b64decode(text, validate=True)), allow_pickle=False)
                object.__setattr__(combiner, name, array if array.ndim else array.item())
            weights = np.array(content["weights"], dtype=float).reshape(len(content["members"]))
            classes = Vocabulary(content["classes"]).classes
            return cls(tuple(content["members"]), weights, classes, combiner, content["soft"], content["positive"])
        except McsxError as error:
            raise McsxError(f"'{path}' cannot be used; install the plugin that made it. {error}") from None
        except (KeyError, TypeError, ValueError, AttributeError, EOFError) as error:
            raise McsxError(f"'{path}' is not an audit's {FILE}, or is damaged ({error}).") from None


def _encoded(value: Any, name: str, combiner: Combiner) -> str:
    """A base64 .npy file, which keeps every bit."""
    buffer = io.BytesIO()
    try:
        np.save(buffer, np.asarray(value), allow_pickle=False)
    except ValueError:
        raise McsxError(
            f"The combiner '{combiner.name}' cannot be saved: its attribute '{name}' is not a number, a text or an "
            "array."
        ) from None
    return base64.b64encode(buffer.getvalue()).decode()
