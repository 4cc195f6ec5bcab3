"""Build artificial data on which a combiner fails, as in the No Panacea theorem, and verify the failure.

The data's distribution must also have a high density at every real training row.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mcsx.components import Combiner
from mcsx.components.options import build_settings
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
from mcsx.predictions import Predictions, check_predictions
from mcsx.predictions.frames import Tabular

if TYPE_CHECKING:
    import pandas as pd

CONFIDENCE = 0.99


@dataclass(frozen=True, repr=False)
class Certificate(Tabular):
    """The result of `no_panacea`: a distribution built to make the combiner fail, and the combiner's error on it.

    Attributes
    ----------
    combiner : str
        The combiner's name.
    training : Predictions
        The training rows, at which the densities are built to be high.
    densities : list
        Each class's density, a mixture of Gaussians.
    epsilon, required_density : float
        The theorem's ε and P. The error must exceed 1 − ε, and the density at every training row must exceed P.
    least_log_density : float
        The lowest natural log-density that any training row has under its class's density.
    samples : int
        The number of rows drawn from the densities to measure the error.
    error, low, high : float
        The combiner's error on the drawn rows, and the ends of its 99% Clopper-Pearson interval.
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
        """Whether the combiner is confirmed to fail on a distribution under which the real training rows are likely.

        The density at each training row must exceed `required_density`, and the whole confidence interval of the
        error must lie above 1 − `epsilon`.
        """
        return self.least_log_density > math.log(self.required_density) and self.low > 1 - self.epsilon

    @property
    def radius_proved(self) -> bool:
        """Whether there is a proof that the combiner is wrong throughout the regions that hold most artificial rows.

        Each class has one such region, a ball in the space of the members' outputs. If False, at least one ball was
        only tested at sampled points.
        """
        return all(density.ball.proved for density in self.densities)

    @property
    def sigma_train(self) -> float:
        """The standard deviation of the narrow Gaussians that make the artificial density high at the training rows.

        Each class has its own value, and this is the smallest.
        """
        return min(density.sigma_train for density in self.densities if density.mass)

    @property
    def sigma_wrong(self) -> float:
        """The standard deviation of the Gaussian that puts most artificial rows where the combiner is wrong.

        Each class has its own value, and this is the smallest.
        """
        return min(density.sigma_wrong for density in self.densities)

    def sample(self, n: int, seed: int = 0) -> Predictions:
        """Draw labelled rows from the densities built to defeat the combiner, in the training class proportions.

        Parameters
        ----------
        n : int
            The number of rows to draw.
        seed : int, default 0
            The seed for the random draws.
        """
        if n < 1:
            raise McsxError(f"The number of rows to draw must be at least one, not {n}.")
        return draw_rows(self.densities, self.training, n, np.random.default_rng(seed))

    def log_density(self, scores: Predictions | np.ndarray) -> np.ndarray:
        """Return the natural log of each class's artificial density at the given rows, as rows × classes.

        `scores` holds the members' outputs. It is a `Predictions`, or an array with a column of log(P(class) / P(last
        class)) for each member and each class except the last.
        """
        points = to_scores(scores) if isinstance(scores, Predictions) else np.atleast_2d(np.asarray(scores, float))
        dimensions = len(self.densities[0].ball.centre)
        if points.shape[1] != dimensions:
            raise McsxError(f"Each point needs {dimensions} scores (members × (classes − 1)), not {points.shape[1]}.")
        return np.column_stack([density.log_density(points) for density in self.densities])

    def record(self) -> dict[str, Any]:
        """Return the certificate's values as a dict, with the same keys as the columns of `to_frame`."""
        return {
            "combiner": self.combiner,
            "certified": "yes" if self.certified else "no",
            "radius": "proved" if self.radius_proved else "sampled",
            **{name: getattr(self, name) for name in ("epsilon", "error", "low", "high", "samples")},
            "required_log_density": math.log(self.required_density),
            **{name: getattr(self, name) for name in ("least_log_density", "sigma_train", "sigma_wrong")},
        }

    def to_frame(self) -> "pd.DataFrame":
        """Return the certificate's values as a DataFrame with one row."""
        import pandas as pd

        return pd.DataFrame([self.record()])

    def _caption(self) -> str:
        error_to_exceed = f"{1 - self.epsilon:.4g}"
        if self.certified:
            defeat_sentence = (
                f"Its true error on such rows is certified to exceed {error_to_exceed}, with {CONFIDENCE:.0%} "
                "confidence."
            )
        else:
            defeat_sentence = (
                "The checks did not all pass, so its true error on such rows is not certified to exceed "
                f"{error_to_exceed}."
            )
        if self.radius_proved:
            proof_sentence = "Most of these rows lie in a region where the combiner is proved wrong at every point."
        else:
            proof_sentence = (
                "Most of these rows lie in a region where the combiner was wrong at all sampled points. Other points "
                "were not checked."
            )
        return (
            f"{self.combiner} has {self.error:.1%} error on artificial rows built to defeat it ({self.low:.1%} to "
            f"{self.high:.1%}). {defeat_sentence} {proof_sentence}"
        )

    def __repr__(self) -> str:
        return f"Certificate({self._caption()})"


