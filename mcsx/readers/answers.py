"""Read the answers that a `Schema` found into `Predictions` or a sparse `Panel`, and point out what is suspect."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.components.options import with_options
from mcsx.errors import McsxError, listing, warn
from mcsx.maths.pooling.pools import LogLinearPool
from mcsx.maths.stats.significance import agreement_z, ranking_z
from mcsx.predictions import ABSTAIN, Predictions
from mcsx.predictions.labels import Vocabulary
from mcsx.predictions.limits import check_size
from mcsx.predictions.panel import Panel
from mcsx.predictions.validation import member_names
from mcsx.readers.formats import NUMPY_FILES, array_cells, load_arrays
from mcsx.readers.member_columns import Expected, MemberColumns
from mcsx.readers.roles import check_logits, check_member, shares_of
from mcsx.readers.schema import Schema, infer_schema
from mcsx.readers.settings import PredictionArguments, PredictionSettings
from mcsx.readers.sheet import Column, Sheet

# What an audit keeps, so that new files are read as these were.
KEPT_OPTIONS = ("positive", "logits", "slices")
# A class is rare if it has less than this fraction of the mean class's answers.
_RARE_CLASS = 0.2


def sheets_of(settings: PredictionSettings, expected: Expected | None = None) -> list[Sheet]:
    numpy_files = {path: load_arrays(path) for path in settings.paths if path.suffix.lower() in NUMPY_FILES}
    cells = array_cells(numpy_files, settings, expected.classes if expected else None)
    return [Sheet(cells[path], settings) if path in cells else Sheet.read(path, settings) for path in settings.paths]


def read_schema(settings: PredictionSettings, expected: Expected | None = None, labelled: bool = True) -> Schema:
    return infer_schema(sheets_of(settings, expected), settings, expected, labelled)


def read_answers(settings: PredictionSettings, expected: Expected | None = None, labelled: bool = True) -> Predictions:
    """For a user who is not shown the reading, and so is warned of its guesses."""
    schema = read_schema(settings, expected, labelled)
    if not expected:
        for sentence in guesses(schema):
            warn(sentence)
    return predictions_of(schema)


def guesses(schema: Schema) -> list[str]:
    # A crowd's long table must have a column of items, so taking it as the id needs no warning.
    is_guessed = not schema.settings.id and not schema.is_sparse
    keys = [key for key in schema.joined.id_columns[:1] if is_guessed and key is not key.sheet.index]
    return [
        *(f"Column '{key.name}' is taken as the rows' id." for key in keys),
        *(
            f"Column '{names[0]}' {reason}, so it is not read{_nor(names[1:])}."
            for reason, names in schema.left_out().items()
        ),
    ]


def _nor(names: list[str]) -> str:
    return f"; nor are {listing(names, 5)}" if names else ""


def _check_members(schema: Schema) -> None:
    if not schema.members:
        reasons = "".join(f" '{names[0]}' {reason}." for reason, names in list(schema.left_out().items())[:4])
        raise McsxError(
            f"No column of '{schema.sheets[0].path}' holds a model's predictions of {listing(schema.vocabulary.keys)}."
            f"{reasons} Give a column of labels for each model, or columns of probabilities named like model:class."
        )
    # The members of a long table share their columns, which need only one check.
    for member in {member.columns[0]: member for member in schema.members}.values():
        check_member(member, schema.vocabulary, schema.settings)
    check_logits(schema.members, schema.settings)


def predictions_of(schema: Schema) -> Predictions:
    """Read the answers into an array of rows × members."""
    settings, expected = schema.settings, schema.expected
    _check_members(schema)
    rows = {role: _row_values(role, columns, schema) for role, columns in schema.describing.items()}
    p = _encode(schema, schema.members, _without_junk(schema), schema.n_rows, y=schema.y, ids=schema.joined.ids, **rows)
    _point_out_inferred_classes(schema, p.classes, p.codes)
    p = replace(p, reading={**p.reading, **{name: getattr(settings, name) for name in KEPT_OPTIONS}})
    if expected:
        return p.aligned(expected.members, expected.classes)
    known = p.truth >= 0
    if not known.all() and not settings.may_lack_truth:
        warn(f"The true label is unknown in {np.sum(~known):,} of the {p.n_rows:,} rows.")
    if known.all() and not settings.may_lack_truth:
        _point_out_suspects(p, schema.members, settings)
    return p


def panel_of(schema: Schema) -> Panel:
    """Read the answers into a `Panel`. For a long table, time and memory follow the number of answers."""
    if not schema.is_sparse:
        return Panel.of(predictions_of(schema))
    _check_members(schema)
    labels = _without_junk(schema)
    by_column = defaultdict(list)
    for place, member in enumerate(schema.members):
        by_column[member.columns[0]].append(place)
    parts = [_encode_column(schema, places, labels) for places in by_column.values()]
    all_rows, all_members, encoded = zip(*parts, strict=True)
    # An answer may have added a class, in any of the columns.
    vocabulary = Vocabulary(label for p in encoded for label in p.classes)
    codes = np.concatenate([vocabulary.codes_of(map(vocabulary.find, p.classes))[p.codes[:, 0]] for p in encoded])
    _point_out_inferred_classes(schema, vocabulary.classes, codes)
    given = codes != ABSTAIN
    panel = Panel(
        rows=np.concatenate(all_rows)[given],
        members=np.concatenate(all_members)[given],
        codes=codes[given].astype(np.intp),
        truth=vocabulary.encode(np.full(schema.n_rows, None) if schema.y is None else schema.y, "The target"),
        classes=vocabulary.classes,
        names=member_names([member.name for member in schema.members], len(schema.members)),
        ids=schema.joined.ids,
    )
    return _with_members(panel, schema.expected.members) if schema.expected else panel


def _encode_column(
    schema: Schema, places: list[int], labels: dict[Column, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, Predictions]:
    """Return the row, the member and the code of each answer by the members at `places`, who share their columns.

    The answers are encoded as if one member had given them all, so that the rules are those for any other table.
    """
    members = [schema.members[place] for place in places]
    lines = np.concatenate([member.lines for member in members])
    order = np.argsort(lines)
    rows = np.concatenate([member.rows for member in members])[order]
    owners = np.repeat(places, [len(member.lines) for member in members])[order]
    merged = replace(members[0], name=members[0].columns[0].name, lines=lines[order], rows=np.arange(len(lines)))
    return rows, owners, _encode(schema, [merged], labels, len(lines), y=None if schema.y is None else schema.y[rows])


def _with_members(panel: Panel, names: Sequence[str]) -> Panel:
    """Renumber the members as in an earlier consensus, and drop the answers of any others."""
    places = {name: place for place, name in enumerate(names)}
    members = np.array([places.get(name, -1) for name in panel.names])[panel.members]
    is_known = members >= 0
    if not is_known.any():
        raise McsxError(f"None of {listing(panel.names, 4)} is among the members, who are {listing(names, 4)}.")
    if unknown := [name for name in panel.names if name not in places]:
        warn(f"The answers of {listing(unknown, 4)} are not used. To use them, make the consensus again, of all rows.")
    return replace(
        panel, rows=panel.rows[is_known], members=members[is_known], codes=panel.codes[is_known], names=tuple(names)
    )


def _row_values(role: str, columns: list[Column], schema: Schema) -> np.ndarray:
    columns = [*map(schema.joined_column, columns)]
    if role == "groups":
        return schema.joined.agreed(columns, "group")
    is_quantity = role == "row_weights" or (role == "times" and columns[0].is_numeric)
    return schema.joined.take(columns[0], columns[0].numbers() if is_quantity else columns[0].labels())


def _encode(
    schema: Schema, members: list[MemberColumns], answers: dict[Column, np.ndarray], n_rows: int, **by_row: Any
) -> Predictions:
    """Build the predictions of some members. `answers` has each column's labels, and `by_row` has y, ids and so on."""
    vocabulary, settings = schema.vocabulary, schema.settings
    common: dict[str, Any] = {"classes": vocabulary.classes, **by_row}
    soft = [member for member in members if member.probabilities]
    check_size(n_rows, len(members), len(vocabulary.keys) if soft else 0)
    if soft:
        values = np.empty((n_rows, len(soft), len(vocabulary.keys)))
        for place, member in enumerate(soft):
            values[:, place] = member.spread(shares_of(member, vocabulary, settings.logits), n_rows)
        p = Predictions.from_probabilities(values, names=[member.name for member in soft], **common)
        if len(soft) == len(members):
            return p
        hard = listing((f"'{member.name}'" for member in members if member.labels), 4)
        warn(f"There are labels alone in {hard}, so the others' probabilities are reduced to labels and confidences.")
        reduced = iter(zip(p.labels.T, p.known_probabilities().max(axis=2).T, strict=True))
    labels = np.empty((len(members), n_rows), dtype=object)
    confidences = np.full(labels.shape, np.nan) if soft or any(member.confidence for member in members) else None
    for place, member in enumerate(members):
        labels[place], confidence = (
            (member.spread(answers[member.labels], n_rows), np.nan) if member.labels else next(reduced)
        )
        if confidences is not None:
            confidences[place] = member.spread(member.confidence.numbers(), n_rows) if member.confidence else confidence
    given: dict[str, Any] = {
        "names": [member.name for member in members],
        "confidences": None if confidences is None else confidences.T,
    }
    return Predictions.from_labels(labels.T, abstain=settings.abstain, **given, **common)


