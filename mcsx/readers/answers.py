"""Read the members' answers from input tables, and warn about data that looks wrong.

A `Schema` says what each column holds. The result is `Predictions`, which has an entry for every row and member, or a
`Panel`, which lists only the answers that were given.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.components.options import build_settings
from mcsx.errors import McsxError, listing, warn
from mcsx.predictions import ABSTAIN, Predictions
from mcsx.predictions.frames import check_same_rows, index_ids, named_columns
from mcsx.predictions.labels import Vocabulary
from mcsx.predictions.limits import check_size
from mcsx.predictions.open_answers import normalise_cells, number_answers
from mcsx.predictions.panel import Panel
from mcsx.predictions.validation import member_names
from mcsx.readers.cost_columns import read_row_costs
from mcsx.readers.description import describe
from mcsx.readers.formats import NUMPY_FILES, array_cells, load_arrays
from mcsx.readers.member_columns import Expected, MemberColumns
from mcsx.readers.open_advice import suggesting_open, warn_if_open
from mcsx.readers.open_answers import normalise_option
from mcsx.readers.roles import check_logits, check_member, member_probabilities
from mcsx.readers.samples import check_can_vote, merge_samples, split_samples
from mcsx.readers.schema import Schema, infer_schema
from mcsx.readers.settings import MISSING_CELLS, PredictionArguments, PredictionSettings
from mcsx.readers.sheet import Column, Sheet
from mcsx.readers.suspects import warn_about_suspect_members

# The reading options that an audit saves, so that new files are later read in the same way as the audited files.
KEPT_OPTIONS = ("positive", "logits", "slices")
# A class counts as rare if its number of answers is below this fraction of the mean number per class.
_RARE_CLASS_RATIO = 0.2
# Real gaps seldom leave more than this fraction of the rows with no answer from any member.
_MANY_UNANSWERED = 0.02


def name_frames(source: Any) -> tuple[Any, dict[Path, Any]]:
    """Give each data frame among the user's tables a name, by which messages can refer to it.

    Return the value for the option `path`, with the names in place of the frames, and the frames by name.
    """
    paths = list(source) if isinstance(source, list | tuple) else [source]
    frames = {}
    for position, table in enumerate(paths):
        if isinstance(table, str | PathLike):
            continue
        if named_columns(table) is None:
            raise McsxError(
                f"Give a path or a data frame, or a list of them, not {type(table).__name__}. For an array, use "
                "Predictions.from_labels or Predictions.from_probabilities."
            )
        paths[position] = Path(f"DataFrame {position + 1}" if position else "the DataFrame")
        frames[paths[position]] = table
    return paths[0] if len(paths) == 1 else paths, frames


def read_sheets(
    settings: PredictionSettings, expected: Expected | None = None, frames: Mapping[Path, Any] | None = None
) -> list[Sheet]:
    """Read the table at each path in `settings`, or take it from `frames` if it is a data frame."""
    if expected and (words := [str(label) for label in expected.classes if str(label) in MISSING_CELLS]):
        # A class such as NA must not be read as a missing value in the new rows either.
        settings = replace(settings, classes=[*settings.listed("classes"), *words])
    numpy_files = {path: load_arrays(path) for path in settings.paths if path.suffix.lower() in NUMPY_FILES}
    cells = array_cells(numpy_files, settings, expected.classes if expected else None)

    def read(path: Path) -> Sheet:
        if frames and path in frames:
            return Sheet.of_frame(frames[path], replace(settings, path=path))
        return Sheet(cells[path], settings) if path in cells else Sheet.read(path, settings)

    return [read(path) for path in settings.paths]


def read_schema(settings: PredictionSettings, expected: Expected | None = None, labelled: bool = True) -> Schema:
    return infer_schema(read_sheets(settings, expected), settings, expected, labelled)


def read_answers(settings: PredictionSettings, expected: Expected | None = None, labelled: bool = True) -> Predictions:
    """Read files into `Predictions`, and give a warning for each guess about what a column holds."""
    return _read_with_guesses(read_schema(settings, expected, labelled))


def _read_with_guesses(schema: Schema) -> Predictions:
    if not schema.expected:
        for sentence in describe_guesses(schema):
            warn(sentence)
    return build_predictions(schema)


def describe_guesses(schema: Schema) -> list[str]:
    """Return sentences that say which column was guessed to be the id, and which columns were skipped and why."""
    sentences = []
    # In `mcsx consensus`, a table with one line per answer always has a column of row ids, so that needs no warning.
    if schema.joined.id_columns and not schema.settings.id and not schema.is_sparse:
        column = schema.joined.id_columns[0]
        if column is not column.sheet.index:
            sentences.append(f"Column '{column.name}' is read as the row id.")
    if schema.has_samples and not schema.settings.has_samples:
        sentences.append("A model's lines about one item are read as repeated samples, which together are one member.")
    for reason, (first, *rest) in schema.skipped_by_reason().items():
        sentence = f"Column '{first}' is not read, because it {reason}."
        if rest:
            sentence += f" The same applies to {listing(rest, 5)}."
        sentences.append(sentence)
    return sentences


def _check_members(schema: Schema) -> None:
    advice = schema.advise_on_features()
    if not schema.members:
        skipped = list(schema.skipped_by_reason().items())[:4]
        reasons = "".join(f" Column '{names[0]}' {reason}." for reason, names in skipped)
        if schema.settings.is_open:
            raise McsxError(f"No column of '{schema.sheets[0].path}' holds a model's answers.{reasons}")
        raise McsxError(
            f"No column of '{schema.sheets[0].path}' holds a model's predictions of the classes "
            f"{listing(schema.vocabulary.keys)}.{reasons} Give a column of labels for each model, or columns of "
            f"probabilities named like model:class.{advice}"
        )
    if schema.settings.is_open:
        return
    # The members of a long table share their columns, so one check covers them all.
    for member in {member.columns[0]: member for member in schema.members}.values():
        check_member(member, schema.vocabulary, schema.settings, advice)
    check_logits(schema.members, schema.settings)
    warn_if_open(schema.members, schema.y, schema.settings, schema.expected)


def build_predictions(schema: Schema) -> Predictions:
    """Read the members' answers from the columns that `schema` names, into dense `Predictions` of rows × members."""
    settings, expected = schema.settings, schema.expected
    with suggesting_open(schema.sheets, settings, expected):
        _check_members(schema)
        p = _encode_all(schema)
    _warn_about_inferred_classes(schema, p.classes, p.codes)
    _warn_about_unlisted_classes(schema)
    _warn_about_missing_words(schema, p.unanswered)
    p = replace(p, reading={**p.reading, **{name: getattr(settings, name) for name in KEPT_OPTIONS}})
    if layout := schema.layout:
        p = replace(p, reading={**p.reading, "layout": layout})
    if expected:
        return p.aligned(expected.members, expected.classes)
    if not settings.may_lack_truth:
        if n_unlabelled := np.count_nonzero(p.truth < 0):
            warn(f"The true label is unknown in {n_unlabelled:,} of the {p.n_rows:,} rows.")
        else:
            warn_about_suspect_members(p, list({member.name: member for member in schema.members}.values()))
    return p


