"""Turn what a survey found into `Predictions`, and point out what is suspect."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.components.options import with_options
from mcsx.errors import McsxError, listing, warn
from mcsx.maths.pooling.pools import LogLinearPool
from mcsx.maths.stats.significance import agreement_z, ranking_z
from mcsx.predictions import Predictions
from mcsx.predictions.limits import check_size
from mcsx.readers import arrays
from mcsx.readers.joining import taken
from mcsx.readers.member_columns import Expected, Member
from mcsx.readers.roles import check_logits, check_member, shares_of
from mcsx.readers.schema import Survey, surveyed
from mcsx.readers.settings import PredictionArguments, PredictionSettings
from mcsx.readers.sheet import Column, Sheet

# What an audit keeps, so that new files are read as these were.
KEPT_OPTIONS = ("positive", "logits", "slices")


def sheets_of(settings: PredictionSettings, expected: Expected | None = None) -> list[Sheet]:
    numpy_files = {path: arrays.load_arrays(path) for path in settings.paths if path.suffix.lower() in arrays.SUFFIXES}
    cells = arrays.array_cells(numpy_files, settings, expected.classes if expected else None)
    return [Sheet(cells[path], settings) if path in cells else Sheet.read(path, settings) for path in settings.paths]


def survey_of(settings: PredictionSettings, expected: Expected | None = None, labelled: bool = True) -> Survey:
    return surveyed(sheets_of(settings, expected), settings, expected, labelled)


def read_answers(settings: PredictionSettings, expected: Expected | None = None, labelled: bool = True) -> Predictions:
    """For a user who is not shown the reading, and so is warned of its guesses."""
    survey = survey_of(settings, expected, labelled)
    if not expected:
        for sentence in guesses(survey):
            warn(sentence)
    return predictions_of(survey)


def guesses(survey: Survey) -> list[str]:
    keys = [key for key in survey.joined.id_columns[:1] if key is not key.sheet.index and not survey.settings.id]
    return [
        *(f"Column '{key.name}' is taken as the rows' id." for key in keys),
        *(
            f"Column '{names[0]}' {reason}, so it is not read{_nor(names[1:])}."
            for reason, names in survey.left_out().items()
        ),
    ]


def _nor(names: list[str]) -> str:
    return f"; nor are {listing(names, 5)}" if names else ""


def predictions_of(survey: Survey) -> Predictions:
    settings, expected = survey.settings, survey.expected
    if not survey.members:
        reasons = "".join(f" '{names[0]}' {reason}." for reason, names in list(survey.left_out().items())[:4])
        raise McsxError(
            f"No column of '{survey.sheets[0].path}' holds a model's predictions of {listing(survey.vocabulary.keys)}."
            f"{reasons} Give a column of labels for each model, or columns of probabilities named like model:class."
        )
    for member in survey.members:
        check_member(member, survey.vocabulary, settings)
    check_logits(survey.members, settings)
    p = _assembled(survey)
    p = replace(p, reading={**p.reading, **{name: getattr(settings, name) for name in KEPT_OPTIONS}})
    if expected:
        return p.aligned(expected.members, expected.classes)
    known = p.truth >= 0
    if not known.all() and not settings.may_lack_truth:
        warn(f"The true label is unknown in {np.sum(~known):,} of the {p.n_rows:,} rows.")
    if known.all() and not settings.may_lack_truth:
        _point_out_suspects(p, survey.members, settings)
    return p


def _row_values(role: str, columns: list[Column], survey: Survey) -> np.ndarray:
    columns = [*map(survey.joined_column, columns)]
    if role == "groups":
        return survey.joined.agreed(columns, "group")
    is_quantity = role == "row_weights" or (role == "times" and columns[0].is_numeric)
    return survey.joined.take(columns[0], columns[0].numbers() if is_quantity else columns[0].labels())


def _assembled(survey: Survey) -> Predictions:
    members, vocabulary, settings = survey.members, survey.vocabulary, survey.settings
    rows = {role: _row_values(role, columns, survey) for role, columns in survey.describing.items()}
    common: dict[str, Any] = {"classes": vocabulary.classes, "ids": survey.joined.ids, **rows}
    soft, n_rows = [member for member in members if member.probabilities], len(members[0].rows)
    check_size(n_rows, len(members), len(vocabulary.keys) if soft else 0)
    if soft:
        values = np.empty((n_rows, len(soft), len(vocabulary.keys)))
        for place, member in enumerate(soft):
            values[:, place] = shares_of(member, vocabulary, settings.logits)[member.rows]
            values[member.rows < 0, place] = np.nan
        p = Predictions.from_probabilities(values, survey.y, names=[member.name for member in soft], **common)
        if len(soft) == len(members):
            return p
        hard = listing((f"'{member.name}'" for member in members if member.labels), 4)
        warn(f"There are labels alone in {hard}, so the others' probabilities are reduced to labels and confidences.")
        reduced = iter(zip(p.labels.T, p.known_probabilities().max(axis=2).T, strict=True))
    answers = _without_junk(survey)
    labels = np.empty((len(members), n_rows), dtype=object)
    confidences = np.full(labels.shape, np.nan) if soft or any(member.confidence for member in members) else None
    for place, member in enumerate(members):
        labels[place], confidence = (
            (taken(answers[member.labels], member.rows), np.nan) if member.labels else next(reduced)
        )
        if confidences is not None:
            confidences[place] = (
                np.append(member.confidence.numbers(), np.nan)[member.rows] if member.confidence else confidence
            )
    given: dict[str, Any] = {
        "names": [member.name for member in members],
        "confidences": None if confidences is None else confidences.T,
    }
    return Predictions.from_labels(labels.T, survey.y, abstain=settings.abstain, **given, **common)


def _without_junk(survey: Survey) -> dict[Column, np.ndarray]:
    """Each column's labels. An answer that is no class is an abstention, unless several members give it.

    Then it may be a class that these rows lack, and it must be able to win a vote; but not if the classes are expected.
    """
    vocabulary, hard = survey.vocabulary, [(member.labels, member.rows) for member in survey.members if member.labels]
    marks = vocabulary.abstention_marks(survey.settings.abstain)
    columns = dict.fromkeys(column for column, _ in hard)
    unknown = {column: vocabulary.unknown_places(column.distinct_labels) for column in columns}
    voices = Counter(
        column.distinct_labels[place]
        for column, rows in hard
        for place in np.intersect1d(unknown[column], column.positions[rows[rows >= 0]]).astype(int)
    )
    answers = {}
    mend = f" {survey.settings.spell('classes', ['A', 'B'])} names every class." * survey.settings.may_lack_truth
    for column in columns:
        labels = column.distinct_labels
        junk = [p for p in unknown[column] if labels[p] not in marks and (survey.expected or voices[labels[p]] <= 1)]
        answers[column] = np.where(np.isin(column.positions, junk), None, column.labels())  # type: ignore[call-overload]
        if junk:
            count = column.counts[junk].sum()
            warn(f"{column.cell(junk[0])}, which is no class. Such cells ({count}) count as abstentions.{mend}")
    return answers


def _point_out_suspects(p: Predictions, members: list[Member], settings: PredictionSettings) -> None:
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
    return "\n".join(survey_of(with_options(PredictionArguments, path=path, target=target, **options)).lines())
