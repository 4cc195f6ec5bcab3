"""Apply the recommendation of an audit or a consensus to new predictions of the same models."""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.cli import terminal
from mcsx.cli.flags import FileFlags, PanelFlags, add_flags, settings_from_flags
from mcsx.cli.next_commands import AUDIT_ONLY_OPTIONS
from mcsx.errors import McsxError, collecting_notes, counted, listing, warn
from mcsx.predictions.formulas import looks_like_formula
from mcsx.readers.answers import build_panel, read_answers, read_schema
from mcsx.readers.layout import is_number
from mcsx.readers.panels import is_label_list, read_label_list
from mcsx.readers.submissions import Sample
from mcsx.recommendation.api import Recommendation, recommendation_file
from mcsx.results.files import check_inputs_are_kept, csv_text, exact_csv_text, is_same_file, write_atomically
from mcsx.results.result import Result


@dataclass
class Decisions:
    """The predictions for the new rows.

    `probabilities` is a function, so that the probabilities are computed only if the output needs them. For open
    answers, it returns only each prediction's probability, and there are no classes. For a cascade,
    `consulted` maps each member to a mask of the rows on which the cascade asks it. For a rule with a guarantee,
    `deferred` marks the rows that a person must decide, and `degraded` those on which a member is down.
    """

    ids: np.ndarray | None
    labels: np.ndarray
    classes: np.ndarray
    probabilities: Callable[[], np.ndarray]
    consulted: dict[str, np.ndarray] = field(default_factory=dict)
    deferred: np.ndarray | None = None
    degraded: np.ndarray | None = None


def run(arguments: list[str]) -> int:
    flags = _build_parser().parse_intermixed_args(arguments)
    recommendation = Recommendation.load(flags.recommendation)
    is_panel = recommendation.combiner.implements("panel_support")
    files = settings_from_flags(flags, PanelFlags if is_panel else FileFlags, **recommendation.reading)
    recommendation._check_files(files)
    inputs = [*files.paths, recommendation_file(flags.recommendation), *([flags.like] if flags.like else [])]
    saved_ids = recommendation.expected.layout.get("id", [])
    sample = Sample.read(flags.like, files, files.id_name or ",".join(saved_ids)) if flags.like else None
    if sample and sample.ids:
        # The sample shows which column holds the ids, even if they do not look like ids, such as 1.1 and 1.2.
        layout = {**recommendation.expected.layout, "id": [*saved_ids, sample.ids.name]}
        recommendation = replace(recommendation, layout=layout)
    decisions = _apply_to_panel(recommendation, files) if is_panel else _apply_to_predictions(recommendation, files)
    if n_undecided := sum(label is None for label in decisions.labels):
        warn(f"No member answers {n_undecided:,} of the rows, so those rows get no label.")
    if sample and decisions.deferred is not None and decisions.deferred.any():
        raise McsxError(
            f"The recommendation defers {counted(decisions.deferred.sum(), 'row')} to a person, and a submission has "
            "no column to mark them. Leave out --like, or make a recommendation without a guarantee."
        )
    if sample:
        expects_probabilities = sample.shows_probabilities or recommendation.scored_by_probabilities
        as_probabilities = flags.probabilities or (expects_probabilities and not flags.labels)
        rows = _submission_rows(decisions, sample, as_probabilities, files.positive)
        text = exact_csv_text(rows, sample.sheet.cells.delimiter or ",")
        content = "probabilities" if as_probabilities else "labels"
    else:
        rows = _output_rows(decisions, flags.probabilities)
        text = csv_text(rows)
        content = "predictions"
    if flags.out:
        _check_output(flags.out.expanduser(), inputs)
        write_atomically(flags.out.expanduser(), text)
        terminal.say(f"Wrote {counted(len(rows) - 1, 'row')} of {content} to {flags.out}")
        if not sample and decisions.deferred is not None and decisions.deferred.any():
            n_deferred = counted(decisions.deferred.sum(), "row")
            terminal.say(f"The column 'deferred' marks {n_deferred} for a person. The guarantee covers only the rest.")
    else:
        sys.stdout.buffer.write(text.encode())
    return 0


def _build_parser() -> terminal.Parser:
    parser = terminal.Parser("apply", __doc__, example="mcsx apply audit/recommendation.json new.csv --out labels.csv")
    parser.add_argument("recommendation", type=Path, help="a recommendation.json, or the folder that holds it")
    add_flags(parser, PanelFlags, "reading the files", omit=AUDIT_ONLY_OPTIONS)
    parser.add_argument("--out", type=Path, help="the CSV file to write; by default, print to standard output")
    parser.add_argument(
        "--like", type=Path, help="a competition's sample submission; the output copies its columns, ids and row order"
    )
    content = parser.add_mutually_exclusive_group()
    content.add_argument(
        "--probabilities",
        action="store_true",
        help="add each class's probability, or an open answer's confidence; with --like, write no labels",
    )
    content.add_argument(
        "--labels", action="store_true", help="with --like, write labels even if the sample holds probabilities"
    )
    return parser


