"""Load the further test sets that metrics ask for, and get a trial's predictions on them without refitting."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.components import Data, Dataset, Ensemble, Metric, Pool, Rows
from mcsx.components.protocol import Trial
from mcsx.errors import McsxError, listing, warn
from mcsx.jobs.run.sources import FittedSource, PoolSource, Source, TrialPredictions, data_fingerprint, feature_table
from mcsx.maths.stats.reproducibility import derive_seed
from mcsx.predictions import ABSTAIN, Predictions
from mcsx.predictions.labels import Vocabulary, as_vector, factorize
from mcsx.results.provenance import describe_pool

# A class that a test set lacks gets a warning if it is more than this fraction of the members' answers there.
_MANY_ANSWERS = 0.02


@dataclass(frozen=True)
class _Features:
    """A further test set that the members have yet to predict."""

    table: Any
    rows: Rows


_Loaded = Predictions | _Features | Callable[..., Any]


class FurtherTests:
    """The test sets of `Metric.test_sets`, read and checked once, before anything is fitted."""

    def __init__(self, metrics: list[Metric], source: Source, dataset: Dataset | None, ensemble: Ensemble) -> None:
        wanted = {name: given for metric in metrics for name, given in metric.test_sets().items()}
        self.paths: list[Path] = [path for given in wanted.values() if isinstance(given, list) for path in given]
        self._sets: dict[str, _Loaded] = {}
        for name, given in wanted.items():
            try:
                if isinstance(source, PoolSource):
                    assert isinstance(ensemble, Pool)
                    self._sets[name] = _load_predictions(given, ensemble, source.pool)
                else:
                    assert dataset is not None
                    self._sets[name] = _load_features(name, given, dataset, source)
            except McsxError as error:
                raise McsxError(f"The test set '{name}' cannot be used. {error}") from None

    def fingerprints(self) -> dict[str, str]:
        """Return a hash of each given set, so that a resumed sweep notices if one has changed."""
        return {
            name: data_fingerprint(loaded.table, loaded.rows)
            if isinstance(loaded, _Features)
            else describe_pool(loaded)["fingerprint"]
            for name, loaded in self._sets.items()
            if not callable(loaded)
        }

    def predictions(self, source: Source, trial: Trial, fitted: TrialPredictions) -> dict[str, Predictions]:
        """Return the predictions of one trial's members on each set."""
        by_set = {}
        for name, loaded in self._sets.items():
            by_set[name] = loaded if isinstance(loaded, Predictions) else _predict(loaded, source, trial, fitted)
            if not callable(loaded):
                _warn_of_absent_classes(name, by_set[name])
        return by_set


def _predict(
    loaded: _Features | Callable[..., Any], source: Source, trial: Trial, fitted: TrialPredictions
) -> Predictions:
    assert isinstance(source, FittedSource)
    assert fitted.predict
    if isinstance(loaded, _Features):
        return replace(fitted.predict(loaded.table), truth=loaded.rows.truth, groups=loaded.rows.groups)
    train, test = (source.data.features.iloc[rows] for rows in (trial.train, trial.test))
    # Every set gets the same random numbers, so that the results change smoothly with a shift's strength.
    changed = loaded(train, test, np.random.default_rng(derive_seed(trial.seed, use="shift")))
    return replace(fitted.predict(changed), truth=fitted.test.truth, groups=fitted.test.groups)


def _load_predictions(given: Any, pool: Pool, like: Predictions) -> Predictions:
    if isinstance(given, list):
        given = pool.load_test(given, like)
    if not isinstance(given, Predictions):
        raise McsxError(
            "This run uses existing predictions, so it has no models to apply to other features. Give the members' "
            "predictions on the shifted rows, as in metrics.shift.data=FILE."
        )
    p = given.aligned(like.names, like.classes)
    probabilities = None if like.probabilities is None else p.known_probabilities()
    return replace(
        p, weights=like.weights, probabilities=probabilities, stages=like.stages, soft_voting=like.soft_voting
    )


def _load_features(name: str, given: Any, dataset: Dataset, source: FittedSource) -> _Loaded:
    if callable(given):
        return given
    if isinstance(given, list):
        given = dataset.load_test(given, source.data)
    if not isinstance(given, Data):
        raise McsxError("This run fits its own members, so give features and not predictions: mcsx.Data(X, y).")
    table = _same_columns(feature_table(given), source.data.features)
    groups = None if given.groups is None else as_vector(given.groups, "groups", len(table))
    classes = source.rows.classes
    return _Features(table, Rows(_true_codes(name, given.y, len(table), classes), classes, groups, len(table)))


def _same_columns(table: Any, like: Any) -> Any:
    """Return the columns of `table` that `like` has, in the same order. Check that the numeric ones hold numbers."""
    if missing := [column for column in like if column not in table]:
        raise McsxError(f"It lacks the columns {listing(missing)}. Give it the same columns as the training data.")
    if list(table) != list(like):
        if all(column.isdecimal() for column in table):
            raise McsxError(f"It has {table.shape[1]} columns, but the training data has {like.shape[1]}.")
        table = table[list(like)]
    numeric = table[like.select_dtypes("number").columns].dropna(axis=1, how="all")
    if text := list(numeric.select_dtypes(exclude=["number", "bool"])):
        raise McsxError(f"The columns {listing(text)} hold text, but in the training data they hold numbers.")
    return table


def _true_codes(name: str, y: Any, n_rows: int, classes: np.ndarray) -> np.ndarray:
    """Encode a set's true labels. A label that is missing, or that is not a class of the training data, is unknown."""
    if y is None:
        return np.full(n_rows, ABSTAIN)
    vocabulary = Vocabulary(classes)
    positions, distinct = factorize(as_vector(y, "The target", n_rows))
    labels = list(distinct)
    if new := [labels[index] for index in vocabulary.unknown_places(labels)]:
        warn(
            f"The test set '{name}' has true labels that the training data lacks: {listing(new, 4)}. Their rows count "
            "in the AUROC and the uncertainty, but not in the error."
        )
    vocabulary.report_spellings({f"the test set '{name}'": labels})
    return vocabulary.codes_of(map(vocabulary.find, labels))[positions]


def _warn_of_absent_classes(name: str, p: Predictions) -> None:
    """Warn if the members often predict a class that no row has, as they do if the set's labels merge two classes."""
    answers = np.bincount(p.codes[p.answered], minlength=p.n_classes) / p.codes.size
    is_absent = ~np.isin(np.arange(p.n_classes), p.truth) & (answers > _MANY_ANSWERS)
    if is_absent.any() and (p.truth != ABSTAIN).all():
        warn(
            f"No row of the test set '{name}' has the true label {listing(p.classes[is_absent], 4)}, but the members "
            "give that answer, and it counts as wrong. If this set's labels merge several classes into one, its error "
            "is overstated: merge the same classes in all the data."
        )
