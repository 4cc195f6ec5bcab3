"""Build Hu and Damper's class densities around balls of scores on which a combiner's decision does not change.

A score is the log-ratio of one class's probability to the last class's.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mcsx.components import Combiner
from mcsx.components.options import option
from mcsx.errors import McsxError
from mcsx.maths.information.entropy import class_counts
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


# The formulas give strict upper limits for σ.
_INSIDE_LIMIT = 1 - 1e-6
# Past this many steps, a training point's density is bounded below by its own Gaussian instead of evaluated.
_MOST_DENSITY_WORK = 5e8


@dataclass(kw_only=True)
class Construction:
    epsilon: float = option(0.1, "ε: the error is to exceed 1 − ε.", minimum=1e-4, below=1)
    density: float = option(2.0, "P: the density at every training point is to exceed it.", above=0)
    training_mass: Literal["half", "paper"] = option(
        "half", "The training points' mass: ε/2, or the paper's εn/(n+1), whose margin is thin."
    )
    tail: Literal["exact", "chernoff"] = option(
        "exact", "The Gaussian's tail outside the ball: χ², or the paper's bound."
    )
    centres: list[list[float]] | None = option(
        None, "For each class, scores where the combiner is wrong; found by default."
    )
    radius: float | None = option(None, "δ, the radius around given centres; found by default.", above=0)
    samples: int | None = option(None, "Draws for the certificate; by default 200/ε, and at least 10,000.", minimum=100)


@dataclass(frozen=True)
class ClassDensity:
    """Narrow Gaussians on a class's training `points`, with `mass` in all; the rest on one in the wrong `ball`."""

    points: np.ndarray
    mass: float
    sigma_train: float
    ball: Ball
    sigma_wrong: float

    def log_density(self, scores: np.ndarray) -> np.ndarray:
        wrong = math.log1p(-self.mass) + _log_mixture(scores, self.ball.centre[None], self.sigma_wrong)
        if not self.mass:
            return wrong
        return np.logaddexp(wrong, math.log(self.mass) + _log_mixture(scores, self.points, self.sigma_train))

    def least_log_density(self) -> float:
        """Over the training points."""
        count, dimensions = self.points.shape
        if count**2 * dimensions <= _MOST_DENSITY_WORK:
            return float(self.log_density(self.points).min(initial=math.inf))
        return math.log(self.mass / count) + _log_peak(self.sigma_train, dimensions)

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        noise, near = rng.standard_normal((n, len(self.ball.centre))), rng.random(n) < self.mass
        scores = self.ball.centre + self.sigma_wrong * noise
        if near.any():
            scores[near] = rng.choice(self.points, near.sum()) + self.sigma_train * noise[near]
        return scores


def _log_peak(sigma: float, dimensions: int) -> float:
    return -dimensions * math.log(math.sqrt(2 * math.pi) * sigma)


def _log_mixture(scores: np.ndarray, centres: np.ndarray, sigma: float) -> np.ndarray:
    from scipy.spatial.distance import cdist
    from scipy.special import logsumexp

    parts = np.array_split(scores, 1 + len(scores) * len(centres) // 4_000_000)
    sums = [logsumexp(cdist(part, centres, "sqeuclidean") / (-2 * sigma**2), axis=1) for part in parts]
    return np.concatenate(sums) - math.log(len(centres)) + _log_peak(sigma, centres.shape[1])


def class_density(points: np.ndarray, ball: Ball, settings: Construction) -> ClassDensity:
    from scipy.special import chdtri

    count, dimensions = points.shape
    mass = settings.epsilon * (count / (count + 1) if settings.training_mass == "paper" else 0.5 * bool(count))
    # Eqs. 3 and 4: one point's own Gaussian must peak above P.
    sigma_train = math.nan
    if count:
        log_volume = math.log(mass / count) - math.log(settings.density)
        sigma_train = math.exp(log_volume / dimensions) / math.sqrt(2 * math.pi)
    # Eqs. 5 and 6: the wrong Gaussian may have this much outside the ball.
    outside = (settings.epsilon - mass) / (1 - mass)
    if settings.tail == "chernoff":
        each_side = -math.expm1(math.log1p(-outside) / dimensions) / 2
        sigma_wrong = ball.radius / math.sqrt(-2 * dimensions * math.log(each_side))
    else:
        # Half of the slack is left unused, so that a sample can confirm the error.
        sigma_wrong = ball.radius / math.sqrt(chdtri(dimensions, outside / 2))
    return ClassDensity(points, mass, sigma_train * _INSIDE_LIMIT, ball, sigma_wrong * _INSIDE_LIMIT)


def draw_rows(densities: list[ClassDensity], like: Predictions, n: int, rng: np.random.Generator) -> Predictions:
    truth = rng.choice(like.n_classes, n, p=class_counts(like) / like.n_rows)
    scores = np.empty((n, len(densities[0].ball.centre)))
    for label in np.unique(truth):
        scores[truth == label] = densities[label].sample(int((truth == label).sum()), rng)
    return from_scores(scores, truth, like)
