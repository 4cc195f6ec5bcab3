"""The No Panacea certificate: build the densities, then check both of the theorem's claims on them."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mcsx.components import Combiner
from mcsx.components.options import with_options
from mcsx.components.registry import Spec, build
from mcsx.errors import McsxError
from mcsx.jobs.stress.densities import (
    BlackBox,
    ClassDensity,
    Construction,
    OutsideTheorem,
    class_density,
    draw_rows,
    given_balls,
    to_scores,
    wrong_balls,
)
from mcsx.maths.stats.significance import exact_interval
from mcsx.predictions import Predictions, checked
from mcsx.predictions.frames import Tabular

if TYPE_CHECKING:
    import pandas as pd

CONFIDENCE = 0.99


@dataclass(frozen=True, repr=False)
class Certificate(Tabular):
    """What `no_panacea` returns: class densities that fit the training scores and defeat the combiner.

    Attributes
    ----------
    combiner : str
        Its name.
    training : Predictions
        The rows at which the densities are high.
    densities : list
        Each class's mixture of Gaussians.
    epsilon, required_density : float
        The theorem's ε and P.
    least_log_density : float
        Over the training rows.
    samples : int
        The number of draws.
    error, low, high : float
        The real combiner's error on them, and its 99% Clopper-Pearson interval.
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
        """Whether the combiner is shown to be defeated: the density exceeds P, and `low` exceeds 1 − ε."""
        return self.least_log_density > math.log(self.required_density) and self.low > 1 - self.epsilon

    @property
    def radius_proved(self) -> bool:
        """Whether the balls on which the combiner is wrong are proved, rather than sampled."""
        return all(density.ball.proved for density in self.densities)

    @property
    def sigma_train(self) -> float:
        """The width of the Gaussians on the training rows; the smallest over the classes."""
        return min(density.sigma_train for density in self.densities if density.mass)

    @property
    def sigma_wrong(self) -> float:
        """The width of the Gaussian in the wrong ball; the smallest over the classes."""
        return min(density.sigma_wrong for density in self.densities)

    def sample(self, n: int, seed: int = 0) -> Predictions:
        """Rows drawn from the densities, with the classes as common as in training.

        Parameters
        ----------
        n : int
            How many.
        seed : int, default 0
            Decides every draw.
        """
        if n < 1:
            raise McsxError(f"Draw at least one row, not {n}.")
        return draw_rows(self.densities, self.training, n, np.random.default_rng(seed))

    def log_density(self, scores: Predictions | np.ndarray) -> np.ndarray:
        """Return each class's natural log-density, as an array of rows × classes.

        `scores` is a `Predictions`, or an array with members × (classes − 1) log-ratios in each row.
        """
        points = to_scores(scores) if isinstance(scores, Predictions) else np.atleast_2d(np.asarray(scores, float))
        if points.shape[1] != (dimensions := len(self.densities[0].ball.centre)):
            raise McsxError(f"A point has {dimensions} scores, members × (classes − 1), not {points.shape[1]}.")
        return np.column_stack([density.log_density(points) for density in self.densities])

    def record(self) -> dict[str, Any]:
        """The numbers, by name."""
        return {
            "combiner": self.combiner,
            "certified": "yes" if self.certified else "no",
            "radius": "proved" if self.radius_proved else "sampled",
            **{name: getattr(self, name) for name in ("epsilon", "error", "low", "high", "samples")},
            "required_log_density": math.log(self.required_density),
            **{name: getattr(self, name) for name in ("least_log_density", "sigma_train", "sigma_wrong")},
        }

    def to_frame(self) -> "pd.DataFrame":
        """The numbers, as one row."""
        import pandas as pd

        return pd.DataFrame([self.record()])

    def _caption(self) -> str:
        return (
            f"{self.combiner} errs on {self.error:.1%} of draws ({self.low:.1%} to {self.high:.1%}): "
            f"{'defeated, certified' if self.certified else 'not certified'} above {1 - self.epsilon:.4g}, "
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
    check_reads_scores_alone(combiner)
    box, rng = BlackBox(combiner, training), np.random.default_rng(seed)
    if settings.radius and not settings.centres:
        raise McsxError("A radius needs centres. Give both, or neither.")
    balls = given_balls(box, settings.centres, settings.radius, rng) if settings.centres else wrong_balls(box, rng)
    scores, truth = to_scores(training), training.known_truth()
    densities = [class_density(scores[truth == label], ball, settings) for label, ball in enumerate(balls)]
    samples, wrong = settings.samples or max(10_000, round(200 / settings.epsilon)), 0
    for done in range(0, samples, box.batch):
        drawn = draw_rows(densities, training, min(box.batch, samples - done), rng)
        wrong += int((combiner.decide(drawn) != drawn.truth).sum())
    low, high = exact_interval(wrong, samples, CONFIDENCE)
    return Certificate(
        combiner.name,
        training,
        densities,
        settings.epsilon,
        settings.density,
        min(density.least_log_density() for density in densities if density.mass),
        samples,
        error=wrong / samples,
        low=low,
        high=high,
    )


def no_panacea(
    p: Predictions, combiner: Spec = "sum", epsilon: float = 0.1, *, seed: int = 0, **options: Any
) -> Certificate:
    """Hu and Damper's construction: densities that are high at every row, and on which the combiner fails.

    Parameters
    ----------
    p : Predictions
        The training rows. A trained combiner learns from them.
    combiner : str, dict or Combiner, default "sum"
        The combiner to defeat.
    epsilon : float, default 0.1
        Its error is to exceed 1 − ε.
    seed : int, default 0
        Decides every draw.
    **options
        Those of the metric `no_panacea`: density (the paper's P), training_mass, tail, centres, radius and samples.

    Returns
    -------
    Certificate
        The densities, and the check of both claims.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = np.arange(200) % 2
    >>> p = mcsx.Predictions.from_probabilities(0.3 * y[:, None] + 0.7 * rng.random((200, 5)), y)
    >>> mcsx.no_panacea(p, "sum", epsilon=0.1).certified
    True
    """
    settings, rule = with_options(Construction, epsilon=epsilon, **options), build(Combiner, combiner)
    check_reads_scores_alone(rule)
    return certify(p, rule.fitted(checked(p)), settings, seed)
