"""Compare methods with significance tests, from the runs in MLflow, from folders of runs or from a table of scores."""

import argparse
from pathlib import Path

from mcsx.cli import terminal
from mcsx.cli.flags import FileFlags, add_flags, settings_from_flags
from mcsx.cli.summaries import show_comparison, show_locations
from mcsx.components.options import options_of
from mcsx.jobs.compare.api import compare
from mcsx.readers.scores import SCORE_OPTIONS


def run(arguments: list[str]) -> int:
    parser = terminal.Parser("compare", __doc__, example="mcsx compare --metric test/error --out comparison")
    parser.add_argument(
        "path",
        nargs="*",
        type=Path,
        metavar="PATH",
        help="folders of runs or sweeps, or one table of scores with a row for each data set and a column for each "
        "method (default: the finished runs in MLflow)",
    )
    parser.add_store_options()
    parser.add_argument("--control", metavar="NAME", help="test each method against this one, instead of all the pairs")
    parser.add_argument("--metric", default="test/error", help="the metric to compare (default: %(default)s)")
    parser.add_argument(
        "--direction",
        choices=("lower", "higher"),
        help="which values are better (default: what the metric defines, or higher for a table of scores)",
    )
    parser.add_argument(
        "--alpha", type=float, default=0.05, help="the significance level of the tests (default: %(default)s)"
    )
    parser.add_argument(
        "--filter", help="use only the runs that match an MLflow search condition, such as \"params.combiner = 'vote'\""
    )
    parser.add_argument(
        "--by",
        action="append",
        metavar="KEY",
        help="compare the methods separately for each value of an option, such as learner.max_depth",
    )
    parser.add_argument(
        "--name",
        action="append",
        default=[],
        metavar="OLD=NEW",
        help="rename a method, generator or data set in the tables and figures",
    )
    parser.add_argument(
        "--figures", default="", metavar="FORMATS", help="also save each figure as a file, in any of pdf,svg,png"
    )
    parser.add_out_option()
    add_flags(parser, FileFlags, "reading a table of scores", omit=options_of(FileFlags).keys() - SCORE_OPTIONS)
    flags = parser.parse_intermixed_args(arguments)
    names = {}
    for text in flags.name:
        old, _, new = text.rpartition("=")
        if not old or not new:
            parser.error(f"--name takes OLD=NEW, not '{text}'")
        names[old] = new
    comparison = compare(
        _source(flags, parser),
        metric=flags.metric,
        direction=flags.direction,
        alpha=flags.alpha,
        uri=flags.uri,
        experiment=flags.experiment,
        filter=flags.filter,
        by=_split_words(flags.by or []),
        names=names,
        control=flags.control,
    )
    comparison.command = terminal.command_line("compare", *arguments)
    comparison.save(flags.out, _split_words([flags.figures]))
    show_comparison(comparison)
    show_locations(flags.out, tracked=False)
    return 0


def _source(flags: argparse.Namespace, parser: terminal.Parser) -> FileFlags | list[Path] | None:
    """Return what to compare: a table of scores with the flags for reading it, folders, or None for MLflow."""
    if len(flags.path) == 1 and flags.path[0].expanduser().is_file():
        return settings_from_flags(flags, FileFlags)
    for name in SCORE_OPTIONS:
        if name in flags:
            parser.error(f"--{name} applies only to a table of scores, and no such file was found")
    return flags.path or None


def _split_words(texts: list[str]) -> list[str]:
    return [word for text in texts for word in text.replace(",", " ").split()]
