"""What an audit recommends, in a form that can be saved and applied without pickle."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.components import Combiner, Plan
from mcsx.components.options import with_options
from mcsx.components.registry import build
from mcsx.errors import McsxError
from mcsx.files.states import decoded_state, encoded_state
from mcsx.files.tables.answers import from_sheets, read_answers
from mcsx.files.tables.formats import typed_cells
from mcsx.files.tables.roles import Expected, PredictionArguments
from mcsx.files.tables.sheet import Sheet
from mcsx.files.writing import json_text, read_json, write_atomically
from mcsx.predictions import ABSTAIN, Predictions
from mcsx.predictions.labels import Vocabulary

FORMAT = 1
FILE = "recommendation.json"


@dataclass(frozen=True, eq=False, repr=False)
class Recommendation:
    """Members by name, their weights and a fitted combiner, as `Audit.recommendation` holds them.

    Attributes
    ----------
    members, weights, classes, combiner
        What decides.
    soft : bool
        Whether the members gave probabilities.
    positive : str or None
        The class of probabilities that are given in one column.
    """

    members: tuple[str, ...]
    weights: np.ndarray
    classes: np.ndarray
    combiner: Combiner
    soft: bool = False
    positive: str | None = None

    @property
    def expected(self) -> Expected:
        """What new files must be read as."""
        return Expected(self.members, self.classes, self.soft)

    def _read(self, source: Any) -> Predictions:
        import pandas as pd

        if not hasattr(source, "items"):
            settings = with_options(PredictionArguments, path=source, positive=self.positive)
            return read_answers(settings, self.expected, labelled=False)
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
        """A label for each row; None where every member abstains.

        Parameters
        ----------
        predictions : Predictions, DataFrame, dict or path
            New predictions by the same members.
        """
        p = self._prepared(predictions)
        return p.decode(self.combiner.decide(p))

    def predict_proba(self, predictions: Any) -> np.ndarray:
        """Rows × `classes`: the combiner's support, as shares.

        Parameters
        ----------
        predictions : Predictions, DataFrame, dict or path
            New predictions by the same members.
        """
        return self.combiner.probabilities(self._prepared(predictions))

    def __repr__(self) -> str:
        return f"Recommendation({self.combiner.title()} of {', '.join(self.members)})"

    def to_json(self) -> str:
        """The text that `save` writes."""
        return json_text(
            {
                "format": FORMAT,
                "members": self.members,
                "weights": self.weights,
                "classes": self.classes,
                "soft": self.soft,
                "positive": self.positive,
                "combiner": self.combiner.config(),
                "learned": encoded_state(self.combiner),
            }
        )

    def save(self, path: str | Path) -> None:
        """Write it as JSON, without pickle.

        Parameters
        ----------
        path : str or Path
            The file.
        """
        write_atomically(Path(path), self.to_json())

    @classmethod
    def load(cls, path: str | Path) -> "Recommendation":
        """Read a saved recommendation.

        Parameters
        ----------
        path : str or Path
            The file, or the folder of the audit that wrote it.
        """
        path = Path(path) / FILE if Path(path).is_dir() else Path(path)
        content = read_json(path, f"an audit's {FILE}", FORMAT)
        if "unsaved" in content:
            raise McsxError(f"'{path}' holds no recommendation. {content['unsaved']}")
        try:
            combiner = build(Combiner, content["combiner"])
            combiner.set_state(decoded_state(content["learned"]))
            weights = np.array(content["weights"], dtype=float).reshape(len(content["members"]))
            classes = Vocabulary(content["classes"]).classes
            return cls(tuple(content["members"]), weights, classes, combiner, content["soft"], content["positive"])
        except McsxError as error:
            raise McsxError(f"'{path}' cannot be used; install the plugin that made it. {error}") from None
        except (KeyError, TypeError, ValueError, AttributeError, EOFError) as error:
            raise McsxError(f"'{path}' is not an audit's {FILE}, or is damaged ({error}).") from None
