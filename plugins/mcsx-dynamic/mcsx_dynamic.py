"""An mcsx plugin for dynamic selection: on each row, use the members that were right on similar held-out rows."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

import mcsx
from mcsx import toolkit


def _nearest(points: np.ndarray, queries: np.ndarray | None, k: int) -> np.ndarray:
    """Return the indices of each query's k nearest points, nearest first.

    With None for `queries`, return each point's nearest other points.
    """
    from sklearn.neighbors import NearestNeighbors

    if queries is not None and queries.shape[1] != points.shape[1]:
        raise mcsx.McsxError("Give predictions with the same members and classes that the combiner was fitted on.")
    return NearestNeighbors(n_neighbors=min(k, len(points))).fit(points).kneighbors(queries, return_distance=False)


def _features(p: mcsx.Predictions, n_columns: int | None = None) -> np.ndarray:
    """Return the rows' features, or raise an error if distances cannot be measured with them."""
    if p.features is None:
        raise mcsx.McsxError("Dynamic selection needs the rows' features. Build the predictions with features=.")
    features = np.asarray(p.features, dtype=float)
    if not np.isfinite(features).all():
        raise mcsx.McsxError("Dynamic selection cannot measure distances with NaN or infinite features. Impute them.")
    if n_columns not in (None, features.shape[1]):
        raise mcsx.McsxError(
            f"The combiner was fitted on {n_columns} features, but these rows have {features.shape[1]}. Give the same "
            "features."
        )
    return features


def _profiles(p: mcsx.Predictions) -> np.ndarray:
    """Return each row's output profile, which is all the members' probabilities in one vector."""
    probabilities = p.known_probabilities()
    # With two classes, the second probability follows from the first, so it changes no row's neighbours.
    return probabilities[:, :, 0] if p.n_classes == 2 else probabilities.reshape(p.n_rows, -1)


def _count(marks: np.ndarray) -> np.ndarray:
    """Count the neighbours that are marked True, in an array of shape (rows, neighbours, members)."""
    # The smallest signed type that can hold the count is several times faster than NumPy's default of 64 bits.
    return marks.sum(axis=1, dtype=np.min_scalar_type(-marks.shape[1] - 1))


def _streaks(right: np.ndarray) -> np.ndarray:
    """Count each member's consecutive correct answers, starting from the nearest neighbour."""
    unbroken = right.copy()
    for place in range(1, right.shape[1]):
        unbroken[:, place] &= unbroken[:, place - 1]
    return _count(unbroken)


def _best(scores: np.ndarray, eligible: np.ndarray) -> np.ndarray:
    """Mark the eligible member with the highest score on each row. Ties go to the first member."""
    return np.equal.outer(np.where(eligible, scores, -1).argmax(axis=1), np.arange(scores.shape[1]))


def _lowest(scores: np.ndarray, eligible: np.ndarray, n: int) -> np.ndarray:
    """Mark the n eligible members with the lowest integer scores on each row. Ties go to the earlier members."""
    n_members = scores.shape[1]
    distinct = np.where(eligible, scores, np.int64(scores.max()) + 1) * n_members + np.arange(n_members)
    return eligible & (distinct <= np.partition(distinct, n - 1, axis=1)[:, [n - 1]])


