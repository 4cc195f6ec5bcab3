"""Tell which columns of a table are models, and whether they hold labels or probabilities."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mcsx.components.options import option
from mcsx.errors import McsxError, listing, warn
from mcsx.files.tables.metadata import named_like_id, not_data
from mcsx.files.tables.reading import TableSettings
from mcsx.files.tables.sheet import TARGET_NAMES, Column
from mcsx.predictions.inputs import SUM_TOLERANCE
from mcsx.predictions.labels import Key, Vocabulary

_SEPARATORS = "_:./|- [("
_PROBABILITY_WORD = re.compile(r"(?i)(^|[\W_]+)(p|probs?|proba|probability|score)([\W_]+class)?$")
_DESCRIBES_ROWS = re.compile(
    r"(?i)groups?|(sample[\W_]?)?weights?|batch|category|n[\W_].*"
    r"|(.*[\W_])?(correct|conf|confidence|latency|seconds|time|cost|tokens|loss|entropy)"
)
_SPLIT_WORD = re.compile(r"oof|cv|train|test|dev|val(id|idation)?|holdout|new|pred(s|ictions?)?|sub(mission)?")
# What a program's rounding may leave outside 0 to 1.
_SLACK = 1e-6


@dataclass(kw_only=True)
class PredictionSettings(TableSettings):
    id: str | None = option(None, "The column to join several files on; detected by default.")
    positive: str | None = option(
        None, "For two classes and one column of probabilities a model: the class that they are for."
    )
    logits: bool = option(False, "The models' numbers are logits or log-probabilities.")
    slices: str | None = option(None, "A column of the rows' kinds, by which the members' weights may differ.")

    def row_columns(self) -> dict[str, str]:
        """The columns that describe the rows, by the name that `Predictions.with_rows` gives each."""
        return {"slices": self.slices} if self.slices else {}


@dataclass(kw_only=True)
class AuditedSettings(PredictionSettings):
    """With what an audit heeds and a run, whose protocol splits the rows, does not."""

    weight: str | None = option(None, "A column of how much each row counts.")
    fold: str | None = option(None, "A column of given folds, in place of drawn ones.")
    time: str | None = option(None, "A column of numbers or ISO dates: learn from earlier rows only.")

    def row_columns(self) -> dict[str, str]:
        named = {"row_weights": self.weight, "folds": self.fold, "times": self.time}
        return super().row_columns() | {role: name for role, name in named.items() if name}


@dataclass(kw_only=True)
class PredictionArguments(AuditedSettings):
    """The same options, given in Python."""

    def spell(self, name: str, value: object) -> str:
        return f"{name}={str(value).capitalize() if name == 'header' else repr(value)}"


@dataclass(frozen=True)
class Expected:
    """What an audit found, and new rows of the same models must be read as, however few they are."""

    members: Sequence[str]
    classes: np.ndarray
    probabilities: bool
    left_out: Sequence[str] = ()

    def knows(self, name: str) -> bool:
        return _bare(name) in map(_bare, (*self.members, *self.left_out))

    def matched(self, names: Sequence[str]) -> dict[str, str]:
        """The member that each name stands for: its namesake, or the one called the same but for words like oof."""
        members, audited = {name: name for name in names if name in self.members}, [*self.members, *self.left_out]
        unknown = [name for name in names if name not in audited]
        for member in (member for member in self.members if member not in members):
            alike = [name for name in unknown if _bare(name) == _bare(member)]
            if len(alike) == 1 and [*map(_bare, audited)].count(_bare(member)) == 1:
                members[alike[0]] = member
        if len(self.members) == len(names) == 1 and not self.knows(names[0]):
            warn(f"'{names[0]}' is taken as the predictions of '{self.members[0]}', the one model that is kept.")
            return {names[0]: self.members[0]}
        return members


def _bare(name: str) -> tuple[str, ...]:
    return tuple(word for word in re.split(r"[\W_]+", name.casefold()) if word and not _SPLIT_WORD.fullmatch(word))


@dataclass
class Model:
    """One column of labels; or probabilities, in a column for each class or for one of two."""

    name: str
    labels: Column | None = None
    probabilities: dict[Key, Column] | None = None

    @property
    def columns(self) -> list[Column]:
        return [self.labels] if self.labels else list((self.probabilities or {}).values())


def find_models(
    columns: list[Column], vocabulary: Vocabulary, settings: PredictionSettings, expected: Expected | None
) -> list[Model]:
    """In the order of the columns. One that is no model is pointed out, unless the models are `expected`."""
    models = _probability_groups(columns, vocabulary, settings)
    grouped = {column for model in models for column in model.columns}
    single = [column for column in columns if column not in grouped]
    forced = [*settings.listed("use"), *(expected.members if expected else ())]
    if len(columns) == 1 and columns[0].name.casefold() in TARGET_NAMES:
        forced.append(columns[0].name)  # A submission file.
    reasons = {c: c.name not in forced and _why_no_model(c, vocabulary, settings.logits) for c in single}
    # A tree's probabilities, or a few rows of any model's, may all be 0 or 1. Their company tells what they are.
    soft = (
        expected.probabilities if expected else any(_holds_fractions(c, vocabulary) for c in single if not reasons[c])
    )
    for column in single:
        if soft and _may_be_certainties(column, vocabulary, bool(expected)) and (expected or not _is_metadata(column)):
            models.append(_one_probability(column, vocabulary, settings))
        elif not reasons[column]:
            models.append(_single_column(column, vocabulary, settings))
        elif not expected:
            usable = (
                len(column.distinct) and not _holds_fractions(column, vocabulary) and _known(column, vocabulary).any()
            )
            mend = f"; {settings.spell('use', [column.name])} makes it a model" if usable else ""
            warn(f"Column '{column.name}' {reasons[column]}, so it is left out{mend}.")
    order = {column: place for place, column in enumerate(columns)}
    return sorted(models, key=lambda model: order[model.columns[0]])


def _may_be_certainties(column: Column, vocabulary: Vocabulary, expected: bool) -> bool:
    if len(vocabulary.keys) != 2 or not set(column.distinct_labels) <= {0, 1}:
        return False
    as_decimals = column.distinct.dtype.kind == "f" or column.styles["point"] or column.styles["comma"]
    return expected or bool(len(column.distinct) and as_decimals)


def _model_and_class(name: str, vocabulary: Vocabulary) -> Iterator[tuple[str, Key]]:
    """Every way to read a column's name as a model's and a class's."""
    bare = name[:-1] if name[-1] in "])" else name
    if (key := vocabulary.find(name)) is not None:
        yield "", key
    for place, character in enumerate(bare):
        if character in _SEPARATORS and (key := vocabulary.find(bare[place + 1 :])) is not None:
            yield bare[:place], key
    if (glued := re.fullmatch(r"(?i)(.*\b(?:p|prob|proba))(\d+)", name)) and vocabulary.find(glued[2]) is not None:
        yield glued[1], int(glued[2])