def _without_junk(schema: Schema) -> dict[Column, np.ndarray]:
    """Each column's labels. An answer that is no class is an abstention, unless several members give it.

    Then it may be a class that these rows lack, and it must be able to win a vote; but not if the classes are fixed.
    """
    vocabulary, hard = schema.vocabulary, [(member.labels, member.lines) for member in schema.members if member.labels]
    marks = vocabulary.abstention_marks(schema.settings.abstain)
    columns = dict.fromkeys(column for column, _ in hard)
    unknown = {column: vocabulary.unknown_places(column.distinct_labels) for column in columns}
    voices = Counter(
        column.distinct_labels[place]
        for column, lines in hard
        if unknown[column]
        for place in np.intersect1d(unknown[column], column.positions[lines]).astype(int)
    )
    answers = {}
    mend = ""
    if schema.infers_classes or (schema.settings.may_lack_truth and not schema.has_fixed_classes):
        mend = f" {schema.settings.spell('classes', ['A', 'B'])} names every class."
    for column in columns:
        labels = column.distinct_labels
        junk = [
            place
            for place in unknown[column]
            if labels[place] not in marks and (schema.has_fixed_classes or voices[labels[place]] <= 1)
        ]
        answers[column] = np.where(np.isin(column.positions, junk), None, column.labels())  # type: ignore[call-overload]
        if junk:
            count = column.counts[junk].sum()
            warn(f"{column.cell(junk[0])}, which is no class. Such cells ({count}) count as abstentions.{mend}")
    return answers