@dataclass
class _Dynamic(mcsx.Combiner):
    """The base class of combiners that give members votes according to their accuracy on a row's nearest neighbours."""

    k: int = mcsx.option(7, "The number of nearest training rows on which the members are judged.", minimum=1)

    def fit(self, p: mcsx.Predictions) -> None:
        self.points = self.locate(p)
        self.correct = np.ascontiguousarray(p.correct)

    def locate(self, p: mcsx.Predictions) -> np.ndarray:
        """Return the rows' coordinates in the space in which their neighbours are found."""
        raise NotImplementedError

    def votes(self, p: mcsx.Predictions, nearest: np.ndarray) -> np.ndarray:
        """Return the number of votes that each member earns on each row.

        `nearest` holds the indices of each row's neighbours, nearest first. So `self.correct[nearest]` has the shape
        (rows, neighbours, members), and is True where the member was right on that neighbour.
        """
        raise NotImplementedError

    def member_votes(self, p: mcsx.Predictions) -> np.ndarray:
        if not hasattr(self, "points"):
            raise mcsx.McsxError(f"The combiner '{self.name}' is not fitted. Use the copy that fitted(train) returns.")
        if p.n_members != self.correct.shape[1]:
            raise mcsx.McsxError(
                f"The combiner was fitted on {self.correct.shape[1]} members, but these predictions have "
                f"{p.n_members}. Give the same members, in the same order."
            )
        votes = self.votes(p, _nearest(self.points, self.locate(p), self.k)) * p.answered
        # On a row where no member has earned a vote, give one vote to every member that answered.
        return np.where(votes.any(axis=1, keepdims=True), votes, p.answered).astype(int)

    def support(self, p: mcsx.Predictions) -> np.ndarray:
        # A member that abstains has no votes, so it does not matter which class it is counted under.
        cells = np.arange(p.n_rows)[:, None] * p.n_classes + np.maximum(p.codes, 0)
        totals = np.bincount(cells.ravel(), self.member_votes(p).ravel(), p.n_rows * p.n_classes)
        return totals.reshape(p.n_rows, p.n_classes)

    def predict(self, p: mcsx.Predictions) -> np.ndarray:
        # Where the members agree, every selection gives the same class, so no neighbours are needed.
        decisions = np.maximum(p.codes.max(axis=1), 0)
        disputed = np.flatnonzero((p.codes != decisions[:, None]).any(axis=1))
        if len(disputed):
            decisions[disputed] = toolkit.winners(self.support(p.take_rows(disputed)))
        return decisions


@dataclass
class _ByFeatures(_Dynamic):
    """The base class of dynamic combiners that find a row's neighbours by its features."""

    needs = ("training", "features")
    learned_attributes = ("scale", "points", "correct")
    standardise: bool = mcsx.option(True, "Scale each feature to unit variance before measuring distances.")

    def fit(self, p: mcsx.Predictions) -> None:
        features = _features(p)
        varies = np.ptp(features, axis=0) > 0
        self.scale = np.where(self.standardise & varies, features.std(axis=0), 1.0)
        super().fit(p)

    def locate(self, p: mcsx.Predictions) -> np.ndarray:
        return _features(p, len(self.scale)) / self.scale


@dataclass
class OLA(_ByFeatures):
    """Overall local accuracy: follow the member that is right on the most neighbours. Ties go to the first member."""

    name = "ola"

    def votes(self, p: mcsx.Predictions, nearest: np.ndarray) -> np.ndarray:
        return _best(_count(self.correct[nearest]), p.answered)


@dataclass
class LCA(_ByFeatures):
    """Local class accuracy: follow the member that does best on the neighbours for the class that it predicts."""

    name = "lca"
    learned_attributes = (*_ByFeatures.learned_attributes, "codes", "truth")
    measure: Literal["precision", "recall"] = mcsx.option(
        "precision", "Judge a member on the neighbours that it assigned to the class (precision), or that belong to it."
    )

    def fit(self, p: mcsx.Predictions) -> None:
        super().fit(p)
        self.codes = np.ascontiguousarray(p.codes)
        self.truth = p.truth

    def votes(self, p: mcsx.Predictions, nearest: np.ndarray) -> np.ndarray:
        classes = self.codes if self.measure == "precision" else self.truth[:, None]
        relevant = classes[nearest] == np.ascontiguousarray(p.codes)[:, None]
        return _best(_count(self.correct[nearest] & relevant) / np.maximum(_count(relevant), 1), p.answered)


@dataclass
class MCB(_ByFeatures):
    """Multiple classifier behaviour: follow a clearly best member, judged on neighbours that got similar answers."""

    name = "mcb"
    learned_attributes = (*_ByFeatures.learned_attributes, "codes")
    similarity: float = mcsx.option(
        0.7, "Keep a neighbour if more than this fraction of members answer it as they do the row.", minimum=0, below=1
    )
    margin: float = mcsx.option(0.1, "The lead in local accuracy that a member needs to decide alone.", above=0)
    fallback: Literal["all", "leaders"] = mcsx.option(
        "all", "Who votes if no member has that lead: all members, or those within the margin of the best."
    )

    def fit(self, p: mcsx.Predictions) -> None:
        super().fit(p)
        self.codes = np.ascontiguousarray(p.codes)

    def votes(self, p: mcsx.Predictions, nearest: np.ndarray) -> np.ndarray:
        similar = (self.codes[nearest] == np.ascontiguousarray(p.codes)[:, None]).mean(axis=2) > self.similarity
        similar[~similar.any(axis=1)] = True
        hits = _count(self.correct[nearest] & similar[:, :, None]) * p.answered
        deficit = (hits.max(axis=1, keepdims=True) - hits) / similar.sum(axis=1, keepdims=True)
        leaders = (deficit < self.margin) & p.answered
        return leaders if self.fallback == "leaders" else leaders | (leaders.sum(axis=1, keepdims=True) > 1)


