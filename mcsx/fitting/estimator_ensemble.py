"""Use an ensemble from scikit-learn, or from a compatible library, as a generator of members."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mcsx.components import Component, Data, Ensemble, Learner, Member, Training
from mcsx.components.learner import set_random_states
from mcsx.components.registry import registry
from mcsx.components.wrapped import GivenEstimator, check_classifier, make_quiet, nested_estimators
from mcsx.errors import McsxError, warn
from mcsx.maths.pooling.voting import softmax, tied_for_best, winners
from mcsx.maths.stats.reproducibility import derive_seed
from mcsx.predictions.estimators import collect_member_outputs, training_samples, unwrap_estimator

_KEEP_WHOLE = "To score the model as a single member, set ensemble.whole=true."


@dataclass(frozen=True)
class _Structure:
    """Describe the members that an estimator will have once it is fitted.

    `size` is their number, or None if the whole model counts as a single member.
    """

    size: int | None
    probabilities: bool
    soft_voting: bool = False
    sequential: bool = False
    stages: bool = False
    # Whether the members are random draws, so that fitting the ensemble on other rows gives unrelated members.
    random: bool = False

    @classmethod
    def of(cls, estimator: Any, whole: bool) -> "_Structure":
        from sklearn import ensemble

        model = estimator
        while hasattr(model, "steps"):
            model = model.steps[-1][1]
        # The default base estimator is a tree, which gives probabilities.
        base = getattr(model, "estimator", None)
        probabilities = base is None or hasattr(base, "predict_proba")
        match None if whole else model:
            case ensemble.BaggingClassifier() | ensemble.RandomForestClassifier() | ensemble.ExtraTreesClassifier():
                return cls(model.n_estimators, probabilities, soft_voting=probabilities, random=True)
            case ensemble.AdaBoostClassifier():
                return cls(model.n_estimators, probabilities, sequential=True)
            case ensemble.VotingClassifier():
                voters = [voter for _, voter in model.estimators if voter != "drop"]
                probabilities = all(hasattr(voter, "predict_proba") for voter in voters)
                return cls(len(voters), probabilities, soft_voting=model.voting == "soft")
            case ensemble.GradientBoostingClassifier():
                n_stages = model.n_estimators
            case ensemble.HistGradientBoostingClassifier():
                n_stages = model.max_iter
            case _:
                n_stages = None if whole else registry().stage_count(model)
        if n_stages is not None:
            return cls(n_stages, probabilities=True, sequential=True, stages=True)
        # A stacking model's default final estimator is logistic regression, which gives probabilities.
        probabilities = hasattr(estimator, "predict_proba") or getattr(model, "final_estimator", False) is None
        return cls(None, probabilities, soft_voting=probabilities)


@dataclass(frozen=True)
class _Outputs:
    """The members' codes (members × rows) and probabilities (members × rows × classes) on some features."""

    features: np.ndarray
    codes: np.ndarray
    probabilities: np.ndarray | None
    names: list[str]
    weights: np.ndarray


@dataclass
class _FittedEstimator:
    """A fitted ensemble, whose members all predict in one call. It was fitted on the indices of `seen`."""

    estimator: Any
    structure: _Structure
    seen: np.ndarray
    n_classes: int
    _latest: _Outputs | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_latest": None}

    def outputs(self, features: np.ndarray) -> _Outputs:
        """Return every member's predictions. They are kept, because each member asks in turn for the same rows."""
        latest = self._latest
        if latest is None or latest.features is not features:
            latest = self._latest = self._predict(features)
            self._check_usual_combiner(latest)
        return latest

    def _predict(self, features: np.ndarray) -> _Outputs:
        model, X = ([self.estimator], features)
        if self.structure.size is not None:
            model, X = unwrap_estimator(self.estimator, features)
        try:
            members = collect_member_outputs(model, X)
        except McsxError as error:
            if not self.structure.stages:
                raise
            raise McsxError(f"{str(error).partition(' To treat')[0]} {_KEEP_WHOLE}") from None
        codes = self.seen[np.array([np.ravel(labels) for labels in members.labels], dtype=int)]
        probabilities = None
        if members.probabilities is not None:
            probabilities = np.zeros((*codes.shape, self.n_classes))
            for aligned, classes, given in zip(probabilities, members.classes, members.probabilities, strict=True):
                aligned[:, self.seen[classes.astype(int)]] = given
        weights = np.ones(len(codes)) if members.weights is None else members.weights
        return _Outputs(features, codes, probabilities, members.names, weights)

    def _check_usual_combiner(self, outputs: _Outputs) -> None:
        """Warn if the members, combined as `combiner=usual` combines them, disagree with the model itself."""
        if outputs.probabilities is not None and self.structure.stages:
            support = softmax(np.log(np.maximum(outputs.probabilities, np.finfo(float).tiny)).sum(axis=0))
        elif outputs.probabilities is not None and self.structure.soft_voting:
            support = np.tensordot(outputs.weights, outputs.probabilities, 1)
        else:
            support = np.column_stack([outputs.weights @ (outputs.codes == code) for code in range(self.n_classes)])
        own = self.seen[np.ravel(self.estimator.predict(outputs.features)).astype(int)]
        if np.array_equal(winners(support), own):
            return
        name = type(self.estimator).__name__
        if tied_for_best(support)[np.arange(len(own)), own].all():
            warn(f"On some rows, two classes are tied, and combiner=usual breaks the tie differently from {name}.")
        else:
            warn(
                f"On some rows, combiner=usual differs from {name}'s own predictions, because the model's predict "
                "method does not follow the standard rule for its kind of ensemble."
                + (f" {_KEEP_WHOLE}" if self.structure.size else " Use combiner=vote to get its own predictions.")
            )


