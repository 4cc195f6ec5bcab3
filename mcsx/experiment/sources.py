"""Where a trial's predictions come from: members fitted on data, or a pool that has them already."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.components import Data, Dataset, Ensemble, Learner, Member, Plan, Pool, Training
from mcsx.errors import McsxError, collecting_notes, listing, warn
from mcsx.experiment.cache import Arrays, Cache
from mcsx.experiment.encoding import Encoder
from mcsx.experiment.fitting import FittedMembers, generate, inner_fold_predictions, stacked
from mcsx.experiment.protocols import Rows, Trial
from mcsx.labels import Vocabulary, as_vector
from mcsx.limits import LIMITS, check_size
from mcsx.predictions import Predictions
from mcsx.provenance import code_version, describe_pool, fingerprint


@dataclass(frozen=True)
class TrialPredictions:
    train: Predictions
    test: Predictions
    # Predictions for the training rows by members that did not learn from them; costly, so made on demand.
    held_out: Callable[[], Predictions]


class PoolSource:
    def __init__(self, pool: Pool, test_paths: list[Path]) -> None:
        own = pool.load()
        self._pool = stacked([own, pool.load_test(test_paths, own)]) if test_paths else own
        self.rows = Rows(self._pool.known_truth(), own.classes, self._pool.groups, own.n_rows)
        self.plan = Plan.of(self._pool)
        self.description = {"name": pool.label(), **describe_pool(self._pool)}

    def predictions(self, trial: Trial) -> TrialPredictions:
        train = self._pool.take_rows(trial.train)
        return TrialPredictions(train, self._pool.take_rows(trial.test), lambda: train)


class FittedSource:
    def __init__(
        self, dataset: Dataset, ensemble: Ensemble, learner: Learner, test_paths: list[Path], cache: Cache
    ) -> None:
        self._data, self.rows = _load(dataset, test_paths)
        self._ensemble, self._learner, self._cache = ensemble, learner, cache
        table, learners = self._data.features, ensemble.member_learners(learner)
        size, n_classes = ensemble.n_members(self._data), len(self.rows.classes)
        if size < 1:
            raise McsxError(f"The ensemble '{ensemble.name}' has no members. Check its options.")
        check_size(len(table), size)
        soft = all(learner.gives_probabilities for learner in learners)
        if soft and len(table) * size * n_classes > LIMITS["probability cells"]:
            warn("The members' probabilities are past the limit on cells, so their labels alone are kept.")
            soft = False
        self.plan = Plan(size, len(table), n_classes, probabilities=soft, features=True)
        self.description = {
            "name": dataset.label(),
            "rows": len(table),
            "features": table.shape[1],
            "classes": n_classes,
            "fingerprint": _fingerprint(table, self.rows),
        }
        recipe = [component.config() for component in (ensemble, *learners)]
        self._key = fingerprint(
            self.description["fingerprint"], self._data.views, recipe, code_version([ensemble, *learners])
        )

    def predictions(self, trial: Trial) -> TrialPredictions:
        table, rows, soft = self._data.features, self.rows, self.plan.probabilities
        encode = Encoder(table.iloc[trial.train])
        splits = {"train": trial.train, "test": trial.test}
        features = {split: encode(table.iloc[index]) for split, index in splits.items()}
        training = Training(
            features["train"],
            rows.truth[trial.train],
            len(rows.classes),
            self._learner,
            trial.seed,
            encode.columns,
            self._data.views,
        )

        @cache
        def members() -> list[Member]:
            return generate(self._ensemble, training)

        def groups(split: str) -> np.ndarray | None:
            return None if rows.groups is None else rows.groups[splits[split]]

        def fetch(part: str, compute: Callable[[], dict[str, Predictions]]) -> dict[str, Predictions]:
            arrays = self._cache.fetch(
                fingerprint(self._key, part, trial.train, trial.test, trial.seed), lambda: _packed(compute)
            )
            for note in arrays["notes"].tolist():
                warn(note)
            return {
                split: Predictions(
                    arrays[f"{split}_codes"],
                    rows.truth[index],
                    rows.classes,
                    tuple(arrays["names"].tolist()),
                    arrays["weights"],
                    arrays.get(f"{split}_probabilities"),
                    ids=index,
                    groups=groups(split),
                    features=features[split],
                )
                for split, index in splits.items()
                if f"{split}_codes" in arrays
            }

        def outer() -> dict[str, Predictions]:
            fitted = FittedMembers.of(members(), rows.classes, soft)
            return {split: fitted.predict(features[split], rows.truth[index]) for split, index in splits.items()}

        def inner() -> dict[str, Predictions]:
            training.known_codes = both["train"].codes
            return {"train": inner_fold_predictions(members(), rows.classes, soft, groups("train"))}

        both = fetch("members", outer)
        return TrialPredictions(both["train"], both["test"], lambda: fetch("inner folds", inner)["train"])


Source = PoolSource | FittedSource


def _packed(compute: Callable[[], dict[str, Predictions]]) -> Arrays:
    """The predictions with the warnings of their making, so that a cached run says what a fresh one does."""
    with collecting_notes() as notes:
        splits = compute()
    arrays = {"notes": np.array(notes, dtype=str)}
    for split, p in splits.items():
        arrays |= {f"{split}_codes": p.codes, "names": np.array(p.names), "weights": p.weights}
        if p.probabilities is not None:
            arrays[f"{split}_probabilities"] = p.probabilities
    return arrays


def _load(dataset: Dataset, test_paths: list[Path]) -> tuple[Data, Rows]:
    import pandas as pd

    own = dataset.load()
    parts = [own, dataset.load_test(test_paths, own)] if test_paths else [own]
    tables = [pd.DataFrame(part.features).rename(columns=str) for part in parts]
    targets = [as_vector(part.y, "The target", len(table)) for part, table in zip(parts, tables, strict=True)]
    vocabulary = Vocabulary.of_target(targets[0])
    if len(vocabulary.keys) < 2:
        raise McsxError(
            f"The target holds only one class ({listing(vocabulary.keys)}). Choose a column with at least two."
        )
    if test_paths:
        vocabulary.admit(list(dict.fromkeys(targets[1])), "The test file", "holds")
    truth = np.concatenate([vocabulary.encode(target, "The target") for target in targets])
    groups = None if own.groups is None else np.concatenate([as_vector(part.groups, "groups") for part in parts])
    data = replace(own, features=pd.concat(tables, ignore_index=True))
    return data, Rows(truth, vocabulary.classes, groups, len(tables[0]))


def _fingerprint(table: Any, rows: Rows) -> str:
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
