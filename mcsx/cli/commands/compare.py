"""Compare the finished runs of an MLflow experiment: methods by data sets, with the right test."""

from pathlib import Path

from mcsx.cli import terminal
from mcsx.cli.summaries import show_comparison, show_places
from mcsx.studies.compare import compare


def run(arguments: list[str]) -> int:
    parser = terminal.Parser("compare", __doc__)
    parser.add_store_options()
    parser.add_argument("--metric", default="test/error", help="default: %(default)s")
    parser.add_argument(
        "--direction", choices=("lower", "higher"), help="which is better, for a metric that does not say"
    )
    parser.add_argument("--alpha", type=float, default=0.05, help="the tests' level (default: %(default)s)")
    parser.add_argument("--filter", help="an MLflow search condition, such as \"params.combiner = 'vote'\"")
    parser.add_argument(
        "--out", type=Path, default=terminal.new_folder(), help="by default a new folder under outputs/"
    )
    flags = parser.parse_args(arguments)
    stored = {"uri": flags.uri, "experiment": flags.experiment, "filter": flags.filter}
    comparison = compare(metric=flags.metric, direction=flags.direction, alpha=flags.alpha, **stored)
    comparison.command = terminal.command_line("compare", *arguments)
    comparison.save(flags.out)
    show_comparison(comparison)
    show_places(flags.out, tracked=False)
    return 0
