"""Read an ensemble's predictions from one file, or from one file a model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mcsx.errors import McsxError, listing, warn
from mcsx.labels import Vocabulary
from mcsx.limits import check_size
from mcsx.predictions import Predictions
from mcsx.tables import arrays
from mcsx.tables.joining import Join, join
from mcsx.tables.members import Model, PredictionSettings, find_models
from mcsx.tables.settings import file_titles
from mcsx.tables.sheet import Sheet, columns_named, target_columns


def read_predictions(
    settings: PredictionSettings, classes: np.ndarray | None = None, wanted: Sequence[str] = ()
) -> Predictions:
    """`classes` adds to those that the target shows. Given the `wanted` members, no target is read."""
    sheets = _sheets(settings, classes)
    targets = [] if wanted else target_columns(sheets, settings)
    joined = join(sheets, settings, settings.id, targets)
    y = joined.agreed(targets, "target") if targets else None
    found = [] if y is None else list(Vocabulary.of_target(y).classes)
    vocabulary = Vocabulary([*(() if classes is None else classes), *found])
    if len(vocabulary.keys) < 2:
        raise McsxError(f"The target holds only one class ({listing(vocabulary.keys)}). Give at least two.")
    groups = columns_named(sheets, settings.groups) if settings.groups else []
    dropped = [column for name in settings.listed("drop") for column in columns_named(sheets, name)]
    for name in settings.listed("use"):
        columns_named(sheets, name)
    if joined.id_columns and joined.id_columns[0] is not sheets[0].index and not settings.id:
        warn(f"Column '{joined.id_columns[0].name}' is taken as the rows' id.")
    reserved = {*targets, *groups, *dropped, *joined.id_columns}
    models: list[Model] = []
    for title, sheet in zip(file_titles(settings.paths), sheets, strict=True):
        columns = [column for column in sheet.columns.values() if column not in reserved]
        check_size(sheet.n_rows, len(columns) // len(vocabulary.keys))
        models += _named(find_models(columns, vocabulary, settings, wanted), title, alone=len(sheets) == 1)
    if not models:
        raise McsxError(
            f"No column of '{sheets[0].path}' holds a model's predictions of {listing(vocabulary.keys)}. Give a "
            "column of labels for each model, or columns of probabilities named like model:class."
        )
    p = _assemble(models, joined, y, vocabulary, joined.agreed(groups, "group") if groups else None)
    if targets:
        _point_out_suspects(p, models, settings)
    return p


def _sheets(settings: PredictionSettings, classes: np.ndarray | None) -> list[Sheet]:
    numpy_files: dict[Path, dict[str, np.ndarray]] = {
        path: arrays.load_arrays(path) for path in settings.paths if path.suffix.lower() in arrays.SUFFIXES
    }
    cells = arrays.array_cells(numpy_files, settings, classes)
    return [Sheet(cells[path], settings) if path in cells else Sheet.read(path, settings) for path in settings.paths]


def _named(models: list[Model], title: str, alone: bool) -> list[Model]:
    """A file of its own names a model. There, its labels beside its probabilities are not a second model."""
    soft = [model for model in models if model.probabilities]
    if not alone and len(soft) == 1 and len(models) == 2:
        models = soft
    if not alone and len(models) == 1:
        return [replace(models[0], name=title)]
    prefix = "" if alone else f"{title}/"
    return [replace(model, name=prefix + model.name if model.name else title) for model in models]


def _assemble(
    models: list[Model], joined: Join, y: np.ndarray | None, vocabulary: Vocabulary, groups: np.ndarray | None
) -> Predictions:
    names, classes = [model.name for model in models], vocabulary.classes
    n_rows = len(next(iter(joined.rows.values())))
    soft = [model for model in models if model.probabilities]
    check_size(n_rows, len(models), len(classes) if soft else 0)
    if soft:
        values = np.stack([_probabilities(model, joined, vocabulary) for model in soft], axis=1)
        p = Predictions.from_probabilities(
            values, y, classes, names=[model.name for model in soft], ids=joined.ids, groups=groups
        )
        if len(soft) == len(models):
            return p
        warn("Some models give labels alone, so the others' probabilities are reduced to labels.")
        reduced = iter(p.labels.T)
    labels = np.empty((len(models), n_rows), dtype=object)
    for member, model in enumerate(models):
        labels[member] = joined.take(model.labels, model.labels.labels()) if model.labels else next(reduced)
    return Predictions.from_labels(labels.T, y, classes=classes, names=names, ids=joined.ids, groups=groups)


def _probabilities(model: Model, joined: Join, vocabulary: Vocabulary) -> np.ndarray:
    given = {key: joined.take(column, column.numbers()) for key, column in (model.probabilities or {}).items()}
    first = next(iter(given.values()))
    # A class with no column is the other of two, or one that the model never saw. NaN carries over.
    rest = 1 - first if len(given) == 1 else 0 * first
    return np.column_stack([given.get(key, rest) for key in vocabulary.keys])


def _point_out_suspects(p: Predictions, models: list[Model], settings: PredictionSettings) -> None:
    for model, accuracy in zip(models, p.correct.mean(axis=0), strict=True):
        if accuracy == 1 and p.n_rows >= 50:
            warn(
                f"'{model.name}' is right on every row. If it is a copy of the target, or was scored on its "
                f"training rows, leave it out with {settings.spell('drop', [c.name for c in model.columns])}."
            )
        if len(model.probabilities or {}) == 1 and accuracy < 0.4:
            warn(
                f"'{model.name}' is mostly wrong; if its probabilities are for the other class, give "
                f"{settings.spell('positive', 'CLASS')}."
            )
