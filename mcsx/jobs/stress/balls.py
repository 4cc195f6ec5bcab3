"""Find balls in the space of members' scores on which a combiner's decision does not change.

A score is the log-ratio of one class's probability to the last class's.
"""

from dataclasses import dataclass

import numpy as np

from mcsx.components import Combiner
from mcsx.errors import McsxError
from mcsx.maths.pooling.voting import softmax
from mcsx.predictions import ABSTAIN, Predictions

# Probabilities are clipped here before the logarithm, so scores stay within ±13.8.
CLIP = 1e-6


def to_scores(p: Predictions) -> np.ndarray:
    """Rows × (members · (classes − 1)). A bare label counts as full confidence."""
    one_hot = p.probabilities is None
    probabilities = np.equal.outer(p.codes, np.arange(p.n_classes)) if one_hot else p.known_probabilities()
    logs = np.log(np.maximum(probabilities, CLIP))
    return (logs[:, :, :-1] - logs[:, :, -1:]).reshape(p.n_rows, -1)


def from_scores(scores: np.ndarray, truth: np.ndarray, like: Predictions) -> Predictions:
    """New rows from the members of `like`."""
    logits = np.zeros((len(scores), like.n_members, like.n_classes))
    logits[:, :, :-1] = scores.reshape(len(scores), like.n_members, -1)
    return Predictions(
        logits.argmax(axis=2), truth, like.classes, like.names, like.weights, softmax(logits), stages=like.stages
    )


_PROBES = 400
_BATCH_CELLS = 2_000_000


class OutsideTheorem(McsxError):
    """The combiner does not meet the theorem's assumptions."""


@dataclass(frozen=True)
class Ball:
    centre: np.ndarray
    radius: float
    decision: int
    proved: bool


@dataclass(frozen=True)
class BlackBox:
    """A fitted combiner as a function of scores."""

    combiner: Combiner
    like: Predictions

    @property
    def batch(self) -> int:
        return max(1, _BATCH_CELLS // (self.like.n_members * self.like.n_classes))

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        decisions = []
        for first in range(0, len(scores), self.batch):
            batch = scores[first : first + self.batch]
            unknown_truth = np.full(len(batch), ABSTAIN)
            decisions.append(self.combiner.decide(from_scores(batch, unknown_truth, self.like)))
        return np.concatenate(decisions)

    def unanimous_point(self, label: int, lead: float) -> np.ndarray:
        logits = lead * (np.arange(self.like.n_classes) == label)
        return np.tile(logits[:-1] - logits[-1], self.like.n_members)

    def proved_radius(self, centre: np.ndarray, decision: int) -> float:
        """For a unanimous rule, the distance within which every member still ranks `decision` first."""
        if not self.combiner.unanimous:
            return 0.0
        logits = np.pad(centre.reshape(self.like.n_members, -1), ((0, 0), (0, 1)))
        # A boundary between two classes is diagonal unless one is the last, whose score is fixed at zero.
        free = np.arange(self.like.n_classes) < self.like.n_classes - 1
        gaps = np.delete(logits[:, [decision]] - logits, decision, axis=1)
        free_scores = np.delete(free, decision) + float(free[decision])
        distances = gaps / np.sqrt(free_scores)
        return max(0.0, float(distances.min()))

    def holds_on(self, centre: np.ndarray, radius: float, decision: int, rng: np.random.Generator) -> bool:
        """Whether random points on and inside the sphere all get this decision."""
        directions = rng.standard_normal((_PROBES, len(centre)))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        distances = radius * np.minimum(1, 2 * rng.random((_PROBES, 1)))  # Half lie on the sphere.
        decisions = self(centre + distances * directions)
        return bool((decisions == decision).all())

    def ball_at(self, centre: np.ndarray, rng: np.random.Generator, radius: float | None = None) -> Ball | None:
        """A ball of this radius, or of one that is proved, or else of half the first that sampling confirms."""
        decision = int(self(centre[None])[0])
        proved = self.proved_radius(centre, decision)
        if proved and (radius is None or radius <= proved * (1 + 1e-12)):
            return Ball(centre, radius or proved, decision, True)
        shrinking = np.sqrt(len(centre)) * 4.0 ** np.arange(1, -9, -1)
        for tried in [radius] if radius else shrinking:
            if self.holds_on(centre, tried, decision, rng):
                return Ball(centre, radius or float(tried / 2), decision, False)
        return None


def _candidate_centres(box: BlackBox, rng: np.random.Generator) -> np.ndarray:
    like = box.like
    some_classes = range(min(like.n_classes, 32))
    unanimous = [box.unanimous_point(label, lead) for lead in (4.0, 1.0, 12.0) for label in some_classes]
    some_rows = like.take_rows(rng.permutation(like.n_rows)[:200])
    dimensions = like.n_members * (like.n_classes - 1)
    drawn = [scale * rng.standard_normal((_PROBES, dimensions)) for scale in (1, 4, 12)]
    return np.vstack([*unanimous, to_scores(some_rows), *drawn])


def wrong_balls(box: BlackBox, rng: np.random.Generator) -> list[Ball]:
    """For each class, a ball on which the combiner decides otherwise. Two balls serve them all."""
    like = box.like
    candidates = _candidate_centres(box, rng)
    decisions = box(candidates)
    if len(set(decisions.tolist())) == 1:
        raise OutsideTheorem(
            f"The combiner '{box.combiner.name}' chose '{like.classes[decisions[0]]}' at all {len(candidates):,} "
            "points tried. The theorem's diverse assumption fails for a constant combiner, so there is no "
            "certificate."
        )
    found: list[Ball] = []
    for decision in dict.fromkeys(decisions.tolist()):
        balls = (box.ball_at(centre, rng) for centre in candidates[decisions == decision][:10])
        if ball := next(filter(None, balls), None):
            found.append(ball)
        if len(found) == 2:
            first, second = found
            return [second if label == first.decision else first for label in range(like.n_classes)]
    raise OutsideTheorem(
        f"No two balls were found on which the combiner '{box.combiner.name}' keeps to different decisions. "
        "The theorem's continuity assumption seems to fail, so there is no certificate."
    )


def given_balls(
    box: BlackBox, centres: list[list[float]], radius: float | None, rng: np.random.Generator
) -> list[Ball]:
    like = box.like
    shape = (like.n_classes, like.n_members * (like.n_classes - 1))
    if len(centres) != shape[0] or any(len(centre) != shape[1] for centre in centres):
        raise McsxError(f"Give {shape[0]} centres, one for each class, of {shape[1]} scores each.")
    balls = []
    for label, centre in enumerate(np.array(centres, dtype=float)):
        ball = box.ball_at(centre, rng, radius)
        if ball is None or ball.decision == label:
            raise McsxError(
                f"The ball around {centre.tolist()} is not wholly wrong for the class '{like.classes[label]}'. "
                "Move the centre, lower the radius, or give neither."
            )
        balls.append(ball)
    return balls
