"""`Predictions`: the one value that every source produces and every measure reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from mcsx.errors import McsxError, listing
from mcsx.predictions import alignment, building, validation
from mcsx.predictions.estimators import bags_of, unwrapped
from mcsx.predictions.labels import ABSTAIN, as_vector, code_type
from mcsx.predictions.validation import ROW_CHECKS

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Predictions:
    """What an ensemble's members said about some rows. Immutable; build it with a `from_*` method.

    Parameters
    ----------
    codes : ndarray of shape (rows, members)
        Each answer as an index into `classes`, or -1 for an abstention.
    truth : ndarray of shape (rows,)
        The true classes' codes; -1 where one is unknown.
    classes : ndarray of shape (classes,)
        The labels, sorted: numbers first, then texts.
    names : tuple of str
        The members' names.
    weights : ndarray of shape (members,)
        The members' voting weights.
    probabilities : ndarray of shape (rows, members, classes), optional
        Uniform where a member abstains.
    ids : array-like of shape (rows,), optional
        Each row's id.
    groups : array-like of shape (rows,), optional
        Rows with equal values stay in one fold.
    features : array-like of shape (rows, features), optional
        For combiners that read the rows' features.
    row_weights, folds, times, slices : ndarray of shape (rows,), optional
        See `with_rows`.
    places : ndarray of shape (rows,), optional
        Where each row stood before `take_rows`.
    reading : dict, optional
        The options that settled how the answers were read, such as positive. An audit and its recommendation keep them.
    in_bag : ndarray of bool, shape (rows, members), optional
        For the members' own training rows: False where a member was fitted without the row.
    stages : bool, default False
        Whether the members are a boosted model's stages, whose probabilities multiply to the model's.
    confidences : ndarray of shape (rows, members), optional
        Each member's confidence in its label, on a scale of its own; NaN where there is none.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": ["cat", "dog"], "b": ["cat", None]}, y=["cat", "dog"])
    >>> p
    Predictions(2 rows, 2 members, 2 classes, labels)
    >>> p.codes.tolist()
    [[0, 0], [1, -1]]
    """

    BY_ROW: ClassVar = (
        *("codes", "truth", "probabilities", "ids", "groups", "features"),
        *("row_weights", "folds", "times", "slices", "places", "in_bag", "confidences"),
    )

    codes: np.ndarray
    truth: np.ndarray
    classes: np.ndarray
    names: tuple[str, ...]
    weights: np.ndarray
    probabilities: np.ndarray | None = None
    ids: np.ndarray | None = None
    groups: np.ndarray | None = None
    features: np.ndarray | None = None
    row_weights: np.ndarray | None = None
    folds: np.ndarray | None = None
    times: np.ndarray | None = None
    slices: np.ndarray | None = None
    places: np.ndarray | None = None
    reading: Mapping[str, Any] = field(default_factory=dict)
    in_bag: np.ndarray | None = None
    stages: bool = False
    confidences: np.ndarray | None = None

    def __post_init__(self) -> None:
        small = code_type(len(self.classes))
        # Column-major codes make each member, and the first m members, one block of memory.
        laid_out = {
            "codes": np.asfortranarray(self.codes, small),
            "truth": np.ascontiguousarray(self.truth, small),
        }
        for name, value in {**vars(self), **laid_out}.items():
            if isinstance(value, np.ndarray):
                view = value.view()
                view.flags.writeable = False
                object.__setattr__(self, name, view)

    @classmethod
    def from_labels(
        cls,
        labels: Any,
        y: Any,
        *,
        classes: Any = None,
        names: Sequence[str] | None = None,
        weights: Any = None,
        ids: Any = None,
        groups: Any = None,
        features: Any = None,
        abstain: Any = None,
        confidences: Any = None,
        **rows: Any,
    ) -> "Predictions":
        """From each member's label for each row.

        Parameters
        ----------
        labels : array, DataFrame or dict of columns
            Rows × members. None, NaN and "" are abstentions.
        y : array-like of shape (rows,) or None
            The true labels, with None or NaN where one is unknown; or None, where `classes` is given.
        classes : array-like, optional
            Every class; by default those in `y`.
        names : sequence of str, optional
            The members' names; by default the columns' or m1, m2, …
        weights : array-like of shape (members,), optional
            The members' voting weights; by default equal.
        ids : array-like of shape (rows,), optional
            Each row's id.
        groups : array-like of shape (rows,), optional
            Rows with equal values stay in one fold.
        features : array-like of shape (rows, features), optional
            For combiners that read the rows' features.
        abstain : label or list of them, optional
            What else means no answer, such as -1; "none" if nothing does. Where that is in doubt, it must be given.
        confidences : array, DataFrame or dict of columns, optional
            Rows × members: each member's confidence in its label, on any scale; NaN where there is none. Named
            columns go by name, and may leave members out.
        **rows
            row_weights, folds, times and slices, as for `with_rows`.

        Returns
        -------
        Predictions
            With labels alone.
        """
        validation.check_rows_agree(
            labels, y=y, confidences=confidences, ids=ids, groups=groups, features=features, **rows
        )
        answers = building.encode_labels(labels, y, classes, names, abstain, confidences)
        return cls(**building.complete(answers, weights, ids, groups, features)).with_rows(**rows)

    @classmethod
    def from_probabilities(
        cls,
        probabilities: Any,
        y: Any,
        classes: Any = None,
        *,
        names: Sequence[str] | None = None,
        weights: Any = None,
        ids: Any = None,
        groups: Any = None,
        features: Any = None,
        **rows: Any,
    ) -> "Predictions":
        """From each member's probabilities. A member abstains where all of its are NaN.

        Parameters
        ----------
        probabilities : array or dict by member
            Rows × members × classes. For two classes, rows × members probabilities of the second will do. A
            member's data frame is read by its columns' names, where they are classes.
        y : array-like of shape (rows,) or None
            The true labels, with None or NaN where one is unknown; or None, where `classes` is given.
        classes : array-like, optional
            The class of each place on the last axis; by default the sorted true labels.
        names : sequence of str, optional
            The members' names; by default the columns' or m1, m2, …
        weights : array-like of shape (members,), optional
            The members' voting weights; by default equal.
        ids : array-like of shape (rows,), optional
            Each row's id.
        groups : array-like of shape (rows,), optional
            Rows with equal values stay in one fold.
        features : array-like of shape (rows, features), optional
            For combiners that read the rows' features.
        **rows
            row_weights, folds, times and slices, as for `with_rows`.

        Returns
        -------
        Predictions
            With probabilities, and each one's likeliest class as its label.

        Examples
        --------
        >>> mcsx.Predictions.from_probabilities([[0.2, 0.6], [0.9, 0.7]], ["no", "yes"]).labels.tolist()
        [['no', 'yes'], ['yes', 'yes']]
        """
        validation.check_rows_agree(probabilities, y=y, ids=ids, groups=groups, features=features, **rows)
        answers = building.encode_probabilities(probabilities, y, classes, names)
        return cls(**building.complete(answers, weights, ids, groups, features)).with_rows(**rows)

    @classmethod
    def from_logits(cls, logits: Any, y: Any, classes: Any = None, **options: Any) -> "Predictions":
        """From each member's logits or log-probabilities. A member abstains where all of its are NaN.

        Parameters
        ----------
        logits : array or dict by member
            Rows × members × classes. For two classes, rows × members log-odds of the second will do.
        y : array-like of shape (rows,) or None
            The true labels, with None or NaN where one is unknown; or None, where `classes` is given.
        classes : array-like, optional
            The class of each place on the last axis; by default the sorted true labels.
        **options
            As for `from_probabilities`.

        Returns
        -------
        Predictions
            With the softmax of the logits as probabilities.

        Examples
        --------
        >>> mcsx.Predictions.from_logits([[0.0, 2.0], [-1.0, 3.0]], ["no", "yes"]).probabilities[0, 0].tolist()
        [0.5, 0.5]
        """
        validation.check_rows_agree(logits, y=y, **options)
        probabilities, names = building.probabilities_from_logits(logits, y, classes)
        p = cls.from_probabilities(probabilities, y, classes, **{"names": names, **options})
        return replace(p, reading={"logits": True})

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: Any = None, *, ids: Any = None, groups: Any = None, in_bag: bool = False
    ) -> "Predictions":
        """From the members of a fitted ensemble. Nothing is refitted.

        Parameters
        ----------
        estimator : estimator, list or dict
            A fitted bagging, forest, AdaBoost, gradient boosting, voting or stacking classifier, perhaps in a pipeline
            or a search; or fitted classifiers. Gradient boosting's members are its stages.
        X : array-like of shape (rows, features)
            The features.
        y : array-like of shape (rows,), optional
            The true labels, if they are known.
        ids : array-like of shape (rows,), optional
            Each row's id.
        groups : array-like of shape (rows,), optional
            Rows with equal values stay in one fold.
        in_bag : bool, default False
            X is the very rows that a forest or bagging classifier was fitted on, in that order: record which of them
            each member saw.

        Returns
        -------
        Predictions
            With probabilities if every member gives them.

        Examples
        --------
        >>> from sklearn.ensemble import RandomForestClassifier
        >>> X, y = [[0], [1], [2], [3]], [0, 0, 1, 1]
        >>> mcsx.Predictions.from_estimator(RandomForestClassifier(3).fit(X, y), X, y)
        Predictions(4 rows, 3 members, 2 classes, probabilities)
        """
        validation.check_rows_agree(X, y=y, ids=ids, groups=groups)
        estimator, X = unwrapped(estimator, X)
        if in_bag:
            p = cls.from_estimator(estimator, X, y, ids=ids, groups=groups)
            return replace(p, in_bag=bags_of(estimator, X, p.n_rows))
        if hasattr(estimator, "member_predictions"):
            own = estimator.member_predictions(X, y)
            return replace(
                own,
                ids=validation.by_row(ids, "ids", own.n_rows),
                groups=validation.by_row(groups, "groups", own.n_rows),
            )
        return cls(**building.estimator_fields(estimator, X, y, ids, groups))

    def with_rows(
        self, *, row_weights: Any = None, folds: Any = None, times: Any = None, slices: Any = None
    ) -> "Predictions":
        """The same predictions, with more said about their rows. Audits and trained combiners read it.

        Parameters
        ----------
        row_weights : array-like of shape (rows,), optional
            How much each row counts in fitting and in an audit's scores. Measures of information and diversity count
            every row once.
        folds : array-like of shape (rows,), optional
            Rows with equal values are held out together, in place of drawn folds.
        times : array-like of shape (rows,), optional
            Numbers, dates or ISO 8601 texts. An audit then scores a row by what it learned from earlier ones only.
        slices : array-like of shape (rows,), optional
            The kind of each row, such as its topic. An audit reports each, and may weight the members by it.

        Examples
        --------
        >>> p = mcsx.Predictions.from_labels([[0, 0], [1, 0]], [0, 1])
        >>> p.with_rows(row_weights=[1, 3]).relative_weights.tolist()
        [0.5, 1.5]
        """
        given = {"row_weights": row_weights, "folds": folds, "times": times, "slices": slices}
        checked: dict[str, Any] = {
            name: ROW_CHECKS[name](as_vector(values, name, self.n_rows))
            for name, values in given.items()
            if values is not None
        }
        return replace(self, **checked) if checked else self

    @property
    def relative_weights(self) -> np.ndarray:
        """`row_weights` scaled to a mean of one; all ones where none are given."""
        if self.row_weights is None or not self.row_weights.any():
            return np.ones(self.n_rows)
        return self.row_weights / self.row_weights.mean()

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return self.codes.shape[0]

    @property
    def n_members(self) -> int:
        """The number of members."""
        return self.codes.shape[1]

    @property
    def n_classes(self) -> int:
        """The number of classes."""
        return len(self.classes)

    @property
    def y(self) -> np.ndarray:
        """The true labels, as the user spelt them."""
        return self.decode(self.truth)

    @property
    def labels(self) -> np.ndarray:
        """The members' labels, rows × members, with None for an abstention."""
        return self.decode(self.codes)

    @property
    def answered(self) -> np.ndarray:
        """Rows × members: False where a member abstains."""
        return self.codes != ABSTAIN

    @property
    def unanswered(self) -> np.ndarray:
        """For each row, whether every member abstains."""
        return self.codes.max(axis=1) == ABSTAIN

    @property
    def correct(self) -> np.ndarray:
        """Rows × members: True where a member is right."""
        return self.codes == self.known_truth()[:, None]

    def known_truth(self) -> np.ndarray:
        """`truth`, for work that cannot do without it."""
        if self.truth.min() == ABSTAIN == self.truth.max():
            raise McsxError("These predictions have no true labels. Give y when you build them, or use mcsx.consensus.")
        if self.truth.min() == ABSTAIN:
            unknown = self.truth == ABSTAIN
            raise McsxError(
                f"The true label is missing in {unknown.sum()} rows, first in row {unknown.argmax() + 1}, and this "
                "needs them all. Keep the others with p.take_rows(p.truth >= 0), or use mcsx.consensus."
            )
        return self.truth

    def known_probabilities(self) -> np.ndarray:
        """`probabilities`, for work that cannot do without them."""
        if self.probabilities is None:
            raise McsxError("These predictions hold labels alone, where probabilities are needed. Give probabilities.")
        return self.probabilities

    def out_of_bag(self) -> np.ndarray:
        """Rows × members: True where a member was fitted without the row. For work that cannot do without it."""
        if self.in_bag is None or self.in_bag.all(axis=0).any():
            raise McsxError(
                "These members have no out-of-bag rows: each must leave some out, and be fitted apart from the others. "
                "Use bagging or a random forest, with no selector; for a fitted one, give its "
                "training rows to Predictions.from_estimator with in_bag=True."
            )
        return ~self.in_bag

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """Convert class codes of any shape to labels, as the user spelled them. The code -1 becomes None."""
        if codes.size and codes.min() == ABSTAIN:
            return np.array([*self.classes.tolist(), None], dtype=object)[codes]
        return self.classes[codes]

    def first(self, n_members: int) -> "Predictions":
        """Return the predictions of the first `n_members` members, without copying any data."""
        return self.take_members(slice(n_members))

    def take_members(self, members: Sequence[int] | np.ndarray | slice) -> "Predictions":
        """Return the predictions of the given members: indices in the order wanted, a boolean mask or a slice."""
        index = alignment.index(members, self.n_members, "members")
        return replace(
            self,
            codes=self.codes.T[index].T,
            names=tuple(np.array(self.names, dtype=object)[index]),
            weights=self.weights[index],
            probabilities=None if self.probabilities is None else self.probabilities[:, index],
            in_bag=None if self.in_bag is None else self.in_bag[:, index],
            confidences=None if self.confidences is None else self.confidences[:, index],
        )

    def take_rows(self, rows: Sequence[int] | np.ndarray | slice) -> "Predictions":
        """Return the predictions for the given rows: indices in the order wanted, a boolean mask or a slice."""
        index = alignment.index(rows, self.n_rows, "rows")
        arrays = {name: vars(self)[name] for name in self.BY_ROW}
        if self.places is None:
            arrays["places"] = np.arange(self.n_rows)
        return replace(self, **{name: array[index] for name, array in arrays.items() if array is not None})

    def in_canonical_order(self) -> "Predictions":
        """The rows sorted by their content, so that seeded draws of rows do not depend on the order given."""
        return self.take_rows(alignment.canonical_order(self.codes, self.truth, self.probabilities))

    def aligned(self, names: Sequence[str], classes: np.ndarray) -> "Predictions":
        """These predictions, arranged like others.

        Parameters
        ----------
        names : sequence of str
            The members wanted, in order.
        classes : ndarray
            The classes to code by, which must include every label in use.
        """
        if missing := [name for name in names if name not in self.names]:
            raise McsxError(f"The predictions lack the members {listing(missing)}. They have {listing(self.names)}.")
        chosen = self.take_members([self.names.index(name) for name in names])
        codes, truth, probabilities = alignment.recode(
            chosen.codes, self.truth, chosen.probabilities, self.classes, classes
        )
        return replace(chosen, codes=codes, truth=truth, classes=classes, probabilities=probabilities)

    def to_frame(self) -> "pd.DataFrame":
        """The members' labels, a column each."""
        import pandas as pd

        return pd.DataFrame(self.labels, columns=list(self.names), index=self.ids)

    def __repr__(self) -> str:
        content = "labels" if self.probabilities is None else "probabilities"
        return f"Predictions({self.n_rows} rows, {self.n_members} members, {self.n_classes} classes, {content})"


def checked(p: Any) -> Predictions:
    """For public functions, whose users may pass the raw array."""
    if not isinstance(p, Predictions):
        raise McsxError(
            f"Give Predictions, not {type(p).__name__}: build them with Predictions.from_labels(labels, y)."
        )
    return p
