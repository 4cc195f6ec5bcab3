"""The `Predictions` class, which every source of predictions produces and every analysis reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from mcsx.errors import McsxError, listing
from mcsx.predictions import alignment, building, open_answers, validation
from mcsx.predictions.estimators import in_bag_mask, unwrap_estimator
from mcsx.predictions.labels import ABSTAIN, as_vector, code_type
from mcsx.predictions.normalising import Normalise
from mcsx.predictions.validation import ROW_CHECKS

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Predictions:
    """The answers of an ensemble's members on a set of rows, with the true labels.

    The object is immutable. Build it with `from_labels`, `from_probabilities`, `from_logits`, `from_answers` or
    `from_estimator`.

    Parameters
    ----------
    codes : ndarray of shape (rows, members)
        Each answer as an index into `classes`, or -1 for an abstention.
    truth : ndarray of shape (rows,)
        Each row's true label as an index into `classes`, or -1 if the label is unknown.
    classes : ndarray of shape (classes,)
        The class labels in sorted order: numbers first, then strings.
    names : tuple of str
        The members' names.
    weights : ndarray of shape (members,)
        The members' voting weights.
    probabilities : ndarray of shape (rows, members, classes), optional
        Each member's class probabilities. They are uniform on the rows where the member abstains.
    ids : array-like of shape (rows,), optional
        Each row's id.
    groups : array-like of shape (rows,), optional
        Each row's group, such as a patient id. Cross-validation keeps the rows of a group in the same fold.
    features : array-like of shape (rows, features), optional
        The rows' input features, which only some combiners need.
    row_weights, folds, times, slices : ndarray of shape (rows,), optional
        Each row's weight, cross-validation fold, time and slice (a category, such as its topic). See `with_rows`.
    places : ndarray of shape (rows,), optional
        Each row's index in the original predictions. `take_rows` sets it.
    reading : dict, optional
        The options that were used to read the answers, such as `positive` and `abstain`. `mcsx audit` stores these
        options with the ensemble that it recommends.
    in_bag : ndarray of bool, shape (rows, members), optional
        True where a member was fitted on the row. It is set only for predictions on the members' training rows.
    stages : bool, default False
        True if the members are the successive boosting steps of one model. Multiplying the members' probabilities, and
        scaling each row to sum to 1, then gives that model's probabilities.
    confidences : ndarray of shape (rows, members), optional
        Each member's confidence in its label, or NaN if it gave none. Each member may use a different scale.
    soft_voting : bool, default False
        True if the method that created the members averages their probabilities. The combiner `usual` then does too.
    failed : ndarray of bool, shape (rows, members), optional
        True where `Recommendation.ask` called a member and got no usable answer. The member abstains there.
    answers : ndarray of str, shape (rows, classes), optional
        For open answers, the text of each code in each row. `classes` then holds only the codes, and a code means
        nothing in another row. The code 0 stands for a true answer that no member gave.
    costs : ndarray of shape (rows, members), optional
        What each answer cost, as read with the option `cost_column`. It may be NaN where a member gave no answer. An
        audit of such predictions recommends a plan.
    samples : ndarray of shape (rows, members, samples), optional
        If the members answered each row several times, the code of each sample: -1 for no answer, and -2 after a row's
        last sample. `codes` then holds each member's commonest answer. `read_predictions` sets it.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": ["cat", "dog"], "b": ["cat", None]}, y=["cat", "dog"])
    >>> p
    Predictions(2 rows, 2 members, 2 classes, labels)
    >>> p.codes.tolist()
    [[0, 0], [1, -1]]
    """

    # The fields that have one entry per row.
    BY_ROW: ClassVar = (
        *("codes", "truth", "probabilities", "ids", "groups", "features"),
        *("row_weights", "folds", "times", "slices", "places", "in_bag", "confidences", "failed", "answers", "costs"),
        "samples",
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
    soft_voting: bool = False
    failed: np.ndarray | None = None
    answers: np.ndarray | None = None
    costs: np.ndarray | None = None
    samples: np.ndarray | None = None

    def __post_init__(self) -> None:
        dtype = code_type(len(self.classes))
        # In column-major order, the codes of one member, or of the first m members, are contiguous in memory.
        contiguous = {"codes": np.asfortranarray(self.codes, dtype), "truth": np.ascontiguousarray(self.truth, dtype)}
        for name, value in contiguous.items():
            object.__setattr__(self, name, value)
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray) and value.flags.writeable:
                view = value.view()
                view.setflags(write=False)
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
        """Build predictions from each member's label for each row.

        Parameters
        ----------
        labels : array, DataFrame or dict of columns
            The members' labels, with one column per member. None, NaN and "" mean that the member abstains.
        y : array-like of shape (rows,) or None
            The true labels, with None or NaN for an unknown label. If `classes` is given, `y` itself may be None.
        classes : array-like, optional
            All the class labels. An answer that is no spelling of one of them counts as an abstention, with a warning.
            By default, the classes are the distinct labels in `y`, and any other answer adds a class.
        names : sequence of str, optional
            The members' names. By default, the column names or dict keys, or else m1, m2, …
        weights : array-like of shape (members,), optional
            The members' voting weights. By default, all are equal.
        ids : array-like of shape (rows,), optional
            Each row's id.
        groups : array-like of shape (rows,), optional
            Each row's group, such as a patient id. Cross-validation keeps the rows of a group in the same fold.
        features : array-like of shape (rows, features), optional
            The rows' input features, which only some combiners need.
        abstain : label or list of them, optional
            Other values that mean an abstention, such as -1, or "none" if there are no such values. It is required if
            a value could be either an abstention or a class.
        confidences : array, DataFrame or dict of columns, optional
            Each member's confidence in its label, on any scale, with one column per member. NaN means that no
            confidence was given. Named columns are matched to members by name, and need not cover every member.
        **rows
            Any of `row_weights`, `folds`, `times` and `slices`. See `with_rows`.
        """
        validation.check_rows_agree(
            labels, y=y, confidences=confidences, ids=ids, groups=groups, features=features, **rows
        )
        answers = building.encode_labels(labels, y, classes, names, abstain, confidences)
        return cls(**building.complete_fields(answers, weights, ids, groups, features)).with_rows(**rows)

    @classmethod
    def from_answers(
        cls,
        answers: Any,
        y: Any = None,
        *,
        normalise: Normalise = "standard",
        names: Sequence[str] | None = None,
        weights: Any = None,
        ids: Any = None,
        groups: Any = None,
        abstain: Any = None,
        confidences: Any = None,
        **rows: Any,
    ) -> "Predictions":
        """Build predictions from open answers, such as numbers or phrases, where each row has its own possible answers.

        Answers are compared only within a row, as text, after normalising. A warning lists the spellings that merge.

        Parameters
        ----------
        answers : array, DataFrame or dict of columns
            The members' answers, with one column per member. None, NaN and "" mean no answer. The texts "None" and "NA"
            are answers.
        y : array-like of shape (rows,), optional
            The true answers, with None, NaN or "" for an unknown one.
        normalise : "standard", "none" or function, default "standard"
            "standard" ignores spacing, a final full stop, a LaTeX box and the way that a decimal number is written.
            "none" ignores only outer spaces. A function takes an answer's text, and returns the text to compare, or
            None for no answer. It is applied to `y` too.
        abstain : str or list of str, optional
            Texts that mean no answer, such as "I don't know".
        names, weights, ids, groups, confidences : optional
            As in `from_labels`.
        **rows
            Any of `row_weights`, `folds`, `times` and `slices`. See `with_rows`.

        Examples
        --------
        >>> p = mcsx.Predictions.from_answers({"a": ["$18", "x+1"], "b": ["20", None]}, y=["$18", "x"])
        >>> p.labels.tolist(), p.correct.tolist()
        ([['18', '20'], ['x+1', None]], [[True, False], [False, False]])
        """
        validation.check_rows_agree(answers, y=y, confidences=confidences, ids=ids, groups=groups, **rows)
        fields = open_answers.encode_answers(answers, y, names, normalise, abstain, confidences)
        return cls(**building.complete_fields(fields, weights, ids, groups, None)).with_rows(**rows)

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
        """Build predictions from each member's class probabilities.

        A member's label is its most probable class. It abstains on a row if all its probabilities for that row are NaN.

        Parameters
        ----------
        probabilities : array or dict by member
            The probabilities, of shape (rows, members, classes). For two classes, you can give only the second
            class's probabilities, of shape (rows, members). If a member's data frame has columns that are named after
            the classes, the columns are matched by name.
        y : array-like of shape (rows,) or None
            The true labels, with None or NaN for an unknown label. If `classes` is given, `y` itself may be None.
        classes : array-like, optional
            The class labels, in the order of the last axis. By default, the distinct true labels in sorted order.
        names, weights, ids, groups, features : optional
            As in `from_labels`.
        **rows
            Any of `row_weights`, `folds`, `times` and `slices`. See `with_rows`.

        Examples
        --------
        >>> mcsx.Predictions.from_probabilities([[0.2, 0.6], [0.9, 0.7]], ["no", "yes"]).labels.tolist()
        [['no', 'yes'], ['yes', 'yes']]
        """
        validation.check_rows_agree(probabilities, y=y, ids=ids, groups=groups, features=features, **rows)
        answers = building.encode_probabilities(probabilities, y, classes, names)
        return cls(**building.complete_fields(answers, weights, ids, groups, features)).with_rows(**rows)

    @classmethod
    def from_logits(cls, logits: Any, y: Any, classes: Any = None, **options: Any) -> "Predictions":
        """Build predictions from each member's logits or log-probabilities.

        The softmax turns them into probabilities. A member abstains on a row if all its logits for that row are NaN.

        Parameters
        ----------
        logits : array or dict by member
            The logits, of shape (rows, members, classes). For two classes, you can give only the second class's
            log-odds, of shape (rows, members).
        y : array-like of shape (rows,) or None
            The true labels, with None or NaN for an unknown label. If `classes` is given, `y` itself may be None.
        classes : array-like, optional
            The class labels, in the order of the last axis. By default, the distinct true labels in sorted order.
        **options
            Any other argument of `from_probabilities`.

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
        """Build predictions by applying each member of a fitted ensemble to `X`. Nothing is refitted.

        Parameters
        ----------
        estimator : estimator, list or dict
            A fitted bagging, forest, AdaBoost, gradient boosting, voting or stacking classifier, which may be inside
            a pipeline or a parameter search. You can also give a list or dict of fitted classifiers. For gradient
            boosting, each stage becomes a member.
        X : array-like of shape (rows, features)
            The features of the rows to predict.
        y : array-like of shape (rows,), optional
            The true labels, if they are known.
        ids, groups : array-like of shape (rows,), optional
            As in `from_labels`.
        in_bag : bool, default False
            If True, record which rows each member of a forest or bagging classifier was fitted on. `X` must then be
            the ensemble's training rows, in their original order.

        Returns
        -------
        Predictions
            The members' predictions. They include probabilities if every member gives them.

        Examples
        --------
        >>> from sklearn.ensemble import RandomForestClassifier
        >>> X, y = [[0], [1], [2], [3]], [0, 0, 1, 1]
        >>> mcsx.Predictions.from_estimator(RandomForestClassifier(3).fit(X, y), X, y)
        Predictions(4 rows, 3 members, 2 classes, probabilities)
        """
        validation.check_rows_agree(X, y=y, ids=ids, groups=groups)
        estimator, X = unwrap_estimator(estimator, X)
        if in_bag:
            p = cls.from_estimator(estimator, X, y, ids=ids, groups=groups)
            return replace(p, in_bag=in_bag_mask(estimator, X, p.n_rows))
        if hasattr(estimator, "member_predictions"):
            p = estimator.member_predictions(X, y)
            return replace(
                p,
                ids=validation.optional_row_vector(ids, "ids", p.n_rows),
                groups=validation.optional_row_vector(groups, "groups", p.n_rows),
            )
        return cls(**building.estimator_fields(estimator, X, y, ids, groups))

    def with_rows(
        self, *, row_weights: Any = None, folds: Any = None, times: Any = None, slices: Any = None
    ) -> "Predictions":
        """Return a copy with weights, folds, times or slices for the rows. Audits and trained combiners use them.

        Parameters
        ----------
        row_weights : array-like of shape (rows,), optional
            How much each row counts in fitting and in an audit's scores. Measures of information and diversity count
            every row once.
        folds : array-like of shape (rows,), optional
            Each row's cross-validation fold. These folds are used instead of random folds.
        times : array-like of shape (rows,), optional
            Each row's time, as a number, a date or an ISO 8601 string. An audit then scores each row with a rule that
            was fitted only on earlier rows.
        slices : array-like of shape (rows,), optional
            Each row's category, such as its topic. An audit reports on each slice separately, and may give the members
            different weights in each slice.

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
        """The row weights scaled to a mean of 1, or all ones if the rows have no weights."""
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
    def open(self) -> bool:
        """Whether each row has its own possible answers, as after `from_answers`, instead of shared classes."""
        return self.answers is not None

    def eligible(self, scores: np.ndarray, fill: float = -np.inf) -> np.ndarray:
        """Return rows × classes scores with `fill` in place of those that must not be predicted.

        Any class may be predicted, but an open answer only if one of these members gave it.

        Parameters
        ----------
        scores : ndarray of shape (rows, classes)
            A score for each class code on each row.
        fill : float, default -inf
            The score to give to a code that must not be predicted.
        """
        return np.where(self._given(slice(None)), scores, fill) if self.open else scores

    def _given(self, members: list[int] | slice) -> np.ndarray:
        """Return a rows × classes mask of the answers that the members gave, in any of their samples."""
        codes = self.codes[:, members]
        if self.samples is not None:
            codes = np.maximum(self.samples[:, members], ABSTAIN).reshape(self.n_rows, -1)
        return open_answers.given_mask(codes, self.n_classes)

    @property
    def y(self) -> np.ndarray:
        """The true labels, as the user spelled them."""
        return self.decode(self.truth)

    @property
    def labels(self) -> np.ndarray:
        """The members' labels, rows × members, with None for an abstention."""
        return self.decode(self.codes)

    @property
    def answered(self) -> np.ndarray:
        """A rows × members mask that is True where a member gives an answer, and False where it abstains."""
        return self.codes != ABSTAIN

    @property
    def unanswered(self) -> np.ndarray:
        """For each row, whether every member abstains."""
        return self.codes.max(axis=1) == ABSTAIN

    @property
    def correct(self) -> np.ndarray:
        """A rows × members mask that is True where a member's answer equals the true label."""
        return self.codes == self.known_truth()[:, None]

    def known_truth(self) -> np.ndarray:
        """Return the class codes of the true labels, or raise an error if any true label is unknown."""
        if self.truth.min() == ABSTAIN == self.truth.max():
            raise McsxError("These predictions have no true labels. Give y when you build them, or use mcsx.consensus.")
        if self.truth.min() == ABSTAIN:
            unknown = self.truth == ABSTAIN
            raise McsxError(
                f"The true label is missing in {unknown.sum()} rows, first in row {unknown.argmax() + 1}, but this "
                "operation needs every true label. Keep only the labelled rows with p.take_rows(p.truth >= 0), or use "
                "mcsx.consensus."
            )
        return self.truth

    def known_probabilities(self) -> np.ndarray:
        """Return the members' probabilities, or raise an error if the predictions hold only predicted classes."""
        if self.probabilities is None:
            raise McsxError("These members give only predicted classes. Give their probabilities, which are needed.")
        return self.probabilities

    def out_of_bag(self) -> np.ndarray:
        """Return a rows × members mask that is True where a member was fitted without the row.

        Raise an error if it is not known which rows each member was fitted on, or if any member was fitted on every
        row.
        """
        if self.in_bag is None or self.in_bag.all(axis=0).any():
            raise McsxError(
                "These members have no out-of-bag rows (training rows that a member was not fitted on). Use bagging "
                "or a random forest, which fit each member independently on a sample of the rows, and do not set a "
                "selector. If the ensemble is already fitted, give its training rows to Predictions.from_estimator "
                "with in_bag=True."
            )
        return ~self.in_bag

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """Convert class codes of any shape to labels, as the user spelled them. The code -1 becomes None.

        For open answers, the first axis of `codes` must be the rows, and the result is the normalised text.
        """
        if self.answers is not None:
            return open_answers.texts_of(self.answers, codes)
        if codes.size and codes.min() == ABSTAIN:
            return np.array([*self.classes.tolist(), None], dtype=object)[codes]
        return self.classes[codes]

    def first(self, n_members: int) -> "Predictions":
        """Return the predictions of the first `n_members` members, without copying any data."""
        return self.take_members(slice(n_members))

    def take_members(self, members: Sequence[int] | np.ndarray | slice) -> "Predictions":
        """Return the predictions of the given members: indices in the order wanted, a boolean mask or a slice."""
        index = alignment.as_indices(members, self.n_members, "members")
        return replace(
            self,
            codes=self.codes.T[index].T,
            names=tuple(np.array(self.names, dtype=object)[index]),
            weights=self.weights[index],
            probabilities=None if self.probabilities is None else self.probabilities[:, index],
            in_bag=None if self.in_bag is None else self.in_bag[:, index],
            confidences=None if self.confidences is None else self.confidences[:, index],
            failed=None if self.failed is None else self.failed[:, index],
            costs=None if self.costs is None else self.costs[:, index],
            samples=None if self.samples is None else self.samples[:, index],
        )

    def take_rows(self, rows: Sequence[int] | np.ndarray | slice) -> "Predictions":
        """Return the predictions for the given rows: indices in the order wanted, a boolean mask or a slice."""
        index = alignment.as_indices(rows, self.n_rows, "rows")
        arrays = {name: getattr(self, name) for name in self.BY_ROW}
        if self.places is None:
            arrays["places"] = np.arange(self.n_rows)
        return replace(self, **{name: array[index] for name, array in arrays.items() if array is not None})

    def in_canonical_order(self) -> "Predictions":
        """Return a copy with the rows sorted by content, so that seeded sampling does not depend on the input order."""
        return self.take_rows(alignment.canonical_order(self.codes, self.truth, self.probabilities))

    def aligned(self, names: Sequence[str], classes: np.ndarray) -> "Predictions":
        """Return a copy with the given members and class codes, so that it lines up with other predictions.

        Parameters
        ----------
        names : sequence of str
            The names of the members to keep, in the order wanted.
        classes : ndarray
            The class labels that the new codes refer to. They must include every label that these predictions use.
            Open answers keep their codes.
        """
        if missing := [name for name in names if name not in self.names]:
            raise McsxError(
                f"The predictions lack {listing(missing)}. They have {listing(self.names)}. Add the missing members, "
                "or rename the columns to match."
            )
        chosen = self.take_members([self.names.index(name) for name in names])
        if self.open:
            return chosen
        codes, truth, probabilities = alignment.recode(
            chosen.codes, self.truth, chosen.probabilities, self.classes, classes
        )
        if (samples := chosen.samples) is not None:
            recoded, _, _ = alignment.recode(np.maximum(samples, ABSTAIN), self.truth, None, self.classes, classes)
            chosen = replace(chosen, samples=np.where(samples < 0, samples, recoded))
        return replace(chosen, codes=codes, truth=truth, classes=classes, probabilities=probabilities)

    def to_frame(self) -> "pd.DataFrame":
        """Return the members' labels as a data frame, with one column per member."""
        import pandas as pd

        return pd.DataFrame(self.labels, columns=list(self.names), index=self.ids)

    def __repr__(self) -> str:
        if self.open:
            return f"Predictions({self.n_rows} rows, {self.n_members} members, open answers)"
        content = "labels" if self.probabilities is None else "probabilities"
        return f"Predictions({self.n_rows} rows, {self.n_members} members, {self.n_classes} classes, {content})"


def check_predictions(p: Any, allow_open: bool = False) -> Predictions:
    """Return `p` if it is a `Predictions`. Raise a helpful error if a user passed something else, such as an array.

    Open answers are refused too, unless the caller says that it can handle them.
    """
    if not isinstance(p, Predictions):
        raise McsxError(
            f"Give Predictions, not {type(p).__name__}: build them with Predictions.from_labels(labels, y)."
        )
    if p.open and not allow_open:
        raise McsxError(
            "This analysis needs classes that all rows share, but with open answers each row has its own. Use "
            "mcsx.audit, mcsx.consensus, mcsx.combine, mcsx.diversity or mcsx.pairwise."
        )
    return p