def _check_output(out: Path, inputs: list[Path]) -> None:
    """Refuse to write over an input, a file of a saved result, or a list of rows that the user labels."""
    check_inputs_are_kept([out], inputs)
    if out.is_file() and (content := _protected_content(out)):
        raise McsxError(f"The output would overwrite '{out}', which is {content}. Choose another --out.")


def _protected_content(path: Path) -> str | None:
    """Say what an existing file is, if predictions must not replace it."""
    with suppress(McsxError):
        result = Result.load(path.parent, tables=False, curves=())
        if any(is_same_file(path, path.parent / name) for name in result.files):
            return f"part of a saved {result.kind}"
    # A copy of a recommendation or of to_label.csv may have any name and be in any folder.
    if path.suffix.lower() == ".json":
        return "a JSON file, and not a table of predictions"
    with suppress(McsxError), collecting_notes():
        if is_label_list(read_label_list(path)):
            return "a list of rows for you to label"
    return None


def _apply_to_predictions(recommendation: Recommendation, files: FileFlags) -> Decisions:
    p = read_answers(files, recommendation.expected, labelled=False)
    labels = recommendation.predict(p, warn_deferred=False)
    probabilities = recommendation.confidence if p.open else recommendation.predict_proba
    decisions = Decisions(p.ids, labels, recommendation.classes, lambda: probabilities(p))
    decisions.degraded = recommendation.degraded(p)
    if recommendation.guarantee:
        decisions.deferred = ~recommendation.accepts(p)
    if recommendation.combiner.implements("consulted"):
        consulted = recommendation.consulted(p)
        decisions.consulted = dict(zip(p.names, consulted.T, strict=True))
    return decisions


def _apply_to_panel(recommendation: Recommendation, files: FileFlags) -> Decisions:
    """Read the new answers into a sparse table, and combine them. This suits annotators who each answer few rows."""
    panel = build_panel(read_schema(files, recommendation.expected, labelled=False))
    codes, support, is_accepted = recommendation._decide_panel(panel)
    n_rows, n_members, _ = panel.shape
    n_given = np.bincount(panel.members, minlength=n_members)
    recommendation._warn_of_missing_answers(n_given, np.full(n_members, n_rows))
    probabilities = np.where(codes[:, None] >= 0, support, np.nan)
    deferred = ~is_accepted if recommendation.guarantee else None
    if panel.open:
        probabilities = probabilities[np.arange(n_rows), codes]
    decisions = Decisions(panel.ids, panel.decode(codes), recommendation.classes, lambda: probabilities)
    return replace(decisions, deferred=deferred, degraded=recommendation._degraded_in_panel(panel))


def _output_rows(decisions: Decisions, with_probabilities: bool) -> list[Any]:
    """Return the header and the rows of the default output of `mcsx apply`, when no sample submission is given."""
    columns = {}
    if decisions.ids is not None:
        columns["id"] = decisions.ids
    columns["prediction"] = decisions.labels
    if decisions.deferred is not None:
        columns["deferred"] = decisions.deferred.astype(int)
    if decisions.degraded is not None and decisions.degraded.any():
        columns["degraded"] = decisions.degraded.astype(int)
    for name, is_asked in decisions.consulted.items():
        columns[f"consulted:{name}"] = is_asked.astype(int)
    if with_probabilities and not len(decisions.classes):
        columns["confidence"] = decisions.probabilities()
    elif with_probabilities:
        for label, probabilities in zip(decisions.classes, decisions.probabilities().T, strict=True):
            columns[f"probability:{label}"] = probabilities
    return [list(columns), *zip(*columns.values(), strict=True)]


def _submission_rows(decisions: Decisions, sample: Sample, as_probabilities: bool, positive: str | None) -> list[Any]:
    """Return the header and the rows of a table with the layout of a competition's sample submission file."""
    if as_probabilities and not len(decisions.classes):
        raise McsxError("Open answers have no classes to give probabilities for. Give --labels to write the answers.")
    if as_probabilities:
        answers = sample.probability_columns(decisions.probabilities(), decisions.classes, positive)
    elif len(sample.answers) > 1:
        raise McsxError(
            f"The sample submission '{sample.sheet.path}' has a column for each class, so it cannot hold labels. "
            "Leave out --labels to write probabilities."
        )
    else:
        answers = decisions.labels[:, None]
        _warn_of_formulas(decisions.labels)
    return sample.filled(decisions.ids, answers)


def _warn_of_formulas(labels: np.ndarray) -> None:
    """Warn about labels that a spreadsheet would run. A submission cannot guard them, because a program scores it."""
    texts = sorted({str(label) for label in labels})
    formulas = [text for text in texts if looks_like_formula(text) and len(text) > 1 and not is_number(text)]
    if formulas:
        warn(
            f"The submission holds labels that a spreadsheet would run as formulas ({listing(formulas, 3)}). Do not "
            "open it in a spreadsheet."
        )
