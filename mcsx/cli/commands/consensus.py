"""Label every row from a panel of judges, annotators or rules, with few true labels or none."""

from mcsx.cli import terminal
from mcsx.cli.commands.read import read_panel_aloud
from mcsx.cli.flags import PanelFlags, add_flags, given
from mcsx.cli.summaries import show_places
from mcsx.jobs.consensus import page
from mcsx.jobs.consensus.api import Source, run_consensus
from mcsx.recommendation import rule
from mcsx.results.publish import TrackingSettings, experiment_name

_MOST_ROWS = 15


def run(arguments: list[str]) -> int:
    parser = terminal.Parser("consensus", __doc__)
    add_flags(parser, PanelFlags, "reading the files", omit=("groups", "slices", "weight", "fold", "time"))
    parser.add_argument(
        "--chosen",
        metavar="FILE",
        help="the known rows that are no random sample: a table with their id, or all, or none; by default those that "
        "earlier results in or beside --out suggested. A filled-in to_label.csv speaks for its own rows",
    )
    parser.add_argument("--seed", type=int, default=0, help="decides every draw")
    parser.add_result_options()
    flags = parser.parse_intermixed_args(arguments)
    files = given(flags, PanelFlags)
    tracking = TrackingSettings(not flags.no_tracking, flags.uri, experiment_name(flags.experiment))
    reading, notes = read_panel_aloud(files)
    command = terminal.command_line("consensus", *arguments)
    source = Source(reading.panel, files.label(), files.listed("abstain") or None, notes, files, command, reading.lists)
    found = run_consensus(source, flags.chosen, flags.seed, flags.out, tracking)
    terminal.say("\n\n".join(found.findings()) + "\n")
    terminal.show_records(page.member_rows(found), _MOST_ROWS, "members.csv", right=(1, 2))
    terminal.show_notes(found.notes)
    terminal.say(f"Labels:  {flags.out / 'labels.csv'}")
    show_places(flags.out, tracking.enabled and not tracking.uri)
    terminal.say(f"Apply:   {terminal.command_line('apply', str(flags.out / rule.FILE), 'NEW_FILE')}")
    return 0
