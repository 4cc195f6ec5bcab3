"""Read features and a target from one table, or from several that are views of the same rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mcsx.components import Data
from mcsx.components.options import option
from mcsx.errors import McsxError, warn
from mcsx.readers.joining import join, may_be_id, not_data
from mcsx.readers.settings import TableSettings, file_titles
from mcsx.readers.sheet import Column, Sheet, columns_named, target_columns


@dataclass(kw_only=True)
class FeatureSettings(TableSettings):
    text: list[str] | str = option([], "Columns to read as categories, although they hold numbers.")


def read_data(settings: FeatureSettings, like: Data | None = None) -> Data:
    """With `like`, read exactly its columns, each as the type that it has there."""
    import pandas as pd

    sheets = [Sheet.read(path, settings) for path in settings.paths]
    targets = target_columns(sheets, settings)
    joined = join(sheets, settings, None, targets)
    groups = columns_named(sheets, settings.groups) if settings.groups else []
    named = {
        name: [column for title in settings.listed(name) for column in columns_named(sheets, title)]
        for name in (("drop", "use", "text") if like is None else ())
    }
    reserved = {*targets, *groups} | set(named.get("drop", ()))
    features: dict[str, Any] = {}
    views: dict[str, list[str]] = {}
    for place, (title, sheet) in enumerate(zip(file_titles(settings.paths), sheets, strict=True)):
        prefix = "" if len(sheets) == 1 else f"{list(like.views)[place] if like else title}/"
        if like is None:
            columns = [
                (column, column not in named["text"] and column.is_numeric)
                for column in sheet.columns.values()
                if column not in reserved and (column in named["use"] or _is_feature(column, settings))
            ]
        else:
            columns = [
                (columns_named([sheet], name.removeprefix(prefix))[0], like.features[name].dtype.kind == "f")
                for name in list(like.views.values())[place]
            ]
        views[title] = [prefix + column.name for column, _ in columns]
        for column, numeric in columns:
            if column.is_nested:
                raise McsxError(
                    f"Column '{column.name}' of '{sheet.path}' holds lists. Save one column for each of their values, "
                    f"or leave it out with {settings.spell('drop', [column.name])}."
                )
            mend = f", or read the column as categories with {settings.spell('text', [column.name])}"
            values = joined.take(column, column.numbers(mend) if numeric else _categories(column))
            features[prefix + column.name] = pd.Series(values, dtype=values.dtype)
    if not features:
        raise McsxError(f"'{sheets[0].path}' has no feature columns besides the target. Check the delimiter.")
    group_values = joined.agreed(groups, "group") if groups else None
    return Data(pd.DataFrame(features), joined.agreed(targets, "target"), group_values, views)


def _is_feature(column: Column, settings: FeatureSettings) -> bool:
    use, drop = settings.spell("use", [column.name]), settings.spell("drop", [column.name])
    if looks := not_data(column):
        warn(f"Column '{column.name}' looks like {looks} and is left out; {use} makes it a feature.")
        return False
    if may_be_id(column, first=column.name == next(iter(column.sheet.columns))):
        warn(f"Column '{column.name}' is used as a feature but may be an id; {drop} leaves it out.")
    return True


def _categories(column: Column) -> np.ndarray:
    column.point_out_misspellings()
    return column.texts()