def class_named_by(name: str, vocabulary: Vocabulary) -> Key | None:
    return next((key for _, key in _model_and_class(name, vocabulary)), None)


def _holds_fractions(column: Column, vocabulary: Vocabulary) -> bool:
    return column.is_numeric and any(
        isinstance(label, float) and vocabulary.find(label) is None for label in column.distinct_labels[:200]
    )


def _probability_groups(columns: list[Column], vocabulary: Vocabulary, settings: PredictionSettings) -> list[Model]:
    groups: dict[str, dict[Key, Column]] = defaultdict(dict)
    for column in columns:
        if column.is_numeric:
            for prefix, key in _model_and_class(column.name, vocabulary):
                groups[prefix][key] = column
    models: list[Model] = []
    taken: set[Column] = set()
    for prefix, group in sorted(groups.items(), key=lambda item: -len(item[1])):
        if len(group) < 2 or taken & set(group.values()):
            continue
        values = np.column_stack([column.numbers() for column in group.values()])
        wrong = ~(np.abs(values.sum(axis=1) - 1) <= SUM_TOLERANCE) & ~np.isnan(values).all(axis=1)
        if settings.logits or not wrong.any():
            taken |= set(group.values())
            models.append(Model(_PROBABILITY_WORD.sub("", prefix).rstrip(_SEPARATORS), probabilities=group))
        elif not settings.positive and any(_holds_fractions(column, vocabulary) for column in group.values()):
            first, row = next(iter(group.values())), int(wrong.argmax())
            separate = f" If each column is a model, give {settings.spell('positive', vocabulary.keys[-1])}."
            raise McsxError(
                f"{first.sheet.place(row)}: the columns {listing(c.name for c in group.values())} hold "
                f"{listing(values[row])}, which do not sum to 1. Give a probability for every class "
                f"({listing(vocabulary.keys)}), not percentages; for logits give {settings.spell('logits', True)}."
                f"{separate * (len(vocabulary.keys) == 2)}"
            )
    return models


