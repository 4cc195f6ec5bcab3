"""Apply an audit's recommendation to new predictions of the same models."""

import sys
from pathlib import Path

from mcsx.auditing.recommendation import Recommendation
from mcsx.cli import terminal
from mcsx.cli.flags import FileFlags, add_flags, given
from mcsx.errors import McsxError
from mcsx.files.tables.answers import read_answers
from mcsx.files.writing import csv_text, write_atomically


def run(arguments: list[str]) -> int:
    parser = terminal.Parser("apply", __doc__)
    parser.add_argument("recommendation", type=Path, help="an audit's recommendation.json, or its folder")
    add_flags(parser, FileFlags, "reading the files", omit=("target", "groups"))
    parser.add_argument("--out", type=Path, help="the CSV file to write; by default standard output")
    parser.add_argument("--probabilities", action="store_true", help="add each class's share of the combiner's support")
    flags = parser.parse_intermixed_args(arguments)
    recommended = Recommendation.load(flags.recommendation)
    files = given(flags, FileFlags, positive=recommended.positive)
    if flags.out and flags.out.resolve() in [path.resolve() for path in (*files.paths, flags.recommendation)]:
        raise McsxError(f"--out {flags.out} would overwrite an input. Choose another name.")
    p = read_answers(files, recommended.expected, labelled=False)
    columns = {} if p.ids is None else {"id": p.ids}
    columns["prediction"] = recommended.predict(p)
    if flags.probabilities:
        columns |= zip(
            (f"probability:{label}" for label in recommended.classes),
            recommended.predict_proba(p).T,
            strict=True,
        )
    text = csv_text([list(columns), *zip(*columns.values(), strict=True)])
    if flags.out:
        write_atomically(flags.out, text)
        terminal.say(f"{p.n_rows:,} predictions: {flags.out}")
    else:
        sys.stdout.buffer.write(text.encode())
    return 0
