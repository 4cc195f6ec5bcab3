"""Apply an audit's recommendation to new predictions of the same models."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.cli import terminal
from mcsx.cli.flags import FileFlags, PanelFlags, add_flags, given
from mcsx.errors import McsxError, listing, warn
from mcsx.readers.answers import panel_of, read_answers, read_schema
from mcsx.readers.submissions import Sample
from mcsx.recommendation.api import Recommendation
from mcsx.results.files import check_inputs_are_kept, csv_text, write_atomically


@dataclass
class Decided:
    """The new rows. Their probabilities are worked out only if they are asked for."""

    ids: np.ndarray | None
    labels: np.ndarray
    classes: np.ndarray
    probabilities: Callable[[], np.ndarray]
    consulted: dict[str, np.ndarray] = field(default_factory=dict)


def run(arguments: list[str]) -> int:
    parser = terminal.Parser("apply", __doc__, example="mcsx apply audit/recommendation.json new.csv --out labels.csv")
    parser.add_argument("recommendation", type=Path, help="an audit's recommendation.json, or its folder")
    add_flags(parser, FileFlags, "reading the files", omit=("target", "groups", "weight", "fold", "time"))
    parser.add_argument("--out", type=Path, help="the CSV file to write; by default standard output")
    parser.add_argument("--like", type=Path, help="a sample submission, whose columns and rows the output takes")
    content = parser.add_mutually_exclusive_group()
    content.add_argument("--probabilities", action="store_true", help="add each class's probability")
    content.add_argument("--labels", action="store_true", help="with --like, write labels whatever the sample holds")
    flags = parser.parse_intermixed_args(arguments)
    recommended = Recommendation.load(flags.recommendation)
    is_panel = recommended.combiner.implements("panel_support")
    files = given(flags, PanelFlags if is_panel else FileFlags, **recommended.reading)
    if flags.out:
        check_inputs_are_kept([flags.out], filter(None, [*files.paths, flags.recommendation, flags.like]))
    decided = _by_panel(recommended, files) if is_panel else _by_members(recommended, files)
    if flags.like:
        sample = Sample.read(flags.like, files)
        implied = sample.shows_probabilities or recommended.scored_by_probabilities
        soft = flags.probabilities or (implied and not flags.labels)
        rows = _submission(decided, sample, soft, files.positive)
        what = "rows of probabilities" if soft else "labels"
    else:
        rows, what = _table(decided, flags.probabilities), "predictions"
    if flags.out:
        write_atomically(flags.out, csv_text(rows))
        terminal.say(f"{len(rows) - 1:,} {what}: {flags.out}" if len(rows) != 2 else f"One row: {flags.out}")
    else:
        sys.stdout.buffer.write(csv_text(rows).encode())
    return 0


def _by_members(recommended: Recommendation, files: FileFlags) -> Decided:
    p = read_answers(files, recommended.expected, labelled=False)
    decided = Decided(p.ids, recommended.predict(p), recommended.classes, lambda: recommended.predict_proba(p))
    if recommended.combiner.implements("consulted"):
        consulted = recommended.consulted(p)
        decided.consulted = dict(zip(p.names, consulted.T, strict=True))
        blanks = (consulted & ~p.answered).sum(axis=0)
        if lacking := [f"{name} on {count:,}" for name, count in zip(p.names, blanks, strict=True) if count]:
            warn(f"Some rows are decided without an answer that the plan asks for: {listing(lacking)}.")
    return decided


def _by_panel(recommended: Recommendation, files: FileFlags) -> Decided:
    """A crowd's answers stay sparse."""
    panel = panel_of(read_schema(files, recommended.expected, labelled=False))
    support = recommended.combiner.panel_support(panel)
    is_answered = panel.votes().any(axis=1)
    if not is_answered.all():
        warn(f"No member answers {np.sum(~is_answered):,} of the rows, which get no prediction.")
    labels = np.where(is_answered, panel.classes[support.argmax(axis=1)], np.array(None))
    return Decided(panel.ids, labels, panel.classes, lambda: support)


def _table(decided: Decided, probabilities: bool) -> list[Any]:
    columns = {} if decided.ids is None else {"id": decided.ids}
    columns["prediction"] = decided.labels
    columns |= {f"consulted:{name}": is_asked.astype(int) for name, is_asked in decided.consulted.items()}
    if probabilities:
        columns |= zip((f"probability:{label}" for label in decided.classes), decided.probabilities().T, strict=True)
    return [list(columns), *zip(*columns.values(), strict=True)]


def _submission(decided: Decided, sample: Sample, soft: bool, positive: str | None) -> list[Any]:
    if soft:
        answers = sample.probability_columns(decided.probabilities(), decided.classes, positive)
    elif len(sample.answers) > 1:
        raise McsxError(f"'{sample.sheet.path}' has a column for each class, and labels need one. Leave out --labels.")
    else:
        answers = decided.labels[:, None]
    return sample.filled(decided.ids, answers)