@dataclass
class Rank(_ByFeatures):
    """Classifier rank: follow the member that is right on the most consecutive neighbours, from the nearest."""

    name = "rank"

    def votes(self, p: mcsx.Predictions, nearest: np.ndarray) -> np.ndarray:
        return _best(_streaks(self.correct[nearest]), p.answered)


@dataclass
class KnoraEliminate(_ByFeatures):
    """KNORA-E: a vote of the members that are right on all k neighbours. If there are none, k is reduced."""

    name = "knora_e"

    def votes(self, p: mcsx.Predictions, nearest: np.ndarray) -> np.ndarray:
        streaks = _streaks(self.correct[nearest]) * p.answered
        return streaks == streaks.max(axis=1, keepdims=True)


@dataclass
class KnoraUnion(_ByFeatures):
    """KNORA-U: a vote in which each member has one vote for every neighbour that it gets right."""

    name = "knora_u"

    def votes(self, p: mcsx.Predictions, nearest: np.ndarray) -> np.ndarray:
        return _count(self.correct[nearest])


@dataclass
class DESP(_ByFeatures):
    """DES-P: a vote of the members that are more accurate on the neighbours than a random guess."""

    name = "des_p"

    def votes(self, p: mcsx.Predictions, nearest: np.ndarray) -> np.ndarray:
        return _count(self.correct[nearest]) > nearest.shape[1] / p.n_classes


@dataclass
class DESKNN(_ByFeatures):
    """DES-KNN: shortlist the members that are most accurate on the neighbours, and let the most diverse ones vote."""

    name = "des_knn"
    accurate: float = mcsx.option(0.5, "The fraction of all members to shortlist, rounded down.", above=0, maximum=1)
    diverse: float = mcsx.option(0.3, "The fraction of all members that vote, rounded up.", above=0, maximum=1)
    among: Literal["shortlist", "all"] = mcsx.option(
        "shortlist", "The members against which a shortlisted member's diversity is measured."
    )

    def check(self, plan: mcsx.Plan) -> None:
        super().check(plan)
        if self.diverse > self.accurate:
            raise mcsx.McsxError(
                f"The combiner '{self.name}' takes its voters from the shortlist, so diverse={self.diverse} must not "
                f"exceed accurate={self.accurate}. Lower diverse, or raise accurate."
            )

    def votes(self, p: mcsx.Predictions, nearest: np.ndarray) -> np.ndarray:
        # Rounding to nine places first keeps 0.07 × 100 from being rounded up to 8.
        n_accurate = max(1, math.floor(round(self.accurate * p.n_members, 9)))
        n_diverse = max(1, math.ceil(round(self.diverse * p.n_members, 9)))
        wrong = ~self.correct[nearest]
        shortlist = _lowest(_count(wrong), p.answered, n_accurate)
        compared = wrong & shortlist[:, None] if self.among == "shortlist" else wrong
        # Each of a member's errors is a double fault with every other member that is wrong on the same neighbour.
        double_faults = np.einsum("rnm,rn->rm", wrong, compared.sum(axis=2) - 1)
        return _lowest(double_faults, shortlist, n_diverse)


@dataclass
class KNOP(_Dynamic):
    """K-nearest output profiles: KNORA-U, with neighbours found by the members' probabilities instead of features."""

    name = "knop"
    needs = ("training", "probabilities")
    learned_attributes = ("points", "correct")
    # It needs no features, so installing this plugin would otherwise add it to every audit of probabilities.
    listed = False

    def locate(self, p: mcsx.Predictions) -> np.ndarray:
        return _profiles(p)

    def votes(self, p: mcsx.Predictions, nearest: np.ndarray) -> np.ndarray:
        return _count(self.correct[nearest])


