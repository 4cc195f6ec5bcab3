"""Read an ensemble's predictions from one file, or from one file a model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.components.options import with_options
from mcsx.errors import McsxError, listing, warn
from mcsx.files.tables import arrays
from mcsx.files.tables.joining import Join, is_key, join
from mcsx.files.tables.metadata import not_data
from mcsx.files.tables.reading import file_titles, stem
from mcsx.files.tables.roles import Expected, Model, PredictionArguments, PredictionSettings, find_models
from mcsx.files.tables.sheet import TARGET_NAMES, Column, Sheet, columns_named, target_columns
from mcsx.measures.entropy import class_counts
from mcsx.measures.pooling import LogLinearPool
from mcsx.measures.voting import softmax
from mcsx.predictions import Predictions
from mcsx.predictions.inputs import SUM_TOLERANCE
from mcsx.predictions.labels import Vocabulary
from mcsx.predictions.limits import check_size

_TRUTH_FILES = (*TARGET_NAMES, "labels", "solution", "answers")


def read_answers(settings: PredictionSettings, expected: Expected | None = None, labelled: bool = True) -> Predictions:
    """Unless `labelled`, no target is read, and the models must be `expected`."""
    return from_sheets(_sheets(settings, expected.classes if expected else None), settings, expected, labelled)


def from_sheets(
    sheets: list[Sheet], settings: PredictionSettings, expected: Expected | None, labelled: bool
) -> Predictions:
    targets = _truth_among(target_columns(sheets, settings), sheets) if labelled else []
    joined = join(sheets, settings, settings.id, targets)
    y = joined.agreed(targets, "target") if targets else None
    found = [] if y is None else list(Vocabulary.of_target(y).classes)
    vocabulary = Vocabulary([*(expected.classes if expected else ()), *found])
    if len(vocabulary.keys) < 2:
        raise McsxError(f"The target holds only one class ({listing(vocabulary.keys)}). Give at least two.")
    groups = columns_named(sheets, settings.groups) if settings.groups else []
    dropped = [column for name in settings.listed("drop") for column in columns_named(sheets, name)]
    for name in settings.listed("use"):
        columns_named(sheets, name)
    if joined.id_columns and joined.id_columns[0] is not sheets[0].index and not settings.id:
        warn(f"Column '{joined.id_columns[0].name}' is taken as the rows' id.")
    by_role = {role: columns_named(sheets, name)[0] for role, name in settings.row_columns().items()}
    describing = [column for name in settings.row_columns().values() for column in columns_named(sheets, name)]
    reserved = {*targets, *groups, *dropped, *joined.id_columns, *describing}
    models: list[Model] = []
    for title, sheet in zip(file_titles([sheet.path for sheet in sheets]), sheets, strict=True):
        columns = [column for column in sheet.columns.values() if column not in reserved]
        if _holds_features(sheet, sheets, targets):
            columns = [column for column in columns if column.name in settings.listed("use")]
            warn(f"'{sheet.path.name}' gives the truth; its other columns are taken for features, and not read.")
        check_size(sheet.n_rows, len(columns) // len(vocabulary.keys))
        found_models = find_models(columns, vocabulary, settings, expected)
        models += _named(
            found_models if len(sheets) == 1 else _merged(found_models, joined, vocabulary), title, len(sheets) == 1
        )
    if expected:
        if len(models) == 1 and not expected.knows(models[0].name):
            models = [replace(models[0], name=title)]
        names = expected.matched([model.name for model in models])
        models = [replace(model, name=names[model.name]) for model in models if model.name in names] or models
    if not models:
        raise McsxError(
            f"No column of '{sheets[0].path}' holds a model's predictions of {listing(vocabulary.keys)}. Give a "
            "column of labels for each model, or columns of probabilities named like model:class."
        )
    p = _assemble(models, joined, y, vocabulary, joined.agreed(groups, "group") if groups else None, expected)
    p = p.with_rows(**{role: _row_values(role, column, joined) for role, column in by_role.items()})
    if expected:
        return p.aligned(expected.members, expected.classes)
    _point_out_suspects(p, models, settings)
    return p


def _row_values(role: str, column: Column, joined: Join) -> np.ndarray:
    is_quantity = role == "row_weights" or (role == "times" and column.is_numeric)
    return joined.take(column, column.numbers() if is_quantity else column.labels())


def _sheets(settings: PredictionSettings, classes: np.ndarray | None) -> list[Sheet]:
    numpy_files: dict[Path, dict[str, np.ndarray]] = {
        path: arrays.load_arrays(path) for path in settings.paths if path.suffix.lower() in arrays.SUFFIXES
    }
    cells = arrays.array_cells(numpy_files, settings, classes)
    return [Sheet(cells[path], settings) if path in cells else Sheet.read(path, settings) for path in settings.paths]


def _truth_among(targets: list[Column], sheets: list[Sheet]) -> list[Column]:
    """Submission files name their prediction as the truth is named; then a file's own name must tell."""
    targets = [column for column in targets if not _holds_fractions(column)] or targets
    bare = [
        column
        for column in targets
        if sum(not (not_data(other) or is_key(other, sheets)) for other in column.sheet.columns.values()) == 1
    ]
    if len(bare) < 2:
        return targets
    named = [column for column in bare if stem(column.sheet.path).casefold() in _TRUTH_FILES]
    named = named or [column for column in targets if column not in bare and _is_training_file(column.sheet)]
    if len(named) != 1:
        raise McsxError(
            f"Several files hold nothing but a column '{bare[0].name}'. Name the one with the true labels truth.csv, "
            "or give its column a name of its own."
        )
    return named


