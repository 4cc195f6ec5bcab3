"""Build a distribution of member outputs on which a given combiner fails (Hu and Damper's No Panacea theorem).

A member's score for a class is log(P(class) / P(last class)). A point is the vector of all the members' scores for one
row. Each true class gets a probability density over these points. Most of its mass lies in a ball (the points within
some radius of a centre) where the combiner predicts a wrong class.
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
    """Return log(P(class) / P(last class)) for each row, member and class except the last.

    The result has members × (classes − 1) columns. A member that gives only a label is treated as giving that label
    probability 1.
    """
    one_hot = p.probabilities is None
    probabilities = np.equal.outer(p.codes, np.arange(p.n_classes)) if one_hot else p.known_probabilities()
    logs = np.log(np.maximum(probabilities, CLIP))
    return (logs[:, :, :-1] - logs[:, :, -1:]).reshape(p.n_rows, -1)


def from_scores(scores: np.ndarray, truth: np.ndarray, like: Predictions) -> Predictions:
    """Convert log-ratio scores to predictions, with the same members and classes as `like`."""
    logits = np.zeros((len(scores), like.n_members, like.n_classes))
    logits[:, :, :-1] = scores.reshape(len(scores), like.n_members, -1)
    return Predictions(
        logits.argmax(axis=2), truth, like.classes, like.names, like.weights, softmax(logits), stages=like.stages
    )


# The number of random points used to test a ball, and to look for a ball's centre at each scale.
_PROBES = 400
# The limit on rows × members × classes in one call to the combiner, which bounds memory.
_BATCH_CELLS = 2_000_000


class OutsideTheorem(McsxError):
    """The combiner does not meet the assumptions of the No Panacea theorem."""


@dataclass(frozen=True)
class Ball:
    """A ball in the space of member outputs, inside which the combiner always predicts the class `decision`.

    If `proved` is False, this was only checked at random points in the ball.
    """

    centre: np.ndarray
    radius: float
    decision: int
    proved: bool


@dataclass(frozen=True)
class BlackBox:
    """A fitted combiner, wrapped as a function from the members' scores to a predicted class.

    A score is log(P(class) / P(last class)). The predictions `like` supply the classes, and the members' names and
    weights.
    """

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
        """Return member outputs in which all members favour the class `label`, by a logit difference of `lead`."""
        logits = lead * (np.arange(self.like.n_classes) == label)
        return np.tile(logits[:-1] - logits[-1], self.like.n_members)

    def proved_radius(self, centre: np.ndarray, decision: int) -> float:
        """Return a radius around `centre` within which the combiner is certain to predict the class `decision`.

        `centre` is a vector of member outputs. Within this radius, every member ranks that class first. Return 0 if the
        combiner can overrule members that all agree, because nothing is then certain.
        """
        if not self.combiner.unanimous:
            return 0.0
        logits = np.pad(centre.reshape(self.like.n_members, -1), ((0, 0), (0, 1)))
        # The distance to the boundary between two classes is their gap over √2, because both scores can move. If one
        # of them is the last class, whose score is fixed at zero, the distance is the whole gap.
        free = np.arange(self.like.n_classes) < self.like.n_classes - 1
        gaps = np.delete(logits[:, [decision]] - logits, decision, axis=1)
        free_scores = np.delete(free, decision) + float(free[decision])
        distances = gaps / np.sqrt(free_scores)
        return max(0.0, float(distances.min()))

    def holds_on(self, centre: np.ndarray, radius: float, decision: int, rng: np.random.Generator) -> bool:
        """Return whether the combiner gives `decision` at random points up to `radius` away from `centre`."""
        directions = rng.standard_normal((_PROBES, len(centre)))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        distances = radius * np.minimum(1, 2 * rng.random((_PROBES, 1)))  # Half lie on the sphere.
        decisions = self(centre + distances * directions)
        return bool((decisions == decision).all())

    def ball_at(self, centre: np.ndarray, rng: np.random.Generator, radius: float | None = None) -> Ball | None:
        """Return a ball of member outputs around `centre` in which the combiner predicts only one class, or None.

        If `radius` is not given, use the result of `proved_radius`. If that is 0, try smaller and smaller radii until
        random points in the ball all get the same prediction, and then use half of that radius.
        """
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
    """Return vectors of member outputs to try as centres of regions where the combiner predicts only one class.

    There are three kinds: outputs in which all members agree, outputs on training rows, and random outputs.
    """
    like = box.like
    some_classes = range(min(like.n_classes, 32))
    unanimous = [box.unanimous_point(label, lead) for lead in (4.0, 1.0, 12.0) for label in some_classes]
    some_rows = like.take_rows(rng.permutation(like.n_rows)[:200])
    dimensions = like.n_members * (like.n_classes - 1)
    drawn = [scale * rng.standard_normal((_PROBES, dimensions)) for scale in (1, 4, 12)]
    return np.vstack([*unanimous, to_scores(some_rows), *drawn])


def wrong_balls(box: BlackBox, rng: np.random.Generator) -> list[Ball]:
    """Return, for each class, a ball-shaped region of member outputs where the combiner never predicts that class.

    Only two balls are needed. If the combiner predicts A in the first and B in the second, class A gets the second
    ball, and every other class gets the first.
    """
    like = box.like
    candidates = _candidate_centres(box, rng)
    decisions = box(candidates)
    if len(set(decisions.tolist())) == 1:
        raise OutsideTheorem(
            f"mcsx cannot build data on which the combiner '{box.combiner.name}' fails, because it predicted "
            f"'{like.classes[decisions[0]]}' for all {len(candidates):,} member outputs tried. The No Panacea theorem "
            "covers only combiners that can predict at least two classes, which it calls “diverse”."
        )
    balls_found: list[Ball] = []
    for decision in dict.fromkeys(decisions.tolist()):
        balls = (box.ball_at(centre, rng) for centre in candidates[decisions == decision][:10])
        if ball := next(filter(None, balls), None):
            balls_found.append(ball)
        if len(balls_found) == 2:
            first, second = balls_found
            return [second if label == first.decision else first for label in range(like.n_classes)]
    raise OutsideTheorem(
        f"mcsx cannot build data on which the combiner '{box.combiner.name}' fails. It needs two small regions of "
        "member outputs, such that the combiner always predicts one class in the first and another class in the "
        "second. It found none, because even tiny changes to the outputs seem to change the prediction. The No "
        "Panacea theorem assumes continuity, so it does not cover such a combiner."
    )


def given_balls(
    box: BlackBox, centres: list[list[float]], radius: float | None, rng: np.random.Generator
) -> list[Ball]:
    """Return the region within `radius` of each of `centres`. The user gives one centre per true class.

    Raise an error unless the combiner predicts the same wrong class everywhere in a region.
    """
    like = box.like
    shape = (like.n_classes, like.n_members * (like.n_classes - 1))
    if len(centres) != shape[0] or any(len(centre) != shape[1] for centre in centres):
        raise McsxError(f"Give {shape[0]} centres, one for each class, of {shape[1]} scores each.")
    balls = []
    for label, centre in enumerate(np.array(centres, dtype=float)):
        ball = box.ball_at(centre, rng, radius)
        if ball is None or ball.decision == label:
            raise McsxError(
                f"The centre for the class '{like.classes[label]}' is {centre.tolist()}, but the combiner does not "
                "predict the same wrong class at every point within the radius. Move the centre, lower the radius, or "
                "leave out the options centres and radius."
            )
        balls.append(ball)
    return balls


# The paper's formulas give limits that σ must stay strictly below, so each σ is multiplied by this factor.
_INSIDE_LIMIT = 1 - 1e-6
# The limit on points² × dimensions for computing the density at every training point. Above it, the peak of one
# point's Gaussian is used as a lower bound.
_MAX_DENSITY_WORK = 5e8


@dataclass(kw_only=True)
class Construction:
    epsilon: float = option(
        0.1,
        "mcsx builds artificial data on which the combiner's accuracy is below this value (ε in the No Panacea "
        "theorem).",
        minimum=1e-4,
        below=1,
    )
    density: float = option(
        2.0,
        "mcsx builds an artificial distribution on which the combiner fails. Its probability density must exceed this "
        "value at every real training row (P in the No Panacea theorem).",
        above=0,
    )
    training_mass: Literal["half", "paper"] = option(
        "half",
        "How much of each class's artificial data is placed near the real training rows. The rest is placed where the "
        "combiner is wrong. 'half' gives the share epsilon/2. 'paper' gives epsilon × n/(n+1) for a class with n "
        "training rows, as Hu and Damper do; the combiner's accuracy is then only just below epsilon.",
    )
    tail: Literal["exact", "chernoff"] = option(
        "exact",
        "Most artificial rows are drawn from a Gaussian, which must be narrow enough that few fall outside the region "
        "where the combiner is wrong. 'exact' computes its width from the χ² distribution, and 'chernoff' from a "
        "Chernoff bound.",
    )
    centres: list[list[float]] | None = option(
        None,
        "The points around which the artificial rows are placed, one for each true class. The combiner must be wrong "
        "at each point. By default mcsx searches for them. With classes A and B, a point lists log(P(A) / P(B)) for "
        "each member. For two members, [[-2,-2],[2,2]] puts A's rows where both favour B, and B's rows where both "
        "favour A. With more classes, each member has log(P(class) / P(last class)) for every class but the last.",
    )
    radius: float | None = option(
        None,
        "The combiner must be wrong everywhere within this distance of each point in the option centres (δ in the No "
        "Panacea theorem). By default mcsx finds such a distance.",
        above=0,
    )
    samples: int | None = option(
        None,
        "The number of artificial rows drawn to measure the combiner's error. The default is 200 divided by the "
        "option epsilon, and at least 10,000.",
        minimum=100,
    )


@dataclass(frozen=True)
class ClassDensity:
    """The probability density of the members' outputs for one true class, built to make the combiner fail.

    It is a mixture of Gaussians. There is a narrow Gaussian on each of the class's training `points`, and their weights
    sum to `mass`. One more Gaussian, of weight 1 − `mass`, is centred in `ball`, a region where the combiner predicts a
    wrong class.
    """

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
        """Return the lowest log-density at any training point, or a lower bound on it if there are many points."""
        count, dimensions = self.points.shape
        if count**2 * dimensions <= _MAX_DENSITY_WORK:
            return float(self.log_density(self.points).min(initial=math.inf))
        return math.log(self.mass / count) + _log_peak(self.sigma_train, dimensions)

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        noise = rng.standard_normal((n, len(self.ball.centre)))
        near = rng.random(n) < self.mass
        scores = self.ball.centre + self.sigma_wrong * noise
        if near.any():
            scores[near] = rng.choice(self.points, near.sum()) + self.sigma_train * noise[near]
        return scores


def _log_peak(sigma: float, dimensions: int) -> float:
    """Return the log-density of a spherical Gaussian at its centre."""
    return -dimensions * math.log(math.sqrt(2 * math.pi) * sigma)


def _log_mixture(scores: np.ndarray, centres: np.ndarray, sigma: float) -> np.ndarray:
    """Return the log-density at `scores` of an equal mixture of spherical Gaussians on `centres`."""
    from scipy.spatial.distance import cdist
    from scipy.special import logsumexp

    parts = np.array_split(scores, 1 + len(scores) * len(centres) // 4_000_000)
    sums = [logsumexp(cdist(part, centres, "sqeuclidean") / (-2 * sigma**2), axis=1) for part in parts]
    return np.concatenate(sums) - math.log(len(centres)) + _log_peak(sigma, centres.shape[1])


def class_density(points: np.ndarray, ball: Ball, settings: Construction) -> ClassDensity:
    from scipy.special import chdtri

    count, dimensions = points.shape
    if count == 0:
        mass = 0.0
    elif settings.training_mass == "paper":
        mass = settings.epsilon * (count / (count + 1))
    else:
        mass = settings.epsilon / 2
    # Hu and Damper's equations 3 and 4: the Gaussian on each training point must peak above P by itself.
    sigma_train = math.nan
    if count:
        log_volume = math.log(mass / count) - math.log(settings.density)
        sigma_train = math.exp(log_volume / dimensions) / math.sqrt(2 * math.pi)
    # Equations 5 and 6: the Gaussian in the ball may have at most this share of its mass outside the ball.
    outside = (settings.epsilon - mass) / (1 - mass)
    if settings.tail == "chernoff":
        each_side = -math.expm1(math.log1p(-outside) / dimensions) / 2
        sigma_wrong = ball.radius / math.sqrt(-2 * dimensions * math.log(each_side))
    else:
        # Use only half of the allowed mass, so that the error is far enough above 1 − ε for a sample to confirm it.
        sigma_wrong = ball.radius / math.sqrt(chdtri(dimensions, outside / 2))
    return ClassDensity(points, mass, sigma_train * _INSIDE_LIMIT, ball, sigma_wrong * _INSIDE_LIMIT)


def draw_rows(densities: list[ClassDensity], like: Predictions, n: int, rng: np.random.Generator) -> Predictions:
    """Draw `n` artificial rows of member outputs, each from the density of its true class.

    The true classes are drawn with the frequencies that they have in the predictions `like`.
    """
    truth = rng.choice(like.n_classes, n, p=class_counts(like) / like.n_rows)
    scores = np.empty((n, len(densities[0].ball.centre)))
    for label in np.unique(truth):
        scores[truth == label] = densities[label].sample(int((truth == label).sum()), rng)
    return from_scores(scores, truth, like)