def _tenths(fractions: np.ndarray) -> np.ndarray:
    """Convert fractions to whole numbers from 0 to 10, which multinomial naive Bayes reads as counts."""
    return sum((fractions >= edge).view(np.uint8) for edge in np.linspace(0.1, 1, 10))


@dataclass
class MetaDES(_ByFeatures):
    """META-DES: a vote of the members that a second classifier, naive Bayes, expects to be right on the row."""

    name = "meta_des"
    needs = ("training", "features", "probabilities")
    learned_attributes = (*_ByFeatures.learned_attributes, "profiles", "true_class_tenths", "coefficients", "intercept")
    k_profiles: int = mcsx.option(5, "The number of nearest output profiles on which members are judged.", minimum=1)
    threshold: float = mcsx.option(
        0.5, "A member votes if its estimated probability of being right is above this.", above=0, below=1
    )
    max_consensus: float = mcsx.option(
        1.0, "Train naive Bayes on the rows where at most this fraction of the members agree.", above=0, maximum=1
    )

    def fit(self, p: mcsx.Predictions) -> None:
        from sklearn.naive_bayes import MultinomialNB

        if p.n_rows <= max(self.k, self.k_profiles):
            raise mcsx.McsxError(
                f"The combiner '{self.name}' needs more training rows than k={self.k} and k_profiles="
                f"{self.k_profiles}, but it has {p.n_rows}. Lower these options, or give more rows."
            )
        disputed = toolkit.tally(p, np.ones(p.n_members)).max(axis=1) / p.n_members <= self.max_consensus
        if not disputed.any():
            raise mcsx.McsxError(
                f"More than max_consensus={self.max_consensus} of the members agree on every training row, so the "
                f"combiner '{self.name}' has no rows to learn from. Raise max_consensus."
            )
        super().fit(p)
        self.profiles = _profiles(p)
        self.true_class_tenths = _tenths(p.known_probabilities()[np.arange(p.n_rows), :, p.truth])
        # A training row must not be its own neighbour, because that would reveal which members are right on it.
        neighbours = _nearest(self.points, None, self.k), _nearest(self.profiles, None, self.k_profiles)
        examples = self.meta_features(p, *neighbours)[disputed].swapaxes(1, 2)
        right = self.correct[disputed].ravel()
        # Counting each outcome at least once keeps the log-odds finite if the members are always right.
        outcomes = np.maximum(np.bincount(right, minlength=2), 1)
        model = MultinomialNB(class_prior=outcomes / outcomes.sum())
        model.partial_fit(examples.reshape(len(right), -1), right, classes=[False, True])
        # The log-odds of this model are linear in its inputs, so the saved state needs only plain numbers.
        self.coefficients = model.feature_log_prob_[1] - model.feature_log_prob_[0]
        self.intercept = float(model.class_log_prior_[1] - model.class_log_prior_[0])

    def meta_features(self, p: mcsx.Predictions, nearest: np.ndarray, nearest_profiles: np.ndarray) -> np.ndarray:
        """Describe each member on each row, in tenths, in an array of shape (rows, meta-features, members)."""
        right = self.correct[nearest]
        local_accuracy = _tenths(_count(right) / self.k)
        confidence = _tenths(np.maximum.reduce(list(np.moveaxis(p.known_probabilities(), 2, 0))))
        groups = [
            right * np.uint8(10),
            self.true_class_tenths[nearest],
            local_accuracy[:, None],
            self.correct[nearest_profiles] * np.uint8(10),
            confidence[:, None],
        ]
        return np.concatenate(groups, axis=1)

    def votes(self, p: mcsx.Predictions, nearest: np.ndarray) -> np.ndarray:
        described = self.meta_features(p, nearest, _nearest(self.profiles, _profiles(p), self.k_profiles))
        log_odds = self.intercept + np.einsum("rfm,f->rm", described, self.coefficients)
        return log_odds > math.log(self.threshold / (1 - self.threshold))


@mcsx.hookimpl
def mcsx_combiners() -> list[type]:
    return [OLA, LCA, MCB, Rank, KnoraEliminate, KnoraUnion, DESP, DESKNN, KNOP, MetaDES]
