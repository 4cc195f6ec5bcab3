"""Compare the finished runs of an MLflow experiment: methods by data sets, with the right test."""

from mcsx.cli import terminal
from mcsx.cli.summaries import show_comparison, show_places
from mcsx.jobs.compare.api import compare


def run(arguments: list[str]) -> int:
    parser = terminal.Parser("compare", __doc__, example="mcsx compare --metric test/error --out comparison")
    parser.add_store_options()
    parser.add_argument("--metric", default="test/error", help="default: %(default)s")
    parser.add_argument(
        "--direction", choices=("lower", "higher"), help="which is better, for a metric that does not say"
    )
    parser.add_argument("--alpha", type=float, default=0.05, help="the tests' level (default: %(default)s)")
    parser.add_argument("--filter", help="an MLflow search condition, such as \"params.combiner = 'vote'\"")
    parser.add_argument(
        "--by", action="append", metavar="KEY", help="compare within each value of an option, such as learner.max_depth"
    )
    parser.add_argument(
        "--name", action="append", default=[], metavar="OLD=NEW", help="what to call a method, generator or data set"
    )
    parser.add_argument("--figures", default="", metavar="FORMATS", help="also save the figures, as any of pdf,svg,png")
    parser.add_out_option()
    flags = parser.parse_args(arguments)
    if unpaired := [text for text in flags.name if not all(text.rpartition("="))]:
        parser.error(f"--name takes OLD=NEW, not '{unpaired[0]}'")
    comparison = compare(
        metric=flags.metric,
        direction=flags.direction,
        alpha=flags.alpha,
        uri=flags.uri,
        experiment=flags.experiment,
        filter=flags.filter,
        by=_listed(flags.by or []),
        names=dict(text.rsplit("=", 1) for text in flags.name),
    )
    comparison.command = terminal.command_line("compare", *arguments)
    comparison.save(flags.out, _listed([flags.figures]))
    show_comparison(comparison)
    show_places(flags.out, tracked=False)
    return 0


def _listed(texts: list[str]) -> list[str]:
    return [word for text in texts for word in text.replace(",", " ").split()]