def check_reads_scores_alone(combiner: Combiner) -> None:
    if "features" in combiner.needs:
        raise OutsideTheorem(
            f"The combiner '{combiner.name}' reads the rows' features, so the No Panacea theorem does not apply. It "
            "covers combiners that read only the members' outputs. The stress tests that corrupt those outputs still "
            "apply."
        )


def certify(training: Predictions, combiner: Combiner, settings: Construction, seed: int) -> Certificate:
    """Build class densities that make a fitted combiner fail, and measure its error on rows drawn from them."""
    check_reads_scores_alone(combiner)
    box = BlackBox(combiner, training)
    rng = np.random.default_rng(seed)
    if settings.radius and not settings.centres:
        raise McsxError("The option radius needs the option centres. Give centres too, or leave out radius.")
    balls = given_balls(box, settings.centres, settings.radius, rng) if settings.centres else wrong_balls(box, rng)
    scores, truth = to_scores(training), training.known_truth()
    densities = [class_density(scores[truth == label], ball, settings) for label, ball in enumerate(balls)]
    samples = settings.samples or max(10_000, round(200 / settings.epsilon))
    wrong = 0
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
    """Build a distribution under which the training rows are likely, but the combiner is almost always wrong.

    This is the construction in Hu and Damper's No Panacea theorem. Each class's density is high at all of that class's
    training rows, yet nearly all of its mass lies where the combiner chooses another class.

    Parameters
    ----------
    p : Predictions
        The members' predictions on the training rows. A trained combiner learns from them.
    combiner : str, dict or Combiner, default "sum"
        The combiner to defeat.
    epsilon : float, default 0.1
        The theorem's ε. The densities are built so that the combiner's error exceeds 1 − ε.
    seed : int, default 0
        The seed for all random draws.
    **options
        The options of the `no_panacea` metric: density (the paper's P), training_mass, tail, centres, radius and
        samples. `mcsx plugins no_panacea` describes them.

    Returns
    -------
    Certificate
        The densities, with checks that they are high at the training rows and that the error exceeds 1 − ε.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = np.arange(200) % 2
    >>> p = mcsx.Predictions.from_probabilities(0.3 * y[:, None] + 0.7 * rng.random((200, 5)), y)
    >>> mcsx.no_panacea(p, "sum", epsilon=0.1).certified
    True
    """
    settings = build_settings(Construction, epsilon=epsilon, **options)
    rule = build(Combiner, combiner)
    check_reads_scores_alone(rule)
    return certify(p, rule.fitted(check_predictions(p)), settings, seed)
