"""An mcsx plugin for dynamic selection: on each row, use the members that were right on similar held-out rows."""

from dataclasses import dataclass

import numpy as np

import mcsx


@dataclass
class _Dynamic(mcsx.Combiner):
    """The base class of combiners that give members votes according to their accuracy on a row's nearest neighbours."""

    needs = ("training", "features")
    learned_attributes = ("scale", "points", "correct")
    k: int = mcsx.option(7, "The number of nearest training rows on which the members are judged.", minimum=1)
    standardise: bool = mcsx.option(True, "Scale each feature to unit variance before measuring distances.")

    def fit(self, p: mcsx.Predictions) -> None:
        features = np.asarray(p.features, dtype=float)
        varies = np.ptp(features, axis=0) > 0
        self.scale = np.where(self.standardise & varies, features.std(axis=0), 1.0)
        self.points = features / self.scale
        self.correct = p.correct

    def votes(self, right: np.ndarray, answered: np.ndarray) -> np.ndarray:
        """Return the number of votes that each member has on each row.

        `right` has the shape (rows, neighbours, members), with the nearest neighbour first. It is True where the member
        was right on that neighbour. `answered` has the shape (rows, members), and is False for abstentions.
        """
        raise NotImplementedError

    def support(self, p: mcsx.Predictions) -> np.ndarray:
        from sklearn.neighbors import NearestNeighbors

        search = NearestNeighbors(n_neighbors=min(self.k, len(self.points))).fit(self.points)
        nearest = search.kneighbors(p.features / self.scale, return_distance=False)
        votes = self.votes(self.correct[nearest], p.answered) * p.answered
        # On a row where no member has earned a vote, give one vote to every member that answered.
        votes = np.where(votes.any(axis=1, keepdims=True), votes, p.answered)
        return np.column_stack([(votes * (p.codes == label)).sum(axis=1) for label in range(p.n_classes)])


@dataclass
class OLA(_Dynamic):
    """Overall local accuracy: follow the member that is right on the most neighbours. Ties go to the first member."""

    name = "ola"

    def votes(self, right: np.ndarray, answered: np.ndarray) -> np.ndarray:
        best = np.where(answered, right.sum(axis=1), -1).argmax(axis=1)
        return np.equal.outer(best, np.arange(right.shape[2]))


@dataclass
class KnoraEliminate(_Dynamic):
    """KNORA-E: a vote of the members that are right on all k neighbours. If there are none, k is reduced."""

    name = "knora_e"

    def votes(self, right: np.ndarray, answered: np.ndarray) -> np.ndarray:
        # Count each member's consecutive correct answers, starting from the nearest neighbour.
        streak = np.logical_and.accumulate(right, axis=1).sum(axis=1) * answered
        return streak == streak.max(axis=1, keepdims=True)


@dataclass
class KnoraUnion(_Dynamic):
    """KNORA-U: a vote in which each member has one vote for every neighbour that it gets right."""

    name = "knora_u"

    def votes(self, right: np.ndarray, answered: np.ndarray) -> np.ndarray:
        return right.sum(axis=1)


@mcsx.hookimpl
def mcsx_combiners() -> list[type]:
    return [OLA, KnoraEliminate, KnoraUnion]