def _encode_all(schema: Schema) -> Predictions:
    row_values = {role: values_by_row(role, columns, schema) for role, columns in schema.row_columns.items()}
    labels = _clean_labels(schema)

    def encode(members: list[MemberColumns]) -> Predictions:
        p = _encode(schema, members, labels, schema.n_rows, y=schema.y, ids=schema.joined.ids, **row_values)
        return replace(p, costs=read_row_costs(members, p.answered)) if all(member.cost for member in members) else p

    if not schema.has_samples:
        return encode(schema.members)
    check_can_vote(schema.members)
    by_model = split_samples(schema.members)
    samples = [sample for members in by_model.values() for sample in members]
    return merge_samples(encode(samples), by_model)


def build_panel(schema: Schema) -> Panel:
    """Read the members' answers into a `Panel`, which lists only the answers that were given.

    If the input table has one row per answer, time and memory grow with the number of answers, and not with items ×
    members.
    """
    if not schema.is_sparse:
        return Panel.of(build_predictions(schema))
    with suggesting_open(schema.sheets, schema.settings, schema.expected):
        return _build_sparse_panel(schema)


def _build_sparse_panel(schema: Schema) -> Panel:
    _check_members(schema)
    if schema.has_samples or schema.settings.is_open:
        panel = (
            Panel.of(_encode_all(schema)) if schema.has_samples else _build_open_panel(schema, _clean_labels(schema))
        )
        return _align_members(panel, schema.expected.members) if schema.expected else panel
    labels = _clean_labels(schema)
    members_by_column = defaultdict(list)
    for index, member in enumerate(schema.members):
        members_by_column[member.columns[0]].append(index)
    parts = [_encode_column(schema, indices, labels) for indices in members_by_column.values()]
    all_rows, all_members, encoded = zip(*parts, strict=True)
    # An answer in any of the columns may have added a class, so recode all columns with one vocabulary.
    vocabulary = Vocabulary(label for p in encoded for label in p.classes)
    codes = np.concatenate([vocabulary.codes_of(map(vocabulary.find, p.classes))[p.codes[:, 0]] for p in encoded])
    _warn_about_inferred_classes(schema, vocabulary.classes, codes)
    is_answered = codes != ABSTAIN
    panel = Panel(
        rows=np.concatenate(all_rows)[is_answered],
        members=np.concatenate(all_members)[is_answered],
        codes=codes[is_answered].astype(np.intp),
        truth=vocabulary.encode(np.full(schema.n_rows, None) if schema.y is None else schema.y, "The target"),
        classes=vocabulary.classes,
        names=member_names([member.name for member in schema.members], len(schema.members)),
        ids=schema.joined.ids,
    )
    _warn_about_missing_words(schema, np.bincount(panel.rows, minlength=schema.n_rows) == 0)
    return _align_members(panel, schema.expected.members) if schema.expected else panel