def _is_training_file(sheet: Sheet) -> bool:
    return stem(sheet.path).casefold() in ("train", "training", "train_data")


def _holds_features(sheet: Sheet, sheets: list[Sheet], targets: list[Column]) -> bool:
    """The table that the models were fitted to, given beside their files for its truth."""
    if [column.sheet for column in targets] != [sheet] or len(sheets) < 2:
        return False
    return _is_training_file(sheet) or all(other.find(targets[0].name) for other in sheets)


def _holds_fractions(column: Column) -> bool:
    return column.is_numeric and any(isinstance(label, float) for label in column.distinct_labels)


def _merged(models: list[Model], joined: Join, vocabulary: Vocabulary) -> list[Model]:
    """In a model's own file, labels beside probabilities are one model. Where they disagree, the labels hold."""
    hard, soft = [model for model in models if model.labels], [model for model in models if model.probabilities]
    if len(hard) != 1 or len(soft) != 1 or not (column := hard[0].labels):
        return models
    said = joined.take(
        column, vocabulary.codes_of(vocabulary.match(column.distinct_labels))[column.positions].astype(float)
    )
    shares, rows = _probabilities(soft[0], joined, vocabulary), np.flatnonzero(said >= 0)
    if not (shares[rows, said[rows].astype(int)] < shares[rows].max(axis=1) - SUM_TOLERANCE).any():
        return soft
    warn(
        f"In '{column.sheet.path.name}', {listing(c.name for c in soft[0].columns)} does not give the labels in "
        f"'{column.name}', so the labels alone are used."
    )
    return hard


def _named(models: list[Model], title: str, alone: bool) -> list[Model]:
    """A file of its own names a model."""
    if not alone and len(models) == 1:
        return [replace(models[0], name=title)]
    prefix = "" if alone else f"{title}/"
    return [replace(model, name=prefix + model.name if model.name else title) for model in models]


