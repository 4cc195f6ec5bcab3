"""A data set as one checked table, with its rows' classes and groups."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.components import Data, Dataset, Rows
from mcsx.errors import McsxError, listing
from mcsx.files.provenance import fingerprint
from mcsx.predictions.frames import check_same_rows, named_columns
from mcsx.predictions.labels import Vocabulary, as_vector


def load_data(dataset: Dataset, test_paths: list[Path]) -> tuple[Data, Rows]:
    import pandas as pd

    own = dataset.load()
    parts = [own, dataset.load_test(test_paths, own)] if test_paths else [own]
    tables = [_table(part) for part in parts]
    targets = [as_vector(part.y, "The target", len(table)) for part, table in zip(parts, tables, strict=True)]
    vocabulary = Vocabulary.of_target(targets[0])
    if len(vocabulary.keys) < 2:
        raise McsxError(
            f"The target holds only one class ({listing(vocabulary.keys)}). Choose a column with at least two."
        )
    if test_paths:
        vocabulary.admit(list(dict.fromkeys(targets[1])), "The test file", "holds")
    truth = np.concatenate([vocabulary.encode(target, "The target") for target in targets])
    groups = None
    if own.groups is not None:
        by_part = zip(parts, tables, strict=True)
        groups = np.concatenate([as_vector(part.groups, "groups", len(table)) for part, table in by_part])
    data = replace(own, features=pd.concat(tables, ignore_index=True))
    return data, Rows(truth, vocabulary.classes, groups, len(tables[0]))


def _table(data: Data) -> Any:
    import pandas as pd

    features = data.features
    if isinstance(data.y, str):
        raise McsxError(f"Data takes the labels themselves: mcsx.Data(df.drop(columns={data.y!r}), df[{data.y!r}]).")
    if hasattr(features, "toarray"):
        raise McsxError("The features are sparse. Give them as a dense array: X.toarray().")
    check_same_rows({"the features": features, "the target": data.y, "groups": data.groups})
    try:
        table = pd.DataFrame(features if hasattr(features, "iloc") else named_columns(features) or features)
    except (ValueError, TypeError) as error:
        raise McsxError(f"The features must be a table of rows × columns ({error}).") from None
    if table.empty:
        raise McsxError(f"The features have shape {table.shape}. Give at least one row and one column.")
    # Numbers in an array of mixed types are still numbers, not categories.
    return table.infer_objects().rename(columns=str)


def data_fingerprint(table: Any, rows: Rows) -> str:
    from pandas.util import hash_pandas_object

    values = hash_pandas_object(table, index=False).to_numpy()
    return fingerprint(
        values,
        list(table.columns),
        [dtype.kind for dtype in table.dtypes],
        rows.truth,
        rows.classes,
        rows.groups,
    )
