"""Compare new predictions with a recommendation's baseline, and say whether a member or the rows have changed."""

from pathlib import Path

from mcsx.cli import terminal
from mcsx.cli.flags import PanelFlags, add_flags, request_from_flags, settings_from_flags
from mcsx.cli.next_commands import add_labels_command
from mcsx.cli.summaries import ALARM_STATUS, show_result_locations
from mcsx.jobs.monitor.api import baseline_of, run_monitor
from mcsx.jobs.monitor.batch import read_batch
from mcsx.jobs.monitor.page import check_rows
from mcsx.recommendation.api import Recommendation

# Errors use the exit statuses 1 and 2.
_MAX_PRINTED_CHECKS = 10


def run(arguments: list[str]) -> int:
    flags = _build_parser().parse_intermixed_args(arguments)
    rule = Recommendation.load(flags.recommendation)
    baseline_of(rule)
    batch = read_batch(rule, settings_from_flags(flags, PanelFlags, **rule.reading)).priced(rule, flags.costs)
    request = request_from_flags(flags, terminal.command_line("monitor", *arguments))
    add_labels = add_labels_command("monitor", arguments, flags.out)
    found = run_monitor(rule, batch, flags.alpha, flags.seed, request, add_labels)
    terminal.say("\n\n".join(found.findings()) + "\n")
    alarms = check_rows([check for check in found.checks if check["alarm"]])
    terminal.show_records(alarms, _MAX_PRINTED_CHECKS, "checks.csv", right=(2, 3))
    terminal.show_notes(found.notes)
    show_result_locations(found.result, flags.out)
    if found.to_label:
        terminal.say(f"After you fill in to_label.csv: {add_labels}")
    return ALARM_STATUS if found.alarm and flags.fail_on_alarm else 0


def _build_parser() -> terminal.Parser:
    parser = terminal.Parser("monitor", __doc__, example="mcsx monitor audit/recommendation.json new.csv --out monitor")
    parser.add_argument("recommendation", type=Path, help="a recommendation.json, or the folder that holds it")
    add_flags(parser, PanelFlags, "reading the files", omit=("weight", "fold", "time", "groups"))
    parser.add_argument("--groups", help="a column that groups rows that depend on one another, such as a patient id")
    parser.add_argument("--time", help="a column of times (numbers or ISO dates), over which to draw trends")
    parser.add_argument("--costs", help="a table of what the new rows cost, as for mcsx audit")
    parser.add_argument(
        "--alpha", type=float, default=0.01, help="the highest probability of a false alarm (default: 0.01)"
    )
    parser.add_argument(
        "--fail-on-alarm", action="store_true", help=f"exit with the status {ALARM_STATUS} if there is an alarm"
    )
    parser.add_argument("--seed", type=int, default=0, help="the seed for every random draw")
    parser.add_result_options()
    return parser