def _assemble(
    models: list[Model],
    joined: Join,
    y: np.ndarray | None,
    vocabulary: Vocabulary,
    groups: np.ndarray | None,
    expected: Expected | None,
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
        hard = listing((f"'{model.name}'" for model in models if model.labels), 4)
        warn(f"There are labels alone in {hard}, so the other models' probabilities are reduced to labels.")
        reduced = iter(p.labels.T)
    labels = np.empty((len(models), n_rows), dtype=object)
    answers = _without_junk([model.labels for model in models if model.labels], vocabulary, bool(expected))
    for member, model in enumerate(models):
        labels[member] = joined.take(model.labels, answers[model.labels]) if model.labels else next(reduced)
    return Predictions.from_labels(labels.T, y, classes=classes, names=names, ids=joined.ids, groups=groups)


def _without_junk(columns: list[Column], vocabulary: Vocabulary, closed: bool) -> dict[Column, np.ndarray]:
    """Each column's labels. An answer that is no class is an abstention, unless several models give it.

    Then it may be a class that these rows lack, and it must be able to win a vote; but not if the classes are `closed`.
    """
    unknown = {column: vocabulary.unknown_places(column.distinct_labels) for column in columns}
    voices = Counter(column.distinct_labels[place] for column in columns for place in unknown[column])
    answers = {}
    for column in columns:
        junk = [place for place in unknown[column] if closed or voices[column.distinct_labels[place]] == 1]
        answers[column] = np.where(np.isin(column.positions, junk), None, column.labels())  # type: ignore[call-overload]
        if junk:
            warn(
                f"{column.cell(junk[0])}, which is no class. Such cells ({column.counts[junk].sum()}) count as "
                "abstentions."
            )
    return answers


def _probabilities(model: Model, joined: Join, vocabulary: Vocabulary) -> np.ndarray:
    given = {key: joined.take(column, column.numbers()) for key, column in (model.probabilities or {}).items()}
    first = next(iter(given.values()))
    if model.columns[0].sheet.settings.logits:  # type: ignore[attr-defined]
        # One column holds log-odds, against a zero for the other class.
        rest = 0 * first - (0 if len(given) == 1 else np.inf)
        return softmax(np.column_stack([given.get(key, rest) for key in vocabulary.keys]))
    # A class with no column is the other of two, or one that the model never saw. NaN carries over.
    rest = 1 - first if len(given) == 1 else 0 * first
    return np.column_stack([given.get(key, rest) for key in vocabulary.keys])


def _point_out_suspects(p: Predictions, models: list[Model], settings: PredictionSettings) -> None:
    counts = class_counts(p)
    said = np.array([np.bincount(codes + 1, minlength=p.n_classes + 1)[1:] for codes in p.codes.T])
    chance = said @ counts / p.n_rows**2
    accuracies = p.correct.mean(axis=0)
    guesses = np.abs(accuracies - chance) < 3 * np.sqrt(chance * (1 - chance) / p.n_rows)
    if guesses.any() and p.probabilities is not None:
        # Where one class is rare, a good model may never call it the likelier.
        guesses &= ~LogLinearPool(p).informative()
    if blind := [model.name for model, guessing in zip(models, guesses, strict=True) if guessing]:
        warn(
            f"Right only as often as chance: {listing(blind)}. Leave out what is no model, as in "
            f"{settings.spell('drop', blind[:1])}."
        )
    for model, accuracy in zip(models, accuracies, strict=True):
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


def read_predictions(path: str | Path | Sequence[str | Path], target: str | None = None, **options: Any) -> Predictions:
    """Predictions from any file or files that `mcsx audit` reads.

    Parameters
    ----------
    path : str, Path or list of them
        One table, or one file a model.
    target : str, optional
        The column of true labels; by default class, target, label, y or the like.
    **options
        The command's flags, such as drop, groups, positive, logits, weight, fold, time and slices.

    Returns
    -------
    Predictions
        With probabilities if every model gives them.

    Examples
    --------
    >>> _ = Path("answers.csv").write_text("forest,net,class\\ncat,cat,cat\\ndog,cat,dog\\n")
    >>> mcsx.read_predictions("answers.csv").names
    ('forest', 'net')
    """
    return read_answers(with_options(PredictionArguments, path=path, target=target, **options))
