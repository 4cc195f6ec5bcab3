"""Read a data set's features and true labels from one file, or from several files that describe the same rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mcsx.components import Data
from mcsx.components.options import option
from mcsx.errors import McsxError, warn
from mcsx.readers.joining import join, may_be_id, metadata_kind
from mcsx.readers.settings import TableSettings, file_titles
from mcsx.readers.sheet import Column, Sheet, columns_named, target_columns


@dataclass(kw_only=True)
class FeatureSettings(TableSettings):
    text: list[str] | str = option([], "Columns to read as categories even though they hold numbers.")


def read_data(settings: FeatureSettings, like: Data | None = None) -> Data:
    """Read a data set from files.

    `like` is a data set that was read earlier. If it is given, read the same feature columns, with the same types.
    """
    import pandas as pd

    sheets = [Sheet.read(path, settings) for path in settings.paths]
    targets = target_columns(sheets, settings)
    joined = join(sheets, settings, None, targets)
    groups = columns_named(sheets, settings.groups) if settings.groups else []
    by_option: dict[str, list[Column]] = {"drop": [], "use": [], "text": []}
    if like is None:
        for option_name, option_columns in by_option.items():
            for name in settings.listed(option_name):
                option_columns.extend(columns_named(sheets, name))
    reserved = {*targets, *groups, *by_option["drop"]}
    features: dict[str, Any] = {}
    views: dict[str, list[str]] = {}
    for index, (title, sheet) in enumerate(zip(file_titles(settings.paths), sheets, strict=True)):
        prefix = ""
        if len(sheets) > 1:
            view_name = list(like.views)[index] if like else title
            prefix = f"{view_name}/"
        # Pair each feature column with whether to read it as numbers.
        if like is None:
            columns = [
                (column, column not in by_option["text"] and column.is_numeric)
                for column in sheet.columns.values()
                if column not in reserved and (column in by_option["use"] or _is_feature(column, settings))
            ]
        else:
            columns = [
                (columns_named([sheet], name.removeprefix(prefix))[0], like.features[name].dtype.kind == "f")
                for name in list(like.views.values())[index]
            ]
        views[title] = [prefix + column.name for column, _ in columns]
        for column, is_numeric in columns:
            values = joined.take(column, _read_feature(column, is_numeric, settings))
            features[prefix + column.name] = pd.Series(values, dtype=values.dtype)
    if not features:
        raise McsxError(f"'{sheets[0].path}' has no feature columns besides the target. Check the delimiter.")
    group_values = joined.merge_labels(groups, "group") if groups else None
    return Data(pd.DataFrame(features), joined.merge_labels(targets, "target"), group_values, views)


def _is_feature(column: Column, settings: FeatureSettings) -> bool:
    """Return False if the column looks like an id or other metadata. Warn in that case.

    If the column only might be an id, warn and return True.
    """
    if kind := metadata_kind(column):
        warn(
            f"Column '{column.name}' looks like {kind}, so it is left out. To use it as a feature, give "
            f"{settings.spell('use', [column.name])}."
        )
        return False
    if may_be_id(column, is_first=column.name == next(iter(column.sheet.columns))):
        warn(
            f"Column '{column.name}' is used as a feature but may be an id. To leave it out, give "
            f"{settings.spell('drop', [column.name])}."
        )
    return True


def _read_feature(column: Column, is_numeric: bool, settings: FeatureSettings) -> np.ndarray:
    if column.is_nested:
        raise McsxError(
            f"Column '{column.name}' of '{column.sheet.path}' holds lists. Save each element of the lists in a "
            f"separate column, or leave the column out with {settings.spell('drop', [column.name])}."
        )
    if is_numeric:
        return column.numbers(f" If the column holds categories, give {settings.spell('text', [column.name])}.")
    column.warn_about_typos()
    return column.texts()