def _point_out_inferred_classes(schema: Schema, classes: np.ndarray, codes: np.ndarray) -> None:
    """Warn of classes that only the answers show, since each may be a real class or a way of not answering."""
    if not schema.infers_classes:
        return
    counts = np.bincount(codes[codes != ABSTAIN], minlength=len(classes))
    labelled = Vocabulary(label for found in schema.true_classes for label in found)
    # With no true labels at all, every class comes from the answers, and only a rare one is in doubt.
    doubtful = [
        (label, count)
        for label, count in zip(classes, counts, strict=True)
        if labelled.find(label) is None and (labelled.keys or count < _RARE_CLASS * counts.mean())
    ]
    if doubtful:
        shown = listing((f"'{label}' ({count:,} of the answers)" for label, count in doubtful), 4)
        warn(
            f"Read as a class, although no labelled row has it: {shown}. If it means no answer, give "
            f"{schema.settings.spell('abstain', str(doubtful[0][0]))}; "
            f"{schema.settings.spell('classes', ['A', 'B'])} names every class."
        )


def _point_out_suspects(p: Predictions, members: list[MemberColumns], settings: PredictionSettings) -> None:
    if members[0].columns == members[-1].columns and len(members) > 1:
        return  # The many members of a long table give few answers each.
    guessing = np.array([abs(agreement_z(codes, p.truth)) < 3 for codes in p.codes.T])
    if guessing.any() and p.probabilities is not None:
        # Where one class is rare, a good model may never call it the likelier.
        guessing &= ~LogLinearPool(p).informative()
    if blind := [member for member, guesses in zip(members, guessing, strict=True) if guesses]:
        warn(
            f"Right only as often as chance: {listing(member.name for member in blind)}. Check that the rows line "
            f"up, and leave out what is no model, as in {settings.spell('drop', [blind[0].columns[0].name])}."
        )
    for place, (member, accuracy) in enumerate(zip(members, p.correct.mean(axis=0), strict=True)):
        if accuracy == 1 and p.n_rows >= 50:
            warn(
                f"'{member.name}' is right on every row. If it is a copy of the target, or was scored on its "
                f"training rows, leave it out with {settings.spell('drop', [c.name for c in member.columns])}."
            )
        said = p.codes[:, place] if p.probabilities is None else p.probabilities[:, place, 1]
        if len(member.probabilities) == 1 and ranking_z(said * 1.0, p.truth) < -3:
            warn(
                f"'{member.name}' is mostly wrong; if its probabilities are for the other class, give "
                f"{settings.spell('positive', 'CLASS')}."
            )


def read_predictions(path: str | Path | Sequence[str | Path], target: str | None = None, **options: Any) -> Predictions:
    """Predictions from any file or files that `mcsx audit` reads.

    Parameters
    ----------
    path : str, Path or list of them
        One table, wide or long, or one file a model.
    target : str, optional
        The column of true labels; by default class, target, label, y or the like. It may have gaps. Give "none" if
        there is none.
    **options
        The command's flags, such as drop, groups, positive, logits, weight, fold, time and slices.

    Returns
    -------
    Predictions
        With probabilities if every model gives them.

    Examples
    --------
    >>> _ = Path("answers.csv").write_text("forest,net,class\\ncat,dog,cat\\ndog,cat,dog\\n")
    >>> mcsx.read_predictions("answers.csv").names
    ('forest', 'net')
    """
    return read_answers(with_options(PredictionArguments, path=path, target=target, **options))


def describe_files(path: str | Path | Sequence[str | Path], target: str | None = None, **options: Any) -> str:
    """How `read_predictions` would read some files, in the few lines that `mcsx read` prints.

    Parameters
    ----------
    path : str, Path or list of them
        One table, or one file a model.
    target : str, optional
        The column of true labels.
    **options
        As for `read_predictions`.

    Examples
    --------
    >>> _ = Path("answers.csv").write_text("forest,net,class\\ncat,cat,cat\\ndog,,dog\\n")
    >>> print(mcsx.describe_files("answers.csv"))
    rows    2
    truth   'class', with 2 classes: cat, dog
    labels  2 members: forest, net
    """
    return "\n".join(read_schema(with_options(PredictionArguments, path=path, target=target, **options)).lines())
