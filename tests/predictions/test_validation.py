"""Arrays that cannot be right are refused, with a message that names what is wrong."""

import numpy as np
import pytest

from mcsx import McsxError, Predictions

LABELS, Y = [[0, 1], [1, 1], [0, 0]], [0, 1, 0]
EVEN = np.full((3, 2, 2), 0.5)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"names": ["a"]}, "2 members"),
        ({"names": ["a", "a"]}, "named a"),
        ({"weights": [1, 2, 3]}, "weights"),
        ({"weights": [1, -1]}, "negative"),
        ({"weights": ["heavy", "light"]}, "weights"),
        ({"confidences": [[0.5, 0.5]]}, "confidences"),
        ({"confidences": [["sure", "unsure"]] * 3}, "confidences"),
        ({"groups": [1, 2]}, "groups"),
    ],
)
def test_options_that_do_not_fit_the_labels(options, named):
    with pytest.raises(McsxError, match=f"(?i){named}"):
        Predictions.from_labels(LABELS, Y, **options)


@pytest.mark.parametrize(
    ("probabilities", "named"),
    [(EVEN[..., None], "shape"), (np.full((3, 2, 2), "high"), "numbers"), (EVEN[:2], "3 values"), (-EVEN, "-0.5")],
)
def test_probabilities_of_the_wrong_shape_or_kind(probabilities, named):
    with pytest.raises(McsxError, match=f"(?i){named}"):
        Predictions.from_probabilities(probabilities, Y, [0, 1])


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"row_weights": [1, -1, 1]}, "row 2"),
        ({"row_weights": ["a", "b", "c"]}, "weights"),
        ({"folds": [0, None, 1]}, "fold"),
        ({"times": ["2024-01-01", "soon", "2024-01-03"]}, "time"),
        ({"times": [1, None, 3]}, "time"),
    ],
)
def test_row_information_that_cannot_be_used(options, named):
    with pytest.raises(McsxError, match=f"(?i){named}"):
        Predictions.from_labels(LABELS, Y).with_rows(**options)
