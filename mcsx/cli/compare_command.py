"""Compare the finished runs of an MLflow experiment: methods by data sets, with the right test."""

from pathlib import Path

from mcsx.builtin.tracking import runs
from mcsx.builtin.tracking.store import Store
from mcsx.cli import terminal
from mcsx.cli.summaries import show_comparison, show_places
from mcsx.comparing.comparison import Comparison
from mcsx.comparing.exports import save
from mcsx.errors import McsxError, collecting_notes
from mcsx.experiment.settings import TrackingSettings


def run(arguments: list[str]) -> int:
    parser = terminal.Parser("compare", __doc__)
    parser.add_store_options(TrackingSettings.experiment)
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
    store = Store(flags.uri)
    with collecting_notes() as notes:
        results = [
            result for result in runs.finished_results(store, flags.experiment, flags.filter) if result.kind == "run"
        ]
    if not results:
        raise McsxError(
            " ".join(
                [
                    f"The experiment '{flags.experiment}' at {store} has no finished run to compare.",
                    *notes[:1],
                ]
            )
        )
    comparison = Comparison(results, flags.metric, flags.direction, flags.alpha)
    comparison.notes += notes
    save(comparison, flags.out, terminal.command_line("compare", *arguments))
    show_comparison(comparison)
    show_places(flags.out, tracked=False)
    return 0
