import numpy as np
import pandas as pd

from mcsx.fitting.encoding import Encoder


def test_imputation_and_categories_come_from_the_training_rows():
    encode = Encoder(pd.DataFrame({"x": [1, 3, np.nan], "t": ["a", None, "b"], "void": np.nan}))
    assert encode.columns == ["x", "void", "t", "t", "t"]
    assert encode(pd.DataFrame({"x": [np.nan, 99], "t": ["new", "b"], "void": np.nan})).tolist() == [
        [2, 0, 0, 0, 0],
        [99, 0, 0, 0, 1],
    ]
