"""Hu and Damper's No Panacea construction, for any number of members and classes, with its certificate."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from mcsx.components import Combiner
from mcsx.display import Tabular
from mcsx.errors import McsxError
from mcsx.measures.entropy import class_counts
from mcsx.options import option
from mcsx.predictions import Predictions
from mcsx.robustness.balls import Ball, BlackBox, OutsideTheorem, given_balls, wrong_balls
from mcsx.robustness.scores import from_scores, to_scores

if TYPE_CHECKING:
    import pandas as pd

CONFIDENCE = 0.99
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


def _class_density(points: np.ndarray, ball: Ball, settings: Construction) -> ClassDensity:
    from scipy.special import chdtri

    count, dimensions = points.shape
    mass = settings.epsilon * (count / (count + 1) if settings.training_mass == "paper" else 0.5 * bool(count))
    # Eqs. 3 and 4: one point's own Gaussian must peak above P.
    sigma_train = math.nan
    if count:
        sigma_train = math.exp((math.log(mass / count) - math.log(settings.density)) / dimensions) / math.sqrt(
            2 * math.pi
        )
    # Eqs. 5 and 6: the wrong Gaussian may have this much outside the ball.
    outside = (settings.epsilon - mass) / (1 - mass)
    if settings.tail == "chernoff":
        each_side = -math.expm1(math.log1p(-outside) / dimensions) / 2
        sigma_wrong = ball.radius / math.sqrt(-2 * dimensions * math.log(each_side))
    else:
        # Half of the slack is left unused, so that a sample can confirm the error.
        sigma_wrong = ball.radius / math.sqrt(chdtri(dimensions, outside / 2))
    return ClassDensity(points, mass, sigma_train * _INSIDE_LIMIT, ball, sigma_wrong * _INSIDE_LIMIT)


def _draw(densities: list[ClassDensity], like: Predictions, n: int, rng: np.random.Generator) -> Predictions:
    truth = rng.choice(like.n_classes, n, p=class_counts(like) / like.n_rows)
    scores = np.empty((n, len(densities[0].ball.centre)))
    for label in np.unique(truth):
        scores[truth == label] = densities[label].sample(int((truth == label).sum()), rng)
    return from_scores(scores, truth, like)


@dataclass(frozen=True, repr=False)
class Certificate(Tabular):
    """Class densities that fit the training scores and defeat the combiner, and the check of both claims.

    `error` is the real combiner's on `samples` draws, and `low` to `high` its 99% Clopper-Pearson interval.
    """

    combiner: str
    training: Predictions
    densities: list[ClassDensity]
    epsilon: float
    required_density: float
    least_log_density: float
    samples: int
    error: float
    low: float
    high: float

    @property
    def certified(self) -> bool:
        return self.least_log_density > math.log(self.required_density) and self.low > 1 - self.epsilon

    @property
    def radius_proved(self) -> bool:
        return all(density.ball.proved for density in self.densities)

    @property
    def sigma_train(self) -> float:
        """The smallest over the classes."""
        return min(density.sigma_train for density in self.densities if density.mass)

    @property
    def sigma_wrong(self) -> float:
        """The smallest over the classes."""
        return min(density.sigma_wrong for density in self.densities)

    def sample(self, n: int, seed: int = 0) -> Predictions:
        """Rows drawn from the densities, with the classes as common as in training."""
        if n < 1:
            raise McsxError(f"Draw at least one row, not {n}.")
        return _draw(self.densities, self.training, n, np.random.default_rng(seed))

    def log_density(self, scores: Predictions | np.ndarray) -> np.ndarray:
        """Rows × classes: each class's natural log-density at these predictions or scores."""
        points = to_scores(scores) if isinstance(scores, Predictions) else np.atleast_2d(np.asarray(scores, float))
        if points.shape[1] != (dimensions := len(self.densities[0].ball.centre)):
            raise McsxError(f"A point has {dimensions} scores, members × (classes − 1), not {points.shape[1]}.")
        return np.column_stack([density.log_density(points) for density in self.densities])

    def record(self) -> dict[str, Any]:
        return {
            "combiner": self.combiner,
            "certified": "yes" if self.certified else "no",
            "radius": "proved" if self.radius_proved else "sampled",
            **{name: getattr(self, name) for name in ("epsilon", "error", "low", "high", "samples")},
            "required_log_density": math.log(self.required_density),
            **{name: getattr(self, name) for name in ("least_log_density", "sigma_train", "sigma_wrong")},
        }

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame([self.record()])

    def _caption(self) -> str:
        return (
            f"{self.combiner} errs on {self.error:.1%} of draws ({self.low:.1%} to {self.high:.1%}): "
            f"{'certified' if self.certified else 'not certified'} above {1 - self.epsilon:.4g}, "
            f"with a {'proved' if self.radius_proved else 'sampled'} radius."
        )

    def __repr__(self) -> str:
        return f"Certificate({self._caption()})"


def check_reads_scores_alone(combiner: Combiner) -> None:
    if "features" in combiner.needs:
        raise OutsideTheorem(
            f"The combiner '{combiner.name}' reads the rows' features, so it is outside the No Panacea theorem, "
            "which is about functions of the members' scores alone. The milder attacks still apply."
        )


def certify(training: Predictions, combiner: Combiner, settings: Construction, seed: int) -> Certificate:
    """`combiner` is fitted."""
    from scipy.special import betaincinv

    check_reads_scores_alone(combiner)
    box, rng = BlackBox(combiner, training), np.random.default_rng(seed)
    if settings.radius and not settings.centres:
        raise McsxError("A radius needs centres. Give both, or neither.")
    balls = given_balls(box, settings.centres, settings.radius, rng) if settings.centres else wrong_balls(box, rng)
    scores, truth = to_scores(training), training.known_truth()
    densities = [_class_density(scores[truth == label], ball, settings) for label, ball in enumerate(balls)]
    samples, wrong = settings.samples or max(10_000, round(200 / settings.epsilon)), 0
    for done in range(0, samples, box.batch):
        drawn = _draw(densities, training, min(box.batch, samples - done), rng)
        wrong += int((combiner.decide(drawn) != drawn.truth).sum())
    risk = (1 - CONFIDENCE) / 2
    return Certificate(
        combiner.name,
        training,
        densities,
        settings.epsilon,
        settings.density,
        min(density.least_log_density() for density in densities if density.mass),
        samples,
        error=wrong / samples,
        low=float(betaincinv(wrong, samples - wrong + 1, risk)) if wrong else 0.0,
        high=float(betaincinv(wrong + 1, samples - wrong, 1 - risk)) if wrong < samples else 1.0,
    )