@dataclass
class _Part:
    """The model of one member of a fitted ensemble."""

    fitted: _FittedEstimator
    index: int

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.fitted.outputs(X).codes[self.index]

    def predict_proba(self, X: np.ndarray) -> np.ndarray | None:
        probabilities = self.fitted.outputs(X).probabilities
        return None if probabilities is None else probabilities[self.index]


class EstimatorEnsemble(Ensemble):
    """A generator that fits the estimator from `estimator()`, and yields its members or boosting stages."""

    uses_learner = False
    whole: bool

    def estimator(self) -> Any:
        raise NotImplementedError

    @cached_property
    def _structure(self) -> _Structure:
        try:
            structure = _Structure.of(self.estimator(), self.whole)
            return replace(structure, size=None if structure.size is None else operator.index(structure.size))
        except (TypeError, ValueError) as error:
            if isinstance(error, McsxError):
                raise
            raise McsxError(f"The parameters of the ensemble {self.title()} are not valid: {error}") from None

    @property
    def gives_stages(self) -> bool:  # type: ignore[override]
        return self._structure.stages

    @property
    def sequential(self) -> bool:  # type: ignore[override]
        return self._structure.sequential

    @property
    def soft_voting(self) -> bool:  # type: ignore[override]
        return self._structure.soft_voting

    def member_learners(self, learner: Learner) -> list[Learner]:
        return []

    def gives_probabilities(self, learner: Learner) -> bool:
        return self._structure.probabilities

    def n_members(self, data: Data) -> int:
        self._warn_of_parameters_by_class(data.y)
        if self._structure.size is not None:
            return self._structure.size
        if not self.whole:
            warn(
                f"{self.title()} is scored as a single member, because mcsx cannot split it into members with a fixed "
                "combiner. To study the members of a stacking model, use ensemble=heterogeneous combiner=stacking. To "
                "split a LightGBM, XGBoost or CatBoost model into stages, install the package mcsx-boosters."
            )
        return 1

    def _warn_of_parameters_by_class(self, y: Any) -> None:
        labels = set(np.asarray(y).tolist())
        for name, value in self.estimator().get_params().items():
            is_by_class = name.endswith(("class_weight", "class_weights", "sampling_strategy"))
            if is_by_class and isinstance(value, dict) and labels != set(range(len(labels))):
                warn(
                    f"The model sees the classes as 0, 1, 2, … in sorted order. So the keys of its parameter {name} "
                    "are read as these numbers, and not as the data's labels."
                )

    def check_inner_folds(self) -> None:
        if self._structure.random:
            raise McsxError(
                "A selector or a trained combiner learns from copies of the members that are refitted without some "
                f"rows. But refitting {self.title()} draws new, unrelated members. Use a combiner that needs no "
                "training, or a built-in generator such as ensemble=bagging or ensemble=random_forest."
            )

    def generate(self, training: Training) -> Iterator[Member]:
        # Renumber the classes, because some libraries require 0, 1, 2, … and the training rows may lack a class.
        seen, y = np.unique(training.y, return_inverse=True)
        estimator = self._fit(training.features, y, training.seed)
        fitted = _FittedEstimator(estimator, self._structure, seen, training.n_classes)
        outputs = fitted.outputs(training.features)
        samples = training_samples(estimator) if self._structure.random else None
        for index, name in enumerate(outputs.names):
            member = training.member(index, model=_Part(fitted, index), name=name)
            member.weight = float(outputs.weights[index])
            if samples is not None:
                member.bag = np.bincount(samples[index], minlength=len(y)) > 0
            yield member

    def _fit(self, X: np.ndarray, y: np.ndarray, seed: int) -> Any:
        from sklearn.base import clone
        from sklearn.frozen import FrozenEstimator

        try:
            estimator = clone(self.estimator())
            parts = list(nested_estimators(estimator))
            if any(isinstance(part, FrozenEstimator) for part in parts):
                raise ValueError("A FrozenEstimator cannot be refitted, and may have seen the test rows.")
            make_quiet(estimator)
            # Each part gets its own seed. Otherwise two voters that differ only in their seeds would be identical.
            for index, part in enumerate(parts):
                set_random_states(part, derive_seed(seed, member=index))
            estimator.fit(X, y)
        except Exception as error:  # Each library has its own error classes.
            raise McsxError(f"The ensemble {self.title()} could not be fitted; check its parameters. {error}") from None
        return estimator


@dataclass
class _GivenEnsemble(GivenEstimator, EstimatorEnsemble):
    whole: bool = False


def ensemble_spec(given: Any) -> Any:
    """Wrap a scikit-learn classifier as a generator. Return a name, a dict or a component unchanged."""
    if not hasattr(given, "get_params") or isinstance(given, Component):
        return given
    check_classifier(given, "ensemble")
    return _GivenEnsemble(given)
