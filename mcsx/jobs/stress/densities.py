"""Hu and Damper's class densities, for any number of members and classes."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mcsx.components.options import option
from mcsx.jobs.stress.balls import Ball, from_scores
from mcsx.maths.information.entropy import class_counts
from mcsx.predictions import Predictions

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
