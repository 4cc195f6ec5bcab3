import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer

from mcsx.fitting.encoding import Encoder


def test_imputation_and_categories_come_from_the_training_rows():
    encode = Encoder(pd.DataFrame({"x": [1, 3, np.nan], "t": ["a", None, "b"], "void": np.nan}))
    assert encode.columns == ["x", "void", "t", "t", "t"]
    assert encode(pd.DataFrame({"x": [np.nan, 99], "t": ["new", "b"], "void": np.nan})).tolist() == [
        [2, 0, 0, 0, 0],
        [99, 0, 0, 0, 1],
    ]


def test_missing_values_are_filled_as_scikit_learn_fills_them():
    rng = np.random.default_rng(0)
    missing_rate = np.array([0, 0.1, 0.5, 0.9, 1])
    values = np.where(rng.random((40, 5)) < missing_rate, np.nan, rng.normal(size=(40, 5)))
    table = pd.DataFrame(values)
    expected = SimpleImputer(strategy="median", keep_empty_features=True).fit_transform(values)
    np.testing.assert_array_equal(Encoder(table)(table), expected)


def test_a_table_of_only_text_columns_is_encoded():
    table = pd.DataFrame({"t": ["a", "b"]})
    assert Encoder(table)(table).tolist() == [[1, 0], [0, 1]]
