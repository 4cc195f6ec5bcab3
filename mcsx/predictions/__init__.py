"""The `Predictions` class, and the code that builds it from users' labels, arrays and fitted estimators."""

from mcsx.predictions.labels import ABSTAIN
from mcsx.predictions.value import Predictions, check_predictions

__all__ = ["ABSTAIN", "Predictions", "check_predictions"]