def _known(column: Column, vocabulary: Vocabulary) -> np.ndarray:
    """Which distinct values are classes."""
    return np.array([key is not None for key in vocabulary.match(column.distinct_labels)], dtype=bool)


def _single_column(column: Column, vocabulary: Vocabulary, settings: PredictionSettings) -> Model:
    if _holds_fractions(column, vocabulary):
        return _one_probability(column, vocabulary, settings)
    if column.is_numeric and not (fitting := _known(column, vocabulary) | column.numerals).all():
        stray = int(fitting.argmin())
        raise McsxError(
            f"{column.cell(stray)}, among numbers. Mend the cell, or have it read as an abstention with "
            f"{settings.spell('missing', [column.distinct[stray]])}."
        )
    return Model(column.name, labels=column)


def _is_metadata(column: Column) -> str | None:
    if column.name.casefold() in TARGET_NAMES:
        return "the true labels"
    described = named_like_id(column) or _DESCRIBES_ROWS.fullmatch(column.name)
    return not_data(column) or ("metadata" if described else None)


def _why_no_model(column: Column, vocabulary: Vocabulary, logits: bool) -> str | None:
    if not len(column.distinct):
        return "is empty"
    if looks := _is_metadata(column):
        return f"looks like {looks}"
    if _holds_fractions(column, vocabulary):
        values = column.numbers()
        if not logits and np.mean((values < -_SLACK) | (values > 1 + _SLACK)) >= 0.1:
            mend = column.sheet.settings.spell("logits", True)
            return f"holds numbers that are neither labels nor probabilities (for logits give {mend})"
        return (
            None if len(vocabulary.keys) == 2 else f"holds fractions, but is not named like model:{vocabulary.keys[0]}"
        )
    known = _known(column, vocabulary)
    unknown = [label for label, found in zip(column.distinct_labels, known, strict=True) if not found]
    if 2 * column.counts[known].sum() <= column.counts.sum():
        return f"mostly holds values that are not classes ({listing(unknown, 3)})"
    return None


def _one_probability(column: Column, vocabulary: Vocabulary, settings: PredictionSettings) -> Model:
    values = column.numbers()
    outside = ((values < -_SLACK) | (values > 1 + _SLACK)) & (not settings.logits)
    if outside.any() or len(vocabulary.keys) != 2:
        raise McsxError(
            f"{column.cell(column.positions[outside.argmax()])}. One column a model must hold labels or, "
            "for two classes, probabilities between 0 and 1."
        )
    name, key = _positive_class(column, vocabulary, settings)
    return Model(name, probabilities={key: column})


def _positive_class(column: Column, vocabulary: Vocabulary, settings: PredictionSettings) -> tuple[str, Key]:
    if settings.positive is not None:
        if (key := vocabulary.find(settings.positive)) is None:
            raise McsxError(f"The positive class '{settings.positive}' is not one of {listing(vocabulary.keys)}.")
        return column.name, key
    for prefix, key in _model_and_class(column.name, vocabulary):
        # A number ends many a model's name, so it names a class only after a word such as "proba".
        if isinstance(key, str) or _PROBABILITY_WORD.search(prefix):
            return _PROBABILITY_WORD.sub("", prefix), key
    if vocabulary.positive_key is not None:
        return column.name, vocabulary.positive_key
    raise McsxError(
        f"Column '{column.name}' holds probabilities, but of which class, {listing(vocabulary.keys)}? "
        f"Say so, as in {settings.spell('positive', vocabulary.keys[-1])}."
    )
