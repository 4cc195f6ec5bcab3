"""Compare the methods in an MLflow experiment's finished runs, with a table of results and significance tests."""

from mcsx.cli import terminal
from mcsx.cli.summaries import show_comparison, show_locations
from mcsx.jobs.compare.api import compare


def run(arguments: list[str]) -> int:
    parser = terminal.Parser("compare", __doc__, example="mcsx compare --metric test/error --out comparison")
    parser.add_store_options()
    parser.add_argument("--metric", default="test/error", help="the metric to compare (default: %(default)s)")
    parser.add_argument(
        "--direction", choices=("lower", "higher"), help="which values are better, if the metric does not define this"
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
    flags = parser.parse_args(arguments)
    names = {}
    for text in flags.name:
        old, _, new = text.rpartition("=")
        if not old or not new:
            parser.error(f"--name takes OLD=NEW, not '{text}'")
        names[old] = new
    comparison = compare(
        metric=flags.metric,
        direction=flags.direction,
        alpha=flags.alpha,
        uri=flags.uri,
        experiment=flags.experiment,
        filter=flags.filter,
        by=_split_words(flags.by or []),
        names=names,
    )
    comparison.command = terminal.command_line("compare", *arguments)
    comparison.save(flags.out, _split_words([flags.figures]))
    show_comparison(comparison)
    show_locations(flags.out, tracked=False)
    return 0


def _split_words(texts: list[str]) -> list[str]:
    return [word for text in texts for word in text.replace(",", " ").split()]
