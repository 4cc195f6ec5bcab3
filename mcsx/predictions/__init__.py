"""`Predictions`, and the checks that labels, arrays and fitted estimators pass on their way in."""

from mcsx.predictions.labels import ABSTAIN
from mcsx.predictions.value import Predictions, checked

__all__ = ["ABSTAIN", "Predictions", "checked"]