def _build_open_panel(schema: Schema, answers: dict[Column, np.ndarray]) -> Panel:
    """List the members' open answers, and normalise them together with the true answers."""
    members, n_rows, settings = schema.members, schema.n_rows, schema.settings
    rows = np.concatenate([member.rows for member in members])
    truth = np.full(n_rows, None) if schema.y is None else schema.y
    cells = np.concatenate([*(answers[member.columns[0]][member.lines] for member in members), truth])
    texts = normalise_cells(cells, normalise_option(settings), settings.abstain, np.append(rows, np.arange(n_rows)))
    given = np.flatnonzero(texts[:-n_rows].astype(bool))
    return Panel(
        rows=rows[given],
        members=np.repeat(np.arange(len(members)), [len(member.rows) for member in members])[given],
        names=member_names([member.name for member in members], len(members)),
        ids=schema.joined.ids,
        **number_answers(rows[given], texts[given], texts[-n_rows:]),
    )


def _encode_column(
    schema: Schema, member_indices: list[int], labels: dict[Column, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, Predictions]:
    """Encode one column of a table that has one line per answer, using only the members in `member_indices`.

    Return three values with one entry per answer: the item's index, the member's index and the answer itself. The
    answers are `Predictions` with a single member, because that lets `_encode` read the whole column in one call.
    """
    members = [schema.members[index] for index in member_indices]
    lines = np.concatenate([member.lines for member in members])
    order = np.argsort(lines)
    rows = np.concatenate([member.rows for member in members])[order]
    member_of_line = np.repeat(member_indices, [len(member.lines) for member in members])[order]
    merged = replace(members[0], name=members[0].columns[0].name, lines=lines[order], rows=np.arange(len(lines)))
    y = None if schema.y is None else schema.y[rows]
    return rows, member_of_line, _encode(schema, [merged], labels, len(lines), y=y)


def _align_members(panel: Panel, names: Sequence[str]) -> Panel:
    """Renumber the members to follow the order of `names`, and drop the answers of members that are not in `names`.

    `names` lists the members in the saved result of an earlier `mcsx consensus` run.
    """
    index_by_name = {name: index for index, name in enumerate(names)}
    members = np.array([index_by_name.get(name, -1) for name in panel.names])[panel.members]
    is_known = members >= 0
    if not is_known.any():
        raise McsxError(
            f"The new answers come from {listing(panel.names, 4)}, but the saved consensus knows none of them. Give "
            f"answers from its own members: {listing(names, 4)}."
        )
    if unknown := [name for name in panel.names if name not in index_by_name]:
        warn(
            f"The answers of {listing(unknown, 4)} are not used, because the consensus was made without them. "
            "To use them, run the consensus again on the old and new rows together."
        )
    rows, n_samples = panel.rows[is_known], None
    if panel.n_samples is not None:
        n_samples = np.zeros((len(panel.truth), len(names)), int)
        n_samples[rows, members[is_known]] = panel.n_samples[rows, panel.members[is_known]]
    return replace(
        panel,
        rows=rows,
        members=members[is_known],
        codes=panel.codes[is_known],
        names=tuple(names),
        n_samples=n_samples,
    )


def values_by_row(role: str, columns: list[Column], schema: Schema) -> np.ndarray:
    """Return one value for each row of the joined input files, read from `columns`.

    `role` says what the values are: the rows' groups, weights, folds, times or slices (categories, such as language).
    """
    columns = [schema.joined_column(column) for column in columns]
    if role == "groups":
        return schema.joined.merge_labels(columns, "group")
    is_numeric = role == "row_weights" or (role == "times" and columns[0].is_numeric)
    return schema.joined.take(columns[0], columns[0].numbers() if is_numeric else columns[0].labels())


def _encode(
    schema: Schema, members: list[MemberColumns], answers: dict[Column, np.ndarray], n_rows: int, **row_values: Any
) -> Predictions:
    """Build the `Predictions` of some members, with probabilities only if every one of them gives probabilities.

    `answers` maps each column of labels to its labels. `row_values` holds y, ids and the other arrays that have one
    value per row.
    """
    vocabulary, settings = schema.vocabulary, schema.settings
    soft_members = [member for member in members if member.probabilities]
    check_size(n_rows, len(members), len(vocabulary.keys) if soft_members else 0)
    if soft_members:
        values = np.empty((n_rows, len(soft_members), len(vocabulary.keys)))
        for index, member in enumerate(soft_members):
            values[:, index] = member.lines_to_rows(member_probabilities(member, vocabulary, settings.logits), n_rows)
        names = [member.name for member in soft_members]
        p = Predictions.from_probabilities(values, classes=vocabulary.classes, names=names, **row_values)
        if len(soft_members) == len(members):
            return p
        label_only = listing((f"'{member.name}'" for member in members if member.labels), 4)
        warn(
            f"Some members give only predicted classes ({label_only}), so all members are read as labels. For a member "
            "that gives probabilities, mcsx keeps only the most probable class and its probability."
        )
        labels_and_confidences = zip(p.labels.T, p.known_probabilities().max(axis=2).T, strict=True)
    labels = np.empty((len(members), n_rows), dtype=object)
    has_confidences = soft_members or any(member.confidence for member in members)
    confidences = np.full(labels.shape, np.nan) if has_confidences else None
    for index, member in enumerate(members):
        if member.labels:
            labels[index] = member.lines_to_rows(answers[member.labels], n_rows)
            confidence: Any = np.nan
        else:
            labels[index], confidence = next(labels_and_confidences)
        if member.confidence:
            confidence = member.lines_to_rows(member.confidence.numbers(), n_rows)
        if confidences is not None:
            confidences[index] = confidence
    build: Any = partial(Predictions.from_labels, classes=vocabulary)
    if settings.is_open:
        build = partial(Predictions.from_answers, normalise=normalise_option(settings))
    return build(
        labels.T,
        abstain=settings.abstain,
        names=[member.name for member in members],
        confidences=None if confidences is None else confidences.T,
        **row_values,
    )


def _clean_labels(schema: Schema) -> dict[Column, np.ndarray]:
    """Return the answers in each column of labels, replacing any that is not a known class with None (no answer).

    There is one exception. If the list of classes is not fixed in advance, an unknown answer is kept when at least two
    members give it, because it may be a real class that is missing from the true labels.
    """
    if schema.settings.is_open:
        return {column: column.answers() for column in {member.columns[0] for member in schema.members}}
    vocabulary = schema.vocabulary
    sources = [(member.labels, member.lines) for member in schema.members if member.labels]
    marks = vocabulary.abstention_marks(schema.settings.abstain)
    columns = dict.fromkeys(column for column, _ in sources)
    unknown = {column: vocabulary.unknown_places(column.distinct_labels, marks) for column in columns}
    member_counts: Counter[object] = Counter()
    for column, lines in sources:
        if unknown[column]:
            given = np.intersect1d(unknown[column], column.positions[lines])
            member_counts.update({column.plain_labels[index] for index in given})
    advice = ""
    if schema.infers_classes or (schema.settings.may_lack_truth and not schema.has_fixed_classes):
        example = schema.settings.spell("classes", ["A", "B"])
        advice = f" If such an answer is a real class, list all the classes, as in {example}."
    answers = {}
    for column in columns:
        invalid = [
            index
            for index in unknown[column]
            if schema.has_fixed_classes or member_counts[column.plain_labels[index]] <= 1
        ]
        answers[column] = np.where(np.isin(column.positions, invalid), None, column.labels())  # type: ignore[call-overload]
        if invalid:
            warn(
                f"{column.describe_cell(invalid[0])}, which is not a class. Such cells ({column.counts[invalid].sum()} "
                f"in this column) count as abstentions, as if the member gave no answer.{advice}"
            )
    return answers


def _warn_about_inferred_classes(schema: Schema, classes: np.ndarray, codes: np.ndarray) -> None:
    """Warn if an answer was read as a class but is never a true label. It may mean "no answer", as "unsure" does."""
    # Every step of a scale of ratings is a class, however rare it is.
    if not schema.infers_classes or schema.settings.holds_ratings(schema.members[0].columns[0].name):
        return
    counts = np.bincount(codes[codes != ABSTAIN], minlength=len(classes))
    true_classes = Vocabulary(label for labels in schema.true_classes for label in labels)
    # With no true labels at all, every class comes from the answers, so only a rare class is doubtful.
    doubtful = [
        (label, count)
        for label, count in zip(classes, counts, strict=True)
        if true_classes.find(label) is None and (true_classes.keys or count < _RARE_CLASS_RATIO * counts.mean())
    ]
    if doubtful:
        examples = listing((f"'{label}' ({count:,} of the answers)" for label, count in doubtful), 4)
        warn(
            f"Some answers never occur as a true label, but are read as classes: {examples}. If one of them means 'no "
            f"answer', name it, as in {schema.settings.spell('abstain', str(doubtful[0][0]))}. You can also list all "
            f"the classes, as in {schema.settings.spell('classes', ['A', 'B'])}."
        )


def _warn_about_unlisted_classes(schema: Schema) -> None:
    """Warn if the user listed the classes, but the true labels have more."""
    listed = Vocabulary(schema.settings.listed("classes"))
    if len(listed.keys) < 2 or schema.expected:
        return
    if unlisted := [key for key in schema.vocabulary.keys if listed.find(key) is None]:
        warn(
            f"Some true labels are not among the classes that you listed: {listing(unlisted)}. They are read as "
            "classes too. If they are mistakes, correct those cells."
        )


def _warn_about_missing_words(schema: Schema, is_unanswered: np.ndarray) -> None:
    """Warn if reading a word such as NA as a gap leaves many rows with no answer, because it may be a class."""
    if schema.has_fixed_classes or schema.settings.listed("missing") != MISSING_CELLS:
        return
    if is_unanswered.mean() < _MANY_UNANSWERED:
        return
    columns = dict.fromkeys(member.labels for member in schema.members if member.labels)
    gaps = Counter(str(cell).strip() for c in columns if not c.is_typed for cell in c.cells[c.positions < 0])
    if word := next((text for text, _ in gaps.most_common() if text), None):
        classes = [word, *map(str, schema.vocabulary.keys[:5])]
        warn(
            f"'{word}' is read as a missing value, and {is_unanswered.mean():.0%} of the rows have no answer. If "
            f"'{word}' is a class, list all the classes, as in {schema.settings.spell('classes', classes)}."
        )


def _schema_from_python(source: Any, target: str | None, options: dict[str, Any]) -> tuple[Schema, dict[Path, Any]]:
    """Return the schema of the files and data frames that a user gave to a Python function, and the frames."""
    path, frames = name_frames(source)
    settings = build_settings(PredictionArguments, path=path, target=target, **options)
    schema = infer_schema(read_sheets(settings, frames=frames), settings, None, labelled=True)
    if not schema.joined.id_columns and settings.id != "none":
        check_same_rows({str(name): frame for name, frame in frames.items()})
    return schema, frames


def read_predictions(path: Any, target: str | None = None, **options: Any) -> Predictions:
    """Read models' predictions from files or data frames, in any layout that `mcsx audit` accepts.

    Parameters
    ----------
    path : str, Path, data frame or list of them
        One table, or one table per model. A table can be wide (a column per model) or long (a row per answer). If it
        has no id column, a data frame's index gives the rows' ids.
    target : str, optional
        The column of true labels. By default, it is the column named class, target, label, y or similar. Some of its
        cells may be empty. Give "none" if there are no true labels.
    **options
        The options of `mcsx audit` for reading files, such as drop, groups, positive, logits, weight, fold, time,
        slices, open and normalise.

    Returns
    -------
    Predictions
        The models' answers. They include probabilities only if every model gives probabilities.

    Examples
    --------
    >>> _ = Path("answers.csv").write_text("forest,net,class\\ncat,dog,cat\\ndog,cat,dog\\n")
    >>> mcsx.read_predictions("answers.csv").names
    ('forest', 'net')
    """
    schema, frames = _schema_from_python(path, target, options)
    p = _read_with_guesses(schema)
    ids = index_ids(frames.get(schema.sheets[0].path))
    return replace(p, ids=ids) if p.ids is None and ids is not None and len(ids) == p.n_rows else p


def describe_files(path: Any, target: str | None = None, **options: Any) -> str:
    """Describe how `read_predictions` would read some files, in the few lines that `mcsx read` prints.

    Parameters
    ----------
    path : str, Path, data frame or list of them
        One table, or one table per model.
    target : str, optional
        The column of true labels.
    **options
        Options for reading the files, as for `read_predictions`.

    Examples
    --------
    >>> _ = Path("answers.csv").write_text("forest,net,class\\ncat,cat,cat\\ndog,,dog\\n")
    >>> print(mcsx.describe_files("answers.csv"))
    rows         2
    true labels  column 'class', with 2 classes: cat, dog
    predictions  labels from 2 members: forest, net
    """
    schema, _ = _schema_from_python(path, target, options)
    return "\n".join(describe(schema))
