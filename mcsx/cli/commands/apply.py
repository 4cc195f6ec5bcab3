"""Apply an audit's recommendation to new predictions of the same models."""

import sys
from pathlib import Path
from typing import Any

from mcsx.auditing.recommendation import Recommendation
from mcsx.cli import terminal
from mcsx.cli.flags import FileFlags, add_flags, given
from mcsx.errors import McsxError, listing, warn
from mcsx.files.tables.answers import read_answers
from mcsx.files.tables.submissions import Sample
from mcsx.files.writing import csv_text, write_atomically
from mcsx.predictions import Predictions


def run(arguments: list[str]) -> int:
    parser = terminal.Parser("apply", __doc__)
    parser.add_argument("recommendation", type=Path, help="an audit's recommendation.json, or its folder")
    add_flags(parser, FileFlags, "reading the files", omit=("target", "groups", "weight", "fold", "time"))
    parser.add_argument("--out", type=Path, help="the CSV file to write; by default standard output")
    parser.add_argument("--like", type=Path, help="a sample submission, whose columns and rows the output takes")
    content = parser.add_mutually_exclusive_group()
    content.add_argument("--probabilities", action="store_true", help="add each class's probability")
    content.add_argument("--labels", action="store_true", help="with --like, write labels whatever the sample holds")
    flags = parser.parse_intermixed_args(arguments)
    recommended = Recommendation.load(flags.recommendation)
    files = given(flags, FileFlags, **recommended.reading)
    inputs = [path.resolve() for path in (*files.paths, flags.recommendation, flags.like) if path]
    if flags.out and flags.out.resolve() in inputs:
        raise McsxError(f"--out {flags.out} would overwrite an input. Choose another name.")
    p = read_answers(files, recommended.expected, labelled=False)
    if recommended.combiner.name == "cascade":
        _point_out_blanks(recommended, p)
    if flags.like:
        sample = Sample.read(flags.like, files)
        implied = sample.shows_probabilities or recommended.scored_by_probabilities
        soft = flags.probabilities or (implied and not flags.labels)
        rows = _submission(recommended, p, sample, soft, files.positive)
        what = "rows of probabilities" if soft else "labels"
    else:
        rows, what = _table(recommended, p, flags.probabilities), "predictions"
    if flags.out:
        write_atomically(flags.out, csv_text(rows))
        terminal.say(f"{len(rows) - 1:,} {what}: {flags.out}" if len(rows) != 2 else f"One row: {flags.out}")
    else:
        sys.stdout.buffer.write(csv_text(rows).encode())
    return 0


def _point_out_blanks(recommended: Recommendation, p: Predictions) -> None:
    blanks = (recommended.consulted(p) & ~p.answered).sum(axis=0)
    if lacking := [f"{name} on {count:,}" for name, count in zip(p.names, blanks, strict=True) if count]:
        warn(f"Some rows are decided without an answer that the plan asks for: {listing(lacking)}.")


def _table(recommended: Recommendation, p: Predictions, probabilities: bool) -> list[Any]:
    columns = {} if p.ids is None else {"id": p.ids}
    columns["prediction"] = recommended.predict(p)
    if recommended.combiner.name == "cascade":
        columns |= zip((f"consulted:{name}" for name in p.names), recommended.consulted(p).T.astype(int), strict=True)
    if probabilities:
        titles = (f"probability:{label}" for label in recommended.classes)
        columns |= zip(titles, recommended.predict_proba(p).T, strict=True)
    return [list(columns), *zip(*columns.values(), strict=True)]


def _submission(
    recommended: Recommendation, p: Predictions, sample: Sample, soft: bool, positive: str | None
) -> list[Any]:
    if soft:
        answers = sample.probability_columns(recommended.predict_proba(p), recommended.classes, positive)
    elif len(sample.answers) > 1:
        raise McsxError(f"'{sample.sheet.path}' has a column for each class, and labels need one. Leave out --labels.")
    else:
        answers = recommended.predict(p)[:, None]
    return sample.filled(p.ids, answers)
