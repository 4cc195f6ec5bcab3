"""Provide each trial's predictions, from members fitted on a data set or from existing predictions."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.components import Data, Dataset, Ensemble, Learner, Member, Plan, Pool, Rows, Training
from mcsx.components.protocol import Trial
from mcsx.components.registry import registry
from mcsx.errors import McsxError, collecting_notes, listing, warn
from mcsx.fitting.encoding import Encoder
from mcsx.fitting.members import (
    FittedMembers,
    generate,
    in_bag,
    is_sequential,
    predictions_to_learn_from,
    sequential_basis,
)
from mcsx.jobs.run.cache import Arrays, Cache
from mcsx.predictions import ABSTAIN, Predictions
from mcsx.predictions.edits import concatenate_rows
from mcsx.predictions.frames import check_same_rows, named_columns
from mcsx.predictions.labels import Vocabulary, as_vector
from mcsx.predictions.limits import LIMITS, check_size
from mcsx.results.provenance import are_built_in, code_version, describe_pool, fingerprint


def load_data(dataset: Dataset, test_paths: list[Path]) -> tuple[Data, Rows]:
    """Load and check a data set, append the rows of any test files, and encode the labels."""
    import pandas as pd

    data = dataset.load()
    parts = [data, dataset.load_test(test_paths, data)] if test_paths else [data]
    tables = [feature_table(part) for part in parts]
    targets = [as_vector(part.y, "The target", len(table)) for part, table in zip(parts, tables, strict=True)]
    vocabulary = Vocabulary.of_target(targets[0])
    if len(vocabulary.keys) < 2:
        raise McsxError(
            f"The target holds only one class ({listing(vocabulary.keys)}). Choose a column with two or more classes."
        )
    if test_paths:
        vocabulary.admit({"the test file": list(dict.fromkeys(targets[1]))}, "holds")
    truth = np.concatenate([vocabulary.encode(target, "The target") for target in targets])
    groups = None
    if data.groups is not None:
        by_part = zip(parts, tables, strict=True)
        groups = np.concatenate([as_vector(part.groups, "groups", len(table)) for part, table in by_part])
    data = replace(data, features=pd.concat(tables, ignore_index=True))
    return data, Rows(truth, vocabulary.classes, groups, len(tables[0]))


def feature_table(data: Data) -> Any:
    """Check the features, and return them as a DataFrame whose column names are strings."""
    import pandas as pd

    features = data.features
    if isinstance(data.y, str):
        raise McsxError(
            "mcsx.Data takes the labels themselves, not a column name. "
            f"Write mcsx.Data(df.drop(columns={data.y!r}), df[{data.y!r}])."
        )
    if hasattr(features, "toarray"):
        raise McsxError("The features are sparse. Give them as a dense array: X.toarray().")
    check_same_rows({"the features": features, "the target": data.y, "groups": data.groups})
    try:
        table = pd.DataFrame(features if hasattr(features, "iloc") else named_columns(features) or features)
    except (ValueError, TypeError) as error:
        raise McsxError(f"The features must be a table of rows × columns ({error}).") from None
    if table.empty:
        raise McsxError(f"The features have shape {table.shape}. Give at least one row and one column.")
    # An array of mixed types has dtype object. Restore its numeric columns, so they are not treated as categories.
    return table.infer_objects().rename(columns=str)


def data_fingerprint(table: Any, rows: Rows) -> str:
    from pandas.util import hash_pandas_object

    values = hash_pandas_object(table, index=False).to_numpy()
    return fingerprint(
        values,
        list(table.columns),
        [dtype.kind for dtype in table.dtypes],
        rows.truth,
        rows.classes,
        rows.groups,
    )


@dataclass(frozen=True)
class TrialPredictions:
    train: Predictions
    test: Predictions
    # Returns the predictions that selectors and trained combiners learn from. They are costly, so are made on demand.
    held_out: Callable[[], Predictions]
    # Returns the test predictions of the members' learner fitted on its own, if the members share one learner.
    learner_alone: Callable[[], Predictions | None] = lambda: None
    # Whether the generator is sequential, and how that is known. These are entries for `Result.data`.
    generator: dict[str, Any] = field(default_factory=dict)
    # Returns the fitted members' predictions on another table of features. Existing predictions have no such function.
    predict: Callable[[Any], Predictions] | None = None


class PoolSource:
    """Supplies predictions for each train/test split, by dividing the rows of predictions that already exist."""

    def __init__(self, pool: Pool, test_paths: list[Path]) -> None:
        loaded = pool.load()
        self._pool = concatenate_rows([loaded, pool.load_test(test_paths, loaded)]) if test_paths else loaded
        self.rows = Rows(self._pool.known_truth(), loaded.classes, self._pool.groups, loaded.n_rows)
        self.plan = Plan.of(self._pool)
        self.description = {"name": pool.label(), **describe_pool(self._pool)}
        # A comparison uses this to recognise different predictions for the same rows.
        self.description["rows_fingerprint"] = fingerprint(self.rows.truth, self.rows.groups, self._pool.ids)
        by_row = (
            self._pool.ids,
            self._pool.folds,
            self._pool.times,
            self._pool.slices,
            self._pool.row_weights,
            self._pool.features,
            self._pool.in_bag,
            self._pool.confidences,
        )
        self.key = fingerprint(self.description["fingerprint"], *by_row)

    @property
    def pool(self) -> Predictions:
        return self._pool

    def predictions(self, trial: Trial) -> TrialPredictions:
        train = replace(self._pool.take_rows(trial.train), truth=trial.labels)
        return TrialPredictions(train, self._pool.take_rows(trial.test), lambda: train)

    def unseen(self, predictions: TrialPredictions, learning: Predictions) -> Predictions | None:
        """Return the predictions for the training rows. They are held out, since the members were fitted elsewhere."""
        return predictions.train


class FittedSource:
    """Supplies predictions for each train/test split, by fitting members on its training rows or from the cache."""

    def __init__(
        self, dataset: Dataset, ensemble: Ensemble, learner: Learner, test_paths: list[Path], cache: Cache
    ) -> None:
        self.data, self.rows = load_data(dataset, test_paths)
        self.ensemble, self.learner = ensemble, learner
        table, learners = self.data.features, ensemble.member_learners(learner)
        size, n_classes = ensemble.n_members(self.data), len(self.rows.classes)
        if size < 1:
            raise McsxError(f"The ensemble '{ensemble.name}' has no members. Check its options.")
        check_size(len(table), size)
        has_probabilities = ensemble.gives_probabilities(learner)
        if has_probabilities and len(table) * size * n_classes > LIMITS["probability cells"]:
            warn(
                "Only the members' predicted labels are kept, because there are too many probabilities to store. "
                f"Rows × members × classes exceeds the limit on probability cells, {LIMITS['probability cells']:,}."
            )
            has_probabilities = False
        self.plan = Plan(
            size, len(table), n_classes, has_probabilities, features=True, out_of_bag=True, stages=ensemble.gives_stages
        )
        self.description = {
            "name": dataset.label(),
            "rows": len(table),
            "features": table.shape[1],
            "classes": n_classes,
            "fingerprint": data_fingerprint(table, self.rows),
        }
        # An unregistered class, such as one defined in a notebook, has no source file to check for edits, so its
        # predictions are never cached.
        traceable = all(registry().knows(component) for component in (ensemble, *learners))
        self.cache = replace(cache, own_code_only=are_built_in([ensemble, *learners])) if traceable else Cache(None)
        configs = [component.config() for component in (ensemble, *learners)]
        self.key = fingerprint(
            self.description["fingerprint"], self.data.views, configs, traceable and code_version([ensemble, *learners])
        )

    def predictions(self, trial: Trial) -> TrialPredictions:
        fitted = _FittedTrial(self, trial)
        train, test = fitted.by_split["train"], fitted.by_split["test"]
        return TrialPredictions(train, test, fitted.held_out, fitted.learner_alone, fitted.generator, fitted.predict)

    def unseen(self, predictions: TrialPredictions, learning: Predictions) -> Predictions | None:
        """Return predictions for the training rows by models that were not fitted on them, or None if there are none.

        `learning` holds the predictions that the run's combiner learns from. If they are already held out, return them.
        Otherwise cross-validate the members, but only if the user listed them one by one. An ensemble with a `size`,
        such as bagging, has many members of one kind, and fitting them all five more times would change little.
        """
        are_listed = not hasattr(self.ensemble, "size") and self.plan.n_members > 1
        can_refit = not predictions.generator["sequential"]
        if are_listed and can_refit and np.array_equal(learning.codes, predictions.train.codes):
            # The user did not ask for these folds, so the run goes on if they have too few rows for a learner.
            with collecting_notes(), suppress(McsxError, ValueError):
                return predictions.held_out()
        # Boosted members cannot be cross-validated, so their combiner learns from their own training predictions.
        return None if np.array_equal(learning.codes, predictions.train.codes) else learning


Source = PoolSource | FittedSource


class _FittedTrial:
    """One trial's members. They are fitted only if the requested predictions are not in the cache."""

    def __init__(self, source: FittedSource, trial: Trial) -> None:
        self.source, self.trial = source, trial
        self.indices = {"train": trial.train, "test": trial.test}
        table, rows = source.data.features, source.rows
        self._encode = encode = Encoder(table.iloc[trial.train])
        self.features = {split: encode(table.iloc[index]) for split, index in self.indices.items()}
        self.truth = {"train": trial.labels, "test": rows.truth[trial.test]}
        self.training = Training(
            self.features["train"],
            self.truth["train"],
            len(rows.classes),
            source.learner,
            trial.seed,
            encode.columns,
            source.data.views,
        )

    @cached_property
    def _member_arrays(self) -> Arrays:
        return self._cached("members", self._predict)

    @cached_property
    def by_split(self) -> dict[str, Predictions]:
        return {split: self._from_arrays(self._member_arrays, split) for split in self.indices}

    @property
    def generator(self) -> dict[str, Any]:
        return {name: self._member_arrays[name].item() for name in ("sequential", "sequential_basis")}

    def held_out(self) -> Predictions:
        self.source.ensemble.check_inner_folds()
        return self._from_arrays(self._cached("inner folds", self._predict_inner_folds), "train")

    def learner_alone(self) -> Predictions | None:
        ensemble = self.source.ensemble
        learners = ensemble.member_learners(self.source.learner)
        # An ensemble that brings its own models may still report the run's learner, which it ignores.
        is_ignored = not ensemble.uses_learner and learners == [self.source.learner]
        if len(learners) != 1 or is_ignored or ensemble.gives_stages or not hasattr(ensemble, "size"):
            return None
        return self._from_arrays(self._cached("learner alone", partial(self._predict_alone, learners[0])), "test")

    def predict(self, table: Any) -> Predictions:
        """Return the members' predictions on other rows, with unknown true labels."""
        features, unknown = self._encode(table), np.full(len(table), ABSTAIN)

        def compute() -> Arrays:
            fitted = FittedMembers.of(self._members, self.source.rows.classes, self.source.plan.probabilities)
            return _as_arrays(test=fitted.predict(features, unknown))

        p = self._from_arrays(self._cached(fingerprint(features), compute), "test")
        return replace(p, truth=unknown, ids=None, groups=None, features=features)

    def _predict_alone(self, learner: Learner) -> Arrays:
        model = self.training.member(0, learner=learner, name=learner.title())
        fitted = FittedMembers.of([model], self.source.rows.classes, probabilities=False)
        return _as_arrays(test=fitted.predict(self.features["test"], self.truth["test"]))

    @cached_property
    def _members(self) -> list[Member]:
        return generate(self.source.ensemble, self.training)

    def _groups(self, split: str) -> np.ndarray | None:
        groups = self.source.rows.groups
        return None if groups is None else groups[self.indices[split]]

    def _predict(self) -> Arrays:
        fitted = FittedMembers.of(self._members, self.source.rows.classes, self.source.plan.probabilities)
        train, test = (fitted.predict(self.features[split], self.truth[split]) for split in ("train", "test"))
        sequential = is_sequential(self.source.ensemble, self._members)
        return {
            **_as_arrays(train=replace(train, in_bag=in_bag(self._members, sequential)), test=test),
            "sequential": np.array(sequential),
            "sequential_basis": np.array(sequential_basis(self.source.ensemble, self._members)),
        }

    def _predict_inner_folds(self) -> Arrays:
        self.training.known_codes = self.by_split["train"].codes
        classes, has_probabilities = self.source.rows.classes, self.source.plan.probabilities
        ensemble, groups = self.source.ensemble, self._groups("train")
        return _as_arrays(train=predictions_to_learn_from(ensemble, self._members, classes, has_probabilities, groups))

    def _cached(self, part: str, compute: Callable[[], Arrays]) -> Arrays:
        key = fingerprint(self.source.key, part, self.trial.train, self.trial.test, self.trial.seed, self.trial.labels)
        arrays = self.source.cache.fetch(key, lambda: _with_notes(compute))
        for note in arrays["notes"].tolist():
            warn(note)
        return arrays

    def _from_arrays(self, arrays: Arrays, split: str) -> Predictions:
        return Predictions(
            arrays[f"{split}_codes"],
            self.truth[split],
            self.source.rows.classes,
            tuple(arrays["names"].tolist()),
            arrays["weights"],
            arrays.get(f"{split}_probabilities"),
            ids=self.indices[split],
            groups=self._groups(split),
            features=self.features[split],
            in_bag=arrays.get(f"{split}_in_bag"),
            stages=self.source.plan.stages,
            soft_voting=self.source.ensemble.soft_voting,
        )


def _with_notes(compute: Callable[[], Arrays]) -> Arrays:
    """Compute some arrays and add the warnings raised, so that a cached run has the same notes as a fresh run."""
    with collecting_notes() as notes:
        arrays = compute()
    return arrays | {"notes": np.array(notes, dtype=str)}


def _as_arrays(**splits: Predictions) -> Arrays:
    """Convert each split's predictions to arrays for the cache."""
    arrays: Arrays = {}
    for split, p in splits.items():
        arrays |= {f"{split}_codes": p.codes, "names": np.array(p.names), "weights": p.weights}
        optional = {"probabilities": p.probabilities, "in_bag": p.in_bag}
        arrays |= {f"{split}_{name}": array for name, array in optional.items() if array is not None}
    return arrays
