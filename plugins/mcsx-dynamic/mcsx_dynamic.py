"""Dynamic selection: for each row, trust the members that were right on its nearest held-out neighbours."""

from dataclasses import dataclass

import numpy as np

import mcsx


@dataclass
class _Dynamic(mcsx.Combiner):
    needs = ("training", "features")
    learned_attributes = ("scale", "points", "correct")
    k: int = mcsx.option(7, "The number of neighbours.", minimum=1)
    standardise: bool = mcsx.option(True, "Scale the features before measuring distances.")

    def fit(self, p: mcsx.Predictions) -> None:
        features = np.asarray(p.features, dtype=float)
        self.scale = np.where(self.standardise & (np.ptp(features, axis=0) > 0), features.std(axis=0), 1.0)
        self.points, self.correct = features / self.scale, p.correct

    def votes(self, right: np.ndarray, answered: np.ndarray) -> np.ndarray:
        """Each member's votes on each row, given rows × neighbours (nearest first) × members correctness."""
        raise NotImplementedError

    def support(self, p: mcsx.Predictions) -> np.ndarray:
        from sklearn.neighbors import NearestNeighbors

        search = NearestNeighbors(n_neighbors=min(self.k, len(self.points))).fit(self.points)
        nearest = search.kneighbors(p.features / self.scale, return_distance=False)
        votes = self.votes(self.correct[nearest], p.answered) * p.answered
        # Where no member was right on any neighbour, all have an equal say.
        votes = np.where(votes.any(axis=1, keepdims=True), votes, p.answered)
        return np.column_stack([(votes * (p.codes == label)).sum(axis=1) for label in range(p.n_classes)])


@dataclass
class OLA(_Dynamic):
    """Overall local accuracy: the one member that is right on most neighbours; of equals, the first."""

    name = "ola"

    def votes(self, right: np.ndarray, answered: np.ndarray) -> np.ndarray:
        best = np.where(answered, right.sum(axis=1), -1).argmax(axis=1)
        return np.equal.outer(best, np.arange(right.shape[2]))


@dataclass
class KnoraEliminate(_Dynamic):
    """KNORA-E: the members right on all k neighbours vote; if none is, k shrinks."""

    name = "knora_e"

    def votes(self, right: np.ndarray, answered: np.ndarray) -> np.ndarray:
        streak = np.logical_and.accumulate(right, axis=1).sum(axis=1) * answered
        return streak == streak.max(axis=1, keepdims=True)


@dataclass
class KnoraUnion(_Dynamic):
    """KNORA-U: a member has a vote for each neighbour that it is right on."""

    name = "knora_u"

    def votes(self, right: np.ndarray, answered: np.ndarray) -> np.ndarray:
        return right.sum(axis=1)


@mcsx.hookimpl
def mcsx_combiners() -> list[type]:
    return [OLA, KnoraEliminate, KnoraUnion]
